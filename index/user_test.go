package index

import (
	"bytes"
	"fmt"
	"testing"
)

func setPassword(name Name, h Hash) *AlterUser {
	key := make([]byte, h.Size())
	return &AlterUser{Name: name, Changes: []Verifier{{h, MinIterations, []byte("salt"), key, key}}, Secret: [32]byte{name[0]}}
}

func dropPassword(name Name, h Hash) *AlterUser {
	return &AlterUser{Name: name, Changes: []Verifier{{Hash: h}}}
}

func TestAUserLastsAsLongAsAnyPassword(t *testing.T) {
	f := newFixture(t)
	do(f, setPassword("a", SHA512))
	first := f.User("a")
	do(f, setPassword("a", SHA256))
	do(f, dropPassword("a", SHA512))
	equal(t, "serial", f.User("a").Serial, first.Serial)
	equal(t, "the version shown before is intact", first.Verifier(SHA512) != nil && first.Verifier(SHA256) == nil, true)
	equal(t, "dropping twice", do(f, dropPassword("a", SHA512)).Refusal, ErrUnknownUser)
	do(f, dropPassword("a", SHA256))
	equal(t, "has users", f.HasUsers(), false)
	do(f, setPassword("a", SHA256))
	equal(t, "serial when made again", f.User("a").Serial, first.Serial+1)

	weak := setPassword("b", SHA256)
	weak.Changes[0].Iterations = 1
	equal(t, "too few iterations", do(f, weak).Refusal, ErrMalformed)
}

func TestUsersComeBackFromACheckpoint(t *testing.T) {
	f, restored := newFixture(t), newFixture(t)
	do(f, setPassword("a", SHA256))
	do(f, setPassword("b", SHA512))
	told := 0
	restored.WatchUsers(func() { told++ })
	_, err := restored.Restore(bytes.NewReader(f.snapshot()))
	must(t, err)
	users, secret := restored.Users()
	equal(t, "times told", told, 1)
	equal(t, "the secret is the first one offered", secret[0], 'a')
	equal(t, "user", fmt.Sprint(users["b"]), fmt.Sprint(f.User("b")))
}

func TestUsersAreBounded(t *testing.T) {
	f := newFixture(t)
	do(f, setPassword("a", SHA256))
	for i := range MaxUsers - 1 {
		f.state.users.rows[Name(fmt.Sprint(i))] = f.User("a")
	}
	equal(t, "one more", do(f, setPassword("b", SHA256)).Refusal, ErrTooManyUsers)
	equal(t, "a change", do(f, setPassword("a", SHA512)).Refusal, 0)
}
