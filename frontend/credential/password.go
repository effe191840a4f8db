// Package credential reads and checks what a client offers as proof of who it is:
// passwords, the messages of SASL's mechanisms, and OIDC tokens. It knows nothing
// of connections, and no error of its quotes a secret.
package credential

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"hash"

	"varve/index"
)

// ErrMalformed means that a message is not its mechanism's.
var ErrMalformed = errors.New("malformed SASL message")

// A new verifier looks like those that the command line makes.
const (
	saltBytes  = 24
	iterations = index.MinIterations
)

// Hashes are those that a password may be stored under.
var Hashes = [...]index.Hash{index.SHA256, index.SHA512}

func function(h index.Hash) func() hash.Hash {
	if h == index.SHA512 {
		return sha512.New
	}
	return sha256.New
}

func mac(h index.Hash, key []byte, text string) []byte {
	m := hmac.New(function(h), key)
	m.Write([]byte(text))
	return m.Sum(nil)
}

func sum(h index.Hash, data []byte) []byte {
	f := function(h)()
	f.Write(data)
	return f.Sum(nil)
}

// FromSalted makes a verifier of a password that its owner has already hashed.
func FromSalted(h index.Hash, iterations int32, salt, salted []byte) index.Verifier {
	return index.Verifier{
		Hash: h, Iterations: iterations, Salt: salt,
		StoredKey: sum(h, mac(h, salted, "Client Key")), ServerKey: mac(h, salted, "Server Key"),
	}
}

// derive takes the password's bytes as they are, without SASLprep, as Kafka does.
func derive(h index.Hash, iterations int32, salt []byte, password string) (index.Verifier, error) {
	salted, err := pbkdf2.Key(function(h), password, salt, int(iterations), h.Size())
	return FromSalted(h, iterations, salt, salted), err
}

// FromPassword makes a verifier for each hash, with new salts.
func FromPassword(password string) (verifiers []index.Verifier, err error) {
	for _, h := range Hashes {
		salt := make([]byte, saltBytes)
		_, _ = rand.Read(salt) // never fails
		v, err := derive(h, iterations, salt, password)
		if err != nil {
			return nil, err
		}
		verifiers = append(verifiers, v)
	}
	return verifiers, nil
}

// Matches reports whether v is of that password. It takes milliseconds of a processor.
func Matches(v *index.Verifier, password string) bool {
	got, err := derive(v.Hash, v.Iterations, v.Salt, password)
	return err == nil && hmac.Equal(got.StoredKey, v.StoredKey)
}

// shape is what a stranger can see of a verifier.
type shape struct {
	iterations int32
	saltBytes  int
	// Kafka's Java tools make salts of digits and small letters.
	textual bool
}

const saltAlphabet = "0123456789abcdefghijklmnopqrstuvwxyz"

func shapeOf(v *index.Verifier) shape {
	s := shape{v.Iterations, len(v.Salt), true}
	for _, b := range v.Salt {
		s.textual = s.textual && ('0' <= b && b <= '9' || 'a' <= b && b <= 'z')
	}
	return s
}

// rank breaks ties, so that every frontend picks the same shape.
func (s shape) rank() int {
	rank := (int(s.iterations)*(index.MaxSaltBytes+1) + s.saltBytes) * 2
	if s.textual {
		rank++
	}
	return rank
}

// Decoys makes up verifiers for names that have none. Each has the commonest
// shape among real ones, is the same on every frontend, and matches no password.
type Decoys struct {
	secret [32]byte
	shapes map[index.Hash]shape
}

// NewDecoys takes what Index.Users gives.
func NewDecoys(users map[index.Name]*index.User, secret [32]byte) *Decoys {
	d := &Decoys{secret: secret, shapes: map[index.Hash]shape{}}
	for _, h := range Hashes {
		best, counts := shape{iterations: iterations, saltBytes: saltBytes}, map[shape]int{}
		for _, u := range users {
			if v := u.Verifier(h); v != nil {
				counts[shapeOf(v)]++
			}
		}
		for s, n := range counts {
			if n > counts[best] || n == counts[best] && s.rank() < best.rank() {
				best = s
			}
		}
		d.shapes[h] = best
	}
	return d
}

// VerifierOf gives the user's own verifier or else a decoy, and does the same work either way.
func (d *Decoys) VerifierOf(name string, u *index.User, h index.Hash) *index.Verifier {
	s := d.shapes[h]
	salt, _ := hkdf.Expand(function(h), d.secret[:], name, s.saltBytes) // fails only for thousands of bytes
	for i := 0; s.textual && i < len(salt); i++ {
		salt[i] = saltAlphabet[int(salt[i])%len(saltAlphabet)]
	}
	if v := u.Verifier(h); v != nil {
		return v
	}
	return &index.Verifier{Hash: h, Iterations: s.iterations, Salt: salt, StoredKey: make([]byte, h.Size())}
}
