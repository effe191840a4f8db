package dir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"varve/storage/objstore"
	"varve/storage/objstore/contract"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContract(t *testing.T) {
	contract.Run(t, func(t *testing.T) objstore.Driver {
		d, err := Open(t.TempDir())
		must(t, err)
		d.pageSize = 400
		return d
	})
}

// platter is what a power cut would leave: each file and directory as it was
// when last synced.
type platter struct {
	base  string
	names map[string]map[string]bool
	data  map[string]bool // contents that were synced while their file was still temporary
	fail  error
}

func newPlatter(t *testing.T) (*platter, *Driver) {
	p := &platter{base: t.TempDir(), names: map[string]map[string]bool{}, data: map[string]bool{}}
	d, err := open(filepath.Join(p.base, "new", "root"), p.sync)
	must(t, err)
	return p, d
}

func (p *platter) sync(f *os.File) error {
	if p.fail != nil {
		return p.fail
	}
	if entries, err := os.ReadDir(f.Name()); err == nil {
		p.names[f.Name()] = map[string]bool{}
		for _, entry := range entries {
			p.names[f.Name()][entry.Name()] = true
		}
		return nil
	}
	data, err := os.ReadFile(f.Name())
	p.data[string(data)] = strings.Contains(f.Name(), tempFolder)
	return err
}

func (p *platter) reaches(name string) bool {
	return name == p.base || p.names[filepath.Dir(name)][filepath.Base(name)] && p.reaches(filepath.Dir(name))
}

func TestWritesAndDeletesSurviveAPowerCut(t *testing.T) {
	p, d := newPlatter(t)
	for _, key := range []string{"top", "a/b/one", "a/b/two", "a/c/three"} {
		must(t, d.Put(t.Context(), key, objstore.NewBody([]byte("put "+key))))
		if !p.reaches(d.path(key)) || !p.data["put "+key] {
			t.Errorf("put %s would be lost", key)
		}
		must(t, d.Delete(t.Context(), []string{key}))
		if p.reaches(d.path(key)) {
			t.Errorf("deleted %s would come back", key)
		}
		must(t, d.Create(t.Context(), key, objstore.NewBody([]byte("create "+key))))
		if !p.reaches(d.path(key)) || !p.data["create "+key] {
			t.Errorf("create %s would be lost", key)
		}
	}
}

func TestAnotherWritersUnsyncedObjectIsSyncedBeforeItIsBelieved(t *testing.T) {
	p, d := newPlatter(t)
	must(t, os.Mkdir(d.path("j"), 0o750))
	must(t, os.WriteFile(d.path("j/1"), nil, 0o600))
	if err := d.Create(t.Context(), "j/1", objstore.Body{}); !errors.Is(err, objstore.ErrExists) || !p.reaches(d.path("j/1")) {
		t.Errorf("create gave %v; durable: %v", err, p.reaches(d.path("j/1")))
	}
	must(t, os.WriteFile(d.path("j/2"), nil, 0o600))
	content, _, err := d.Get(t.Context(), "j/2", objstore.Range{})
	must(t, err)
	must(t, content.Close())
	if !p.reaches(d.path("j/2")) {
		t.Error("an object that was read would be lost")
	}
}

func TestAFailedSyncPublishesNothing(t *testing.T) {
	p, d := newPlatter(t)
	p.fail = errors.New("disk on fire")
	if err := d.Create(t.Context(), "key", objstore.NewBody([]byte("x"))); !errors.Is(err, p.fail) {
		t.Fatalf("create gave %v", err)
	}
	left, err := os.ReadDir(d.path(tempFolder))
	must(t, err)
	if _, err := os.Stat(d.path("key")); err == nil || len(left) > 0 {
		t.Errorf("stat gave %v; temporary files: %v", err, left)
	}
}

func TestOnlyStaleTemporaryFilesAreSwept(t *testing.T) {
	_, d := newPlatter(t)
	must(t, os.WriteFile(d.path(".tmp/fresh"), nil, 0o600))
	must(t, os.WriteFile(d.path(".tmp/stale"), nil, 0o600))
	must(t, os.Chtimes(d.path(".tmp/stale"), time.Time{}, time.Now().Add(-2*staleAfter)))
	_, err := Open(d.root)
	must(t, err)
	if left, _ := os.ReadDir(d.path(tempFolder)); len(left) != 1 || left[0].Name() != "fresh" {
		t.Errorf("left %v", left)
	}
}

func TestAVanishedDirectoryIsNotAnEmptyOne(t *testing.T) {
	_, d := newPlatter(t)
	must(t, os.RemoveAll(d.root))
	_, _, getErr := d.Get(t.Context(), "j/1", objstore.Range{})
	_, _, listErr := d.List(t.Context(), "j/", "")
	for _, err := range []error{getErr, listErr, d.Create(t.Context(), "j/1", objstore.Body{})} {
		if err == nil || errors.Is(err, objstore.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
}
