package index

import (
	"maps"
	"slices"

	"varve/storage/codec"
)

// Limits on users. The range of iterations is Kafka's.
const (
	MaxUsers         = 100_000
	MaxUserNameBytes = 255
	MaxSaltBytes     = 256
	MinIterations    = 4096
	MaxIterations    = 16384
)

// Hash is the function under a SCRAM mechanism, numbered as in Kafka.
type Hash uint8

// The hashes.
const (
	SHA256 Hash = iota + 1
	SHA512
)

// Size is the length of the hash's sums in bytes, or 0 if it is not known.
func (h Hash) Size() int {
	if h != SHA256 && h != SHA512 {
		return 0
	}
	return 32 * int(h)
}

// Verifier can check a password, but not stand in for it (RFC 5802, section 3).
// One with no iterations is absent.
type Verifier struct {
	Hash                       Hash
	Iterations                 int32
	Salt, StoredKey, ServerKey []byte
}

// Code implements codec.Value.
func (v *Verifier) Code(c *codec.Codec) {
	codec.Uint(c, &v.Hash)
	codec.Int(c, &v.Iterations)
	for _, field := range []*[]byte{&v.Salt, &v.StoredKey, &v.ServerKey} {
		if codec.Bytes(c, field); c.Reading() {
			*field = slices.Clone(*field)
		}
	}
}

func (v *Verifier) sound() bool {
	size := v.Hash.Size()
	return size > 0 && (v.Iterations == 0 || MinIterations <= v.Iterations && v.Iterations <= MaxIterations &&
		len(v.Salt) > 0 && len(v.Salt) <= MaxSaltBytes && len(v.StoredKey) == size && len(v.ServerKey) == size)
}

// User is someone who has a password, as at some moment. It never changes once shown.
type User struct {
	// Serial tells a user from an earlier one of the same name.
	Serial uint64
	// Admin marks the first administrator, who is a super user on every frontend.
	Admin     bool
	Verifiers []Verifier // at least one, ascending by hash
}

// Code implements codec.Value.
func (u *User) Code(c *codec.Codec) {
	codec.Uint(c, &u.Serial)
	codec.Bool(c, &u.Admin)
	codec.List(c, &u.Verifiers)
}

// Verifier gives the one for a hash, or nil. The user may be nil too.
func (u *User) Verifier(h Hash) *Verifier {
	for i := 0; u != nil && i < len(u.Verifiers); i++ {
		if u.Verifiers[i].Hash == h {
			return &u.Verifiers[i]
		}
	}
	return nil
}

// realm is what the users have in common.
type realm struct {
	LastSerial uint64
	// Secret lets every frontend make up the same salt for an unknown name.
	Secret [32]byte
}

func (r *realm) Code(c *codec.Codec) {
	codec.Uint(c, &r.LastSerial)
	codec.Fixed(c, r.Secret[:])
}

// AlterUser sets some of a user's verifiers and removes the absent ones, all or
// none. A user comes with the first and goes with the last.
type AlterUser struct {
	Name    Name
	Changes []Verifier
	// FirstAdmin makes the user anew, as administrator, unless the cluster has one.
	FirstAdmin bool
	// Secret is random. The cluster keeps the first that it is offered.
	Secret [32]byte
}

// Code implements codec.Value.
func (u *AlterUser) Code(c *codec.Codec) {
	u.Name.Code(c)
	codec.List(c, &u.Changes)
	codec.Bool(c, &u.FirstAdmin)
	codec.Fixed(c, u.Secret[:])
}

func (*AlterUser) tag() tag { return alterUserTag }

func (u *AlterUser) apply(a *applier) *Outcome {
	if u.Name == "" || len(u.Name) > MaxUserNameBytes || len(u.Changes) == 0 {
		return &Outcome{ErrMalformed}
	}
	if u.FirstAdmin && a.hasAdmin() {
		return &Outcome{}
	}
	next, old := &User{Admin: u.FirstAdmin}, a.users.get(u.Name)
	if old != nil && !u.FirstAdmin {
		*next = *old
	}
	if refusal := next.alter(u.Changes); refusal != 0 {
		return &Outcome{refusal}
	}
	switch {
	case len(next.Verifiers) == 0:
		next = nil
	case old == nil && len(a.users.rows) >= MaxUsers:
		return &Outcome{ErrTooManyUsers}
	case next.Serial == 0:
		r := a.realm.get(none{})
		if r == nil {
			r = &realm{Secret: u.Secret}
		}
		r.LastSerial++
		a.realm.put(none{}, r)
		next.Serial = r.LastSerial
	}
	a.users.put(u.Name, next)
	a.usersChanged = true
	return &Outcome{}
}

func (u *User) alter(changes []Verifier) Refusal {
	u.Verifiers = slices.Clone(u.Verifiers)
	for _, change := range changes {
		if !change.sound() {
			return ErrMalformed
		}
		at, found := slices.BinarySearchFunc(u.Verifiers, change.Hash, func(v Verifier, h Hash) int { return int(v.Hash) - int(h) })
		switch {
		case change.Iterations == 0 && !found:
			return ErrUnknownUser
		case change.Iterations == 0:
			u.Verifiers = slices.Delete(u.Verifiers, at, at+1)
		case found:
			u.Verifiers[at] = change
		default:
			u.Verifiers = slices.Insert(u.Verifiers, at, change)
		}
	}
	return 0
}

func (s *state) hasAdmin() bool {
	for _, u := range s.users.rows {
		if u.Admin {
			return true
		}
	}
	return false
}

// User finds a user, or gives nil.
func (ix *Index) User(name string) *User {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.users.get(Name(name))
}

// HasUsers reports whether there is any user.
func (ix *Index) HasUsers() bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return len(ix.state.users.rows) > 0
}

// Users gives every user, and the cluster's secret: zeros before the first user.
func (ix *Index) Users() (users map[Name]*User, secret [32]byte) {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	if r := ix.state.realm.get(none{}); r != nil {
		secret = r.Secret
	}
	return maps.Clone(ix.state.users.rows), secret
}

// WatchUsers has changed called whenever users may have changed, with no lock
// held. It holds up the journal meanwhile. Call it before the journal is started.
func (ix *Index) WatchUsers(changed func()) { ix.onUsersChange = changed }

func (ix *Index) noteUsers(changed bool) {
	if changed && ix.onUsersChange != nil {
		ix.onUsersChange()
	}
}
