package cluster

import (
	"strings"
	"testing"

	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
)

func expectRestoreError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestARestoreYieldsToWhoeverTakesItsBucketFirst(t *testing.T) {
	for want, rival := range map[string]func(*objstore.Store) error{
		"already holds":   func(s *objstore.Store) error { _, err := Establish(t.Context(), s, s); return err },
		"another restore": func(s *objstore.Store) error { return BeginRestore(t.Context(), s, s, ID{2}, "theirs") },
	} {
		driver := memory.New()
		link := faulty.Wrap(driver, 1, faulty.Faults{})
		link.SetHook(func(call faulty.Call) {
			if call.Op != faulty.Get && call.Key == RestoredKey && !call.After {
				if err := rival(over(driver, "bucket")); err != nil {
					t.Error(err)
				}
			}
		})
		bucket := over(link, "bucket")
		expectRestoreError(t, BeginRestore(t.Context(), bucket, bucket, ID{1}, "ours"), want)
	}
}

func TestARestoreDoesNotFinishOnAnotherClustersMarker(t *testing.T) {
	bucket := over(memory.New(), "bucket")
	establish(t, bucket, bucket)
	expectRestoreError(t, FinishRestore(t.Context(), bucket, bucket, ID{1}), "began to use bucket")
}

func TestARestoreRefusesOnePlaceAsTwoStores(t *testing.T) {
	driver := memory.New()
	expectRestoreError(t, BeginRestore(t.Context(), over(driver, "bucket"), over(driver, "bucket"), ID{1}, "backup"), "drop --journal")
}

func TestARestoreGoesOnAfterItMarkedOnlyTheJournal(t *testing.T) {
	bucket, journal := over(memory.New(), "bucket"), over(memory.New(), "journal")
	for range 2 {
		if err := BeginRestore(t.Context(), bucket, journal, ID{1}, "backup"); err != nil {
			t.Fatal(err)
		}
		if err := FinishRestore(t.Context(), bucket, journal, ID{1}); err != nil || establish(t, bucket, journal) != (ID{1}) {
			t.Fatalf("the restored cluster is not the one that was backed up (%v)", err)
		}
		if err := bucket.Delete(t.Context(), Key); err != nil {
			t.Fatal(err)
		}
	}
}
