package buffer

import "testing"

func TestClassesFitTightly(t *testing.T) {
	lastClass, lastSize := classOf(0)
	for lastSize < MaxSize {
		n := lastSize + 1
		class, size := classOf(n)
		if class != lastClass+1 || size < n || size > n+n/4 {
			t.Fatalf("%d bytes get class %d of %d bytes, after class %d", n, class, size, lastClass)
		}
		if c, s := classOf(size); c != class || s != size {
			t.Fatalf("a full slice of class %d returns to class %d", class, c)
		}
		lastClass, lastSize = class, size
	}
	if lastClass != len(pools)-1 {
		t.Fatalf("%d classes for %d pools", lastClass+1, len(pools))
	}
}

func TestForeignSlicesAreNotHandedOut(t *testing.T) {
	Put(nil)
	foreign := make([]byte, 1000)
	Put(foreign)
	for _, n := range []int{0, 1, 1000, 1024} {
		b := Get(n)
		if len(b) != n || &b[:1][0] == &foreign[0] {
			t.Fatalf("Get(%d) returned %d bytes, or a slice that is smaller than its class", n, len(b))
		}
		Put(b)
	}
}
