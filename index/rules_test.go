package index

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	"varve/storage/journal"
)

// someRule changes a user, an ACL, a quota or an offset, and is often one to refuse.
func someRule(r *rand.Rand, in *Topic, seen journal.Position) journal.Decided {
	user, hash := pick[Name](r, "ann", "bob", "cy"), pick(r, SHA256, SHA512, 3)
	selector := func() Selector {
		return pick(r, Selector{}, Selector{Reach: Each}, Selector{Named, string(user)}, Selector{Reach: Named})
	}
	switch r.IntN(7) {
	case 0:
		set := setPassword(user, hash)
		set.FirstAdmin = r.IntN(4) == 0
		return by(self, set)
	case 1:
		return by(self, dropPassword(user, hash))
	case 2:
		return by(self, &AlterQuota{Entity{selector(), selector()}, Rates{r.Int64N(5) - 2, r.Int64N(5) - 1}})
	case 3:
		return by(self, &CommitOffsets{
			Committer: Committer{Group: user, Epoch: -1}, Seen: seen,
			Offsets: []Committed{{Partition: in.Partition(r.Int32N(3)), Metadata: string(make([]byte, r.IntN(1000)))}},
		})
	case 4:
		return by(self, &DeleteGroup{Name: user})
	}
	change := &ChangeACLs{Remove: r.IntN(2) == 0}
	for range r.IntN(6) {
		change.ACLs = append(change.ACLs, ACL{
			Resource{TopicResource, pick(r, "t", "*")}, r.IntN(2) == 0, UserPrefix + string(user),
			pick(r, "*", "10.0.0.1", "::ffff:10.0.0.1", "10.0.0.0/8"), pick(r, OpRead, OpWrite, OpAll, OpAll, OpAll, 0), r.IntN(4) > 0,
		})
	}
	return by(self, change)
}

// rulesOf is what a frontend would enforce, derived state included.
func rulesOf(ix *Index) string {
	_, secret := ix.Users()
	all := fmt.Sprint(ix.ACLs(), ix.Quotas(), ix.HasUsers(), secret, ix.state.room)
	for _, user := range []string{"ann", "bob", "cy"} {
		all += fmt.Sprint(ix.User(user), ix.Allowed(Subject{user, netip.MustParseAddr("10.0.0.1")}, Resource{TopicResource, "t"}))
		all += fmt.Sprint(ix.QuotaFor(Fetching, user, user))
	}
	return all
}

func TestRulesAreTheSameAfterRestartsCheckpointsAndReplay(t *testing.T) {
	steady, r, dir := newFixture(t), rand.New(rand.NewPCG(3, 4)), t.TempDir()
	topic := steady.createTopic("t", 2)
	shaken := &fixture{t: t}
	shaken.Index, _ = open(t, dir)
	defer func() { must(t, shaken.Close(nil)) }()

	var since []*journal.Decision // the checkpoint
	checkpoint := steady.snapshot()
	rebuild := func() {
		before := shaken.AccessVersion()
		_, err := shaken.Restore(bytes.NewReader(checkpoint))
		must(t, err)
		equal(t, "remembered verdicts are dropped", shaken.AccessVersion() > before, true)
		for _, entry := range since {
			_, _, err := shaken.Apply(entry)
			must(t, err)
		}
	}
	rebuild()
	for step := range 600 {
		entry := steady.nextEntry(someRule(r, topic, steady.position), someRule(r, topic, steady.position))
		since = append(since, entry)
		_, want, err := steady.Apply(entry)
		must(t, err)
		_, got, err := shaken.Apply(entry)
		must(t, err)
		equal(t, fmt.Sprint("digest of step ", step), got, want)
		switch step % 60 {
		case 19:
			checkpoint, since = shaken.snapshot(), nil
			equal(t, "equal checkpoints", bytes.Equal(checkpoint, steady.snapshot()), true)
		case 39:
			must(t, shaken.Close([]byte("head")))
			shaken.Index, _ = open(t, dir)
		case 59:
			rebuild()
		}
		equal(t, fmt.Sprint("rules after step ", step), rulesOf(shaken.Index), rulesOf(steady.Index))
	}
	equal(t, "there are rules", len(steady.ACLs()) > 0 && len(steady.Quotas()) > 0 && steady.state.realm.get(none{}).LastSerial > 3, true)
}
