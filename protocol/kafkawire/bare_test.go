package kafkawire

import (
	"bytes"
	"testing"
)

func FuzzBare(f *testing.F) {
	f.Add(AppendBare(nil, []byte("n,,n=user,r=nonce")))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 32
		message, err := NewReader(bytes.NewReader(data)).Bare(limit)
		if err == nil && (len(message) > limit || !bytes.HasPrefix(data, AppendBare(nil, message))) {
			t.Fatalf("%x gave %x", data, message)
		}
	})
}
