package index

import (
	"slices"
	"sync"
)

// watchers finds who waits for a partition.
type watchers struct {
	mu          sync.Mutex // guards byPartition and every Watcher's maps
	byPartition map[Partition][]*Watcher
}

// Watcher tells one reader which of its partitions have changed, at a cost that
// depends only on those that did.
type Watcher struct {
	all     *watchers
	wake    chan struct{}
	watched map[Partition]bool // whether each is in changed
	changed []Partition
}

// NewWatcher makes a watcher of nothing. Its owner must call Close.
func (ix *Index) NewWatcher() *Watcher {
	return &Watcher{all: &ix.watchers, wake: make(chan struct{}, 1), watched: map[Partition]bool{}}
}

// Watched reports whether any reader watches any partition.
func (ix *Index) Watched() bool {
	ix.watchers.mu.Lock()
	defer ix.watchers.mu.Unlock()
	return len(ix.watchers.byPartition) > 0
}

// Watch adds a partition. Changes from now on are reported.
func (w *Watcher) Watch(p Partition) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if _, already := w.watched[p]; already {
		return
	}
	if w.all.byPartition == nil {
		w.all.byPartition = map[Partition][]*Watcher{}
	}
	w.watched[p] = false
	w.all.byPartition[p] = append(w.all.byPartition[p], w)
}

// Unwatch removes a partition.
func (w *Watcher) Unwatch(p Partition) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.unwatch(p)
}

func (w *Watcher) unwatch(p Partition) {
	delete(w.watched, p)
	others := slices.DeleteFunc(w.all.byPartition[p], func(other *Watcher) bool { return other == w })
	if len(others) == 0 {
		delete(w.all.byPartition, p)
	} else {
		w.all.byPartition[p] = others
	}
}

// Close removes every partition.
func (w *Watcher) Close() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	for p := range w.watched {
		w.unwatch(p)
	}
}

// Wake receives when Changed may have news.
func (w *Watcher) Wake() <-chan struct{} { return w.wake }

// Changed appends to dst the partitions that changed since the last call.
func (w *Watcher) Changed(dst []Partition) []Partition {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	for _, p := range w.changed {
		if w.watched[p] {
			w.watched[p], dst = false, append(dst, p)
		}
	}
	w.changed = w.changed[:0]
	return dst
}

// Touch reports a partition as changed, for a reason that the index does not know.
func (w *Watcher) Touch(p Partition) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.touch(p)
}

func (w *Watcher) touch(p Partition) {
	if reported, watched := w.watched[p]; reported || !watched {
		return
	}
	w.watched[p], w.changed = true, append(w.changed, p)
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (all *watchers) notify(changed []Partition) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, p := range changed {
		for _, w := range all.byPartition[p] {
			w.touch(p)
		}
	}
}

func (all *watchers) notifyAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for p, watching := range all.byPartition {
		for _, w := range watching {
			w.touch(p)
		}
	}
}
