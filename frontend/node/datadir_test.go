package node_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"varve/storage/objstore/memory"
)

func TestForeignDataDirectoryIsSetAside(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		first := c.bucket
		f := c.start()
		p := f.createTopic("theirs", 1)[0]
		f.write(2, large, p)
		theirs := filepath.Join(filepath.Dir(f.scratch()), "index.seal")
		f.stop()

		c.bucket = memory.New()
		f = c.startIn(f.dir)
		topics, err := f.AllTopics(t.Context())
		must(t, err)
		equal(t, "topics", len(topics), 0)
		equal(t, "the log says so", f.logged("another cluster"), true)
		f.stop()
		_, err = os.Stat(theirs)
		must(t, err)

		c.bucket = first
		c.startIn(f.dir).readAll(large, p)
	})
}

func TestTwoFrontendsCannotShareADataDirectory(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(1, large, p)
		if err := c.prepare(f.dir).open(); err == nil || !strings.Contains(err.Error(), "in use by another process") {
			t.Fatalf("got %v", err)
		}
		equal(t, "cached files", len(f.cachedFiles()), 1)
	})
}

func TestDamagedIndexIsRebuiltFromTheBucket(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(2, large, p)
		database := filepath.Join(filepath.Dir(f.scratch()), "index.db")
		f.stop()
		must(t, os.WriteFile(database, []byte("not a database"), 0o600))

		f = c.startIn(f.dir)
		equal(t, "the log says so", f.logged("index is damaged"), true)
		f.readAll(large, p)
	})
}
