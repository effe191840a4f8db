package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
)

const (
	// MinSize is the smallest payload.
	MinSize = 16
	// poolSize is far more than a batch holds, so no codec finds a payload twice.
	poolSize = 16 << 20
)

// Payloads is record values, made ahead and back to back. Each begins with its
// own number, so a reader can find what it should be.
type Payloads struct {
	Bytes []byte
	Size  int
}

// Random gives payloads that no codec can shrink.
func Random(seed uint64, size int) Payloads {
	p := blank(size)
	_, _ = source(seed).Read(p.Bytes) // it never fails
	return p.numbered()
}

// Events gives payloads cut from a JSON log of web requests, which codecs shrink
// to between a half and a fifth.
func Events(seed uint64, size int) Payloads {
	p, rng := blank(size), rand.New(source(seed))
	pick := func(words ...string) string { return words[min(rng.IntN(len(words)), rng.IntN(len(words)))] }
	var text []byte
	for millis := 1_700_000_000_000; len(text) < len(p.Bytes); millis += rng.IntN(20) {
		text = fmt.Appendf(text,
			`{"time":%d,"request":"%016x","user":%d,"method":%q,"path":"/%s/%d","status":%s,"bytes":%d,"millis":%.1f,"region":%q,"agent":%q}`+"\n",
			millis, rng.Uint64(), rng.IntN(100_000), pick("GET", "POST", "PUT", "DELETE"),
			pick("products", "search", "cart", "orders", "reviews", "account"), rng.IntN(10_000),
			pick("200", "200", "200", "304", "404", "500"), rng.IntN(50_000), 20*rng.ExpFloat64(),
			pick("us-east-1", "eu-west-1", "us-west-2", "ap-south-1"),
			pick("Mozilla/5.0 (Windows NT 10.0; Win64; x64)", "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4)", "okhttp/4.12.0", "curl/8.5.0"))
	}
	copy(p.Bytes, text)
	return p.numbered()
}

func source(seed uint64) *rand.ChaCha8 {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	return rand.NewChaCha8(key)
}

// blank has room for a prime number of payloads, so that every partition gets every one.
func blank(size int) Payloads {
	count := max(poolSize/size, 17)
	for !big.NewInt(int64(count)).ProbablyPrime(0) {
		count--
	}
	return Payloads{make([]byte, count*size), size}
}

func (p Payloads) numbered() Payloads {
	for i := range len(p.Bytes) / p.Size {
		binary.BigEndian.PutUint32(p.At(i), uint32(i))
	}
	return p
}

// At gives the value of the i-th record of a load.
func (p Payloads) At(i int) []byte { return p.Bytes[i*p.Size%len(p.Bytes):][:p.Size] }

func (p Payloads) holds(value []byte) bool {
	return len(value) == p.Size && bytes.Equal(value, p.At(numberOf(value)))
}

func numberOf(value []byte) int { return int(binary.BigEndian.Uint32(value)) }
