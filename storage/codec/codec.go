// Package codec is the binary encoding of everything that Varve stores or
// sends to a peer. A type describes its layout once, in a Code method that
// serves for both writing and reading, so the two cannot drift apart.
//
// Integers are varints (zigzag if signed); strings, byte strings and lists
// start with their length. The encoding of a value is unique.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrCorrupt means that bytes are not what this program wrote.
var ErrCorrupt = errors.New("corrupt")

// Value is a type with a stored layout. Code visits the fields in order. It
// must not change the value while writing.
type Value interface{ Code(c *Codec) }

// Codec writes or reads one value. After the first error, reads yield zeros.
type Codec struct {
	buf     []byte
	reading bool
	err     error
}

// Append adds the encoding of v to dst.
func Append(dst []byte, v Value) []byte {
	c := Codec{buf: dst}
	v.Code(&c)
	return c.buf
}

// Decode fills v from the whole of b. Byte strings in v share b's memory.
func Decode(b []byte, v Value) error {
	c := Codec{buf: b, reading: true}
	v.Code(&c)
	if len(c.buf) > 0 {
		c.Fail("%d bytes left over", len(c.buf))
	}
	return c.err
}

// Reading reports whether the value is being filled rather than written.
func (c *Codec) Reading() bool { return c.reading }

// Fail stops a read because what was read makes no sense.
func (c *Codec) Fail(format string, args ...any) {
	if c.reading && c.err == nil {
		c.err = fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
		c.buf = nil
	}
}

// Uint codes an unsigned integer.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	x, n := binary.Uvarint(c.buf)
	if n <= 0 || uint64(T(x)) != x {
		c.Fail("bad unsigned integer")
		x, n = 0, 0
	}
	*v, c.buf = T(x), c.buf[n:]
}

// Signed is any signed integer type.
type Signed interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64
}

// Int codes a signed integer.
func Int[T Signed](c *Codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	x, n := binary.Varint(c.buf)
	if n <= 0 || int64(T(x)) != x {
		c.Fail("bad integer")
		x, n = 0, 0
	}
	*v, c.buf = T(x), c.buf[n:]
}

// Delta codes an integer as its distance from base, which is short when the
// two are close. Overflow wraps the same way in both directions.
func Delta[T ~int64 | ~uint64](c *Codec, v *T, base T) {
	distance := int64(*v - base)
	Int(c, &distance)
	if c.reading {
		*v = base + T(distance)
	}
}

// Bool codes a flag.
func Bool(c *Codec, v *bool) {
	var bit uint8
	if *v {
		bit = 1
	}
	Uint(c, &bit)
	if c.reading {
		*v = bit != 0
	}
}

// Fixed codes bytes whose length both sides know.
func Fixed(c *Codec, v []byte) {
	if c.reading {
		copy(v, c.take(uint64(len(v))))
	} else {
		c.buf = append(c.buf, v...)
	}
}

// Bytes codes a byte string.
func Bytes(c *Codec, v *[]byte) {
	n := uint64(len(*v))
	Uint(c, &n)
	if c.reading {
		*v = c.take(n)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// String codes a string.
func String[T ~string](c *Codec, v *T) {
	n := uint64(len(*v))
	Uint(c, &n)
	if c.reading {
		*v = T(c.take(n))
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// ListOf codes a list with the given function, which must code at least one
// byte per element. Memory grows with the elements read, not with the count.
func ListOf[T any](c *Codec, v *[]T, code func(*Codec, *T)) {
	n := uint64(len(*v))
	Uint(c, &n)
	if !c.reading {
		for i := range *v {
			code(c, &(*v)[i])
		}
		return
	}
	if *v = nil; n > 0 {
		*v = make([]T, 0, min(n, uint64(len(c.buf)), 256))
	}
	for i := 0; uint64(i) < n && c.err == nil; i++ {
		var zero T
		*v = append(*v, zero)
		code(c, &(*v)[i])
	}
}

// List codes a list of values.
func List[T any, P interface {
	*T
	Value
}](c *Codec, v *[]T) {
	ListOf(c, v, func(c *Codec, element *T) { P(element).Code(c) })
}

func (c *Codec) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.Fail("%d bytes wanted, %d left", n, len(c.buf))
		return nil
	}
	if n == 0 {
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}
