package cluster

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"varve/storage/codec"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
)

func over(d objstore.Driver, name string) *objstore.Store {
	return objstore.New(d, objstore.Options{Location: name})
}

func establish(t *testing.T, bucket, journal *objstore.Store) ID {
	t.Helper()
	id, err := Establish(t.Context(), bucket, journal)
	if err != nil {
		t.Error(err)
	}
	return id
}

func TestFrontendsThatStartTogetherFoundOneCluster(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			buckets, journals := memory.New(), memory.New()
			faults := faulty.Faults{MaxDelay: 10 * time.Millisecond, Fail: 0.1, LoseReply: 0.2}
			var ids [3]ID
			var starting sync.WaitGroup
			for i := range ids {
				bucket := over(faulty.Wrap(buckets, 3*seed+uint64(i), faults), "bucket")
				journal := bucket
				if seed%2 == 0 {
					journal = over(faulty.Wrap(journals, 3*seed+uint64(i), faults), "journal")
				}
				starting.Go(func() { ids[i] = establish(t, bucket, journal) })
			}
			starting.Wait()
			if ids[0] == (ID{}) || ids[0] != ids[1] || ids[0] != ids[2] {
				t.Errorf("seed %d: clusters %s", seed, ids)
			}
		})
	}
}

func TestAnInterruptedFirstStartIsCompleted(t *testing.T) {
	journal := over(memory.New(), "journal")
	twin, err := create(t.Context(), journal, marker{ID{7}, holdsJournal, "bucket"})
	if id := establish(t, over(memory.New(), "bucket"), journal); err != nil || id != twin.ID {
		t.Errorf("got cluster %s and %v, want %s", id, err, twin.ID)
	}
}

func TestStoresThatDoNotBelongTogetherAreRefusedAndLeftUnmarked(t *testing.T) {
	fresh := func(name string) *objstore.Store { return over(memory.New(), name) }
	holding := func(s *objstore.Store, key string) *objstore.Store {
		if err := s.Put(t.Context(), key, objstore.NewBody([]byte("something"))); err != nil {
			t.Fatal(err)
		}
		return s
	}
	whole, bucket, journal, otherJournal := fresh("whole"), fresh("bucket"), fresh("journal"), fresh("other journal")
	establish(t, whole, whole)
	establish(t, bucket, journal)
	establish(t, fresh("other bucket"), otherJournal)
	holding(journal, "journal/1")
	unmarked, damaged := holding(fresh("unmarked"), "checkpoints/1"), holding(fresh("damaged"), Key)
	emptyDriver := memory.New()
	empty := over(emptyDriver, "empty")

	for name, c := range map[string]struct {
		bucket, journal *objstore.Store
		advice          string
	}{
		"journal left out":              {bucket, bucket, "pass --journal"},
		"journal added":                 {whole, empty, "drop --journal"},
		"empty journal":                 {bucket, empty, "is not the journal"},
		"journal of another cluster":    {bucket, otherJournal, "is not the journal"},
		"the two swapped":               {journal, bucket, "pass it as --journal"},
		"empty bucket, used journal":    {empty, journal, "correct --bucket"},
		"another's bucket as journal":   {empty, whole, "bucket of another cluster"},
		"marker lost":                   {unmarked, unmarked, "restore that object"},
		"marker damaged":                {damaged, damaged, "corrupt"},
		"one place under the two flags": {empty, over(emptyDriver, "empty"), "drop --journal"},
	} {
		if _, err := Establish(t.Context(), c.bucket, c.journal); err == nil || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("%s: got %v, want %q", name, err, c.advice)
		}
	}
	for object := range empty.List(t.Context(), "") {
		t.Errorf("a refused start left %q behind", object.Key)
	}
}

func FuzzMarker(f *testing.F) {
	f.Add(codec.Append(nil, &marker{ID{1}, holdsSegments, "etcd://host:2379"}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second marker
		if codec.Decode(b, &first) != nil {
			return
		}
		if err := format.Open(format.Seal(nil, &first), &second); err != nil || first != second {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
