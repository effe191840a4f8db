package index

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// allowedByScan is the rules as the manual gives them, with no index.
func allowedByScan(acls []ACL, who Subject, op Operation, r Resource) bool {
	implied := map[Operation][]Operation{OpDescribe: {OpRead, OpWrite, OpDelete, OpAlter}, OpDescribeConfigs: {OpAlterConfigs}}
	allowed := false
	for _, a := range acls {
		hosts, err := ParseHosts(a.Host)
		switch {
		case a.Type != r.Type || !a.Covers(r.Name) || a.Principal != "User:*" && a.Principal != "User:"+who.User:
		case err != nil || a.Host != "*" && !hosts.Contains(who.Host):
		case !a.Allow && (a.Operation == op || a.Operation == OpAll):
			return false
		case a.Allow && (a.Operation == op || a.Operation == OpAll || slices.Contains(implied[op], a.Operation)):
			allowed = true
		}
	}
	return allowed
}

func TestVerdictsMatchAScanThroughChangesAndCheckpoints(t *testing.T) {
	f, r := newFixture(t), rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "ab", "abc", "b", "*"}
	for step := range 1500 {
		acl := ACL{
			Resource: Resource{pick(r, TopicResource, GroupResource), pick(r, names...)}, Prefixed: r.IntN(2) == 0,
			Principal: pick(r, "User:ann", "User:bob", "User:*", "Group:ann"),
			Host:      pick(r, "*", "*", "10.0.0.1", "::ffff:10.0.0.1", "10.0.0.0/8", "0.0.0.0/0", "::1", "0:0:0:0:0:0:0:1", "::/64", "a.example"),
			Operation: OpAll + Operation(r.IntN(10)), Allow: r.IntN(4) > 0,
		}
		change := &ChangeACLs{ACLs: []ACL{acl, acl}}
		if held := f.ACLs(); len(held) > r.IntN(60) {
			change = &ChangeACLs{Remove: true, ACLs: []ACL{pick(r, held...), acl}}
		}
		equal(t, "refusal", do(f, change).Refusal, 0)
		acls := f.ACLs()
		if step%300 == 0 {
			_, err := f.Restore(bytes.NewReader(f.snapshot()))
			must(t, err)
			equal(t, "same ACLs after a checkpoint", slices.Equal(f.ACLs(), acls), true)
		}
		who := Subject{pick(r, "ann", "cy"), netip.MustParseAddr(pick(r, "10.0.0.1", "10.2.0.1", "192.0.2.1", "::1"))}
		for op := OpRead; op <= OpIdempotentWrite; op++ {
			anywhere := false
			for _, name := range append(names, "az", "abz", "abcz", "bz", "*z", "z") {
				on := Resource{TopicResource, name}
				want := allowedByScan(acls, who, op, on)
				equal(t, fmt.Sprint("step ", step, who, op, on), f.Allowed(who, on).Has(op), want)
				anywhere = anywhere || want
			}
			equal(t, fmt.Sprint("step ", step, who, op, " anywhere"), f.AllowsAny(who, op, TopicResource), anywhere)
		}
	}
	do(f, &ChangeACLs{Remove: true, ACLs: f.ACLs()})
	equal(t, "left in the look-up", len(f.state.access.byKey)+len(f.state.access.widths), 0)
}

func numberedACLs(n int, padding string) (acls []ACL) {
	for i := range n {
		acls = append(acls, ACL{Resource{TopicResource, fmt.Sprint(padding, i)}, i%2 == 0, "User:ann", "*", OpRead, i%3 > 0})
	}
	return acls
}

func TestACLsAreBoundedAndChecked(t *testing.T) {
	f, acls := newFixture(t), numberedACLs(MaxACLs+1, "")
	equal(t, "one too many", do(f, &ChangeACLs{ACLs: acls}).Refusal, ErrTooManyACLs)
	equal(t, "beside a bad one", do(f, &ChangeACLs{ACLs: []ACL{acls[0], {}}}).Refusal, ErrMalformed)
	equal(t, "version after refusals", f.AccessVersion(), 0)
	equal(t, "all that fit", do(f, &ChangeACLs{ACLs: acls[1:]}).Refusal, 0)
	equal(t, "a repeat", do(f, &ChangeACLs{ACLs: acls[1:2]}).Refusal, 0)
	equal(t, "a new one", do(f, &ChangeACLs{ACLs: acls[:1]}).Refusal, ErrTooManyACLs)
}

func TestLargeChangeNarrowsBeforeItWidens(t *testing.T) {
	for _, remove := range []bool{false, true} {
		var sent []ACL
		for part := range (ChangeACLs{remove, numberedACLs(5000, strings.Repeat("x", 1000))}).Parts() {
			equal(t, "the part fits", len(Encode(part)) <= commandRoom, true)
			sent = append(sent, part.ACLs...)
		}
		firstWider := slices.IndexFunc(sent, func(a ACL) bool { return a.Allow != remove })
		equal(t, "ACLs", len(sent), 5000)
		equal(t, "a narrowing comes late", slices.ContainsFunc(sent[firstWider:], func(a ACL) bool { return a.Allow == remove }), false)
	}
}

func BenchmarkAllowedAmong10000(b *testing.B) {
	f := newFixture(b)
	do(f, &ChangeACLs{ACLs: numberedACLs(10_000, "orders-")})
	for b.Loop() {
		f.Allowed(Subject{User: "ann"}, Resource{TopicResource, "orders-4321"})
	}
}
