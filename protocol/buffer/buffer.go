// Package buffer recycles byte slices, so that moving records does not keep
// the garbage collector busy.
//
// Capacities come in four classes to each doubling, so a new slice is at most a
// quarter larger than was asked for.
package buffer

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	minShift = 8
	maxShift = 27

	// MaxSize is the largest capacity that is recycled.
	MaxSize = 1 << maxShift

	minSize = 1 << minShift
	steps   = 4 // classes to a doubling
	// From this size on, a spare slice up to twice as large beats a new one:
	// sizes vary too much for each class to keep its own.
	borrowFrom = 1 << 20
)

// pools hold pointers to first bytes, since the class implies the capacity
// and boxing a slice would allocate on every Put.
var pools [(maxShift-minShift)*steps + 1]sync.Pool

// Get returns a slice of length n whose contents are arbitrary.
func Get(n int) []byte {
	if n > MaxSize {
		return make([]byte, n)
	}
	class, size := classOf(n)
	last := class
	if n >= borrowFrom {
		last = min(class+steps, len(pools)-1)
	}
	for capacity := size; class <= last; class, capacity = classOf(capacity + 1) {
		if first, ok := pools[class].Get().(*byte); ok {
			return unsafe.Slice(first, capacity)[:n] //nolint:gosec // Put admits only slices of exactly this capacity.
		}
	}
	return make([]byte, n, size)
}

// Put recycles b up to its capacity; the caller must keep no reference to it.
// A slice whose capacity is not that of a class, nil included, is dropped.
func Put(b []byte) {
	if cap(b) > MaxSize {
		return
	}
	if class, size := classOf(cap(b)); size == cap(b) {
		pools[class].Put(&b[:1][0])
	}
}

// classOf returns the smallest class that holds n bytes, and its capacity.
func classOf(n int) (class, size int) {
	if n <= minSize {
		return 0, minSize
	}
	shift := bits.Len(uint(n-1)) - 1 // 1<<shift < n <= 2<<shift
	stride := 1 << shift / steps
	step := (n - 1<<shift + stride - 1) / stride
	return (shift-minShift)*steps + step, 1<<shift + step*stride
}
