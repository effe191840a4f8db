package index

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"varve/storage/codec"
)

const (
	// MaxACLs bounds the ACLs of a whole cluster.
	MaxACLs = 100_000
	// Wildcard stands for every name, every host and, after UserPrefix, every user.
	Wildcard = "*"
	// UserPrefix makes a principal of a user's name.
	UserPrefix = "User:"
)

// ErrInvalidACL means that there can be no such ACL.
var ErrInvalidACL = errors.New("invalid ACL")

// Operation is what an ACL allows or denies. The values are Kafka's, and are stored.
type Operation uint8

// The operations.
const (
	OpAll Operation = iota + 2
	OpRead
	OpWrite
	OpCreate
	OpDelete
	OpAlter
	OpDescribe
	OpClusterAction
	OpDescribeConfigs
	OpAlterConfigs
	OpIdempotentWrite
	OpCreateTokens
	OpDescribeTokens
	OpTwoPhaseCommit
)

var operationNames = [...]string{
	OpAll: "ALL", "READ", "WRITE", "CREATE", "DELETE", "ALTER", "DESCRIBE", "CLUSTER_ACTION", "DESCRIBE_CONFIGS",
	"ALTER_CONFIGS", "IDEMPOTENT_WRITE", "CREATE_TOKENS", "DESCRIBE_TOKENS", "TWO_PHASE_COMMIT",
}

// Known reports whether the operation is one of those above.
func (o Operation) Known() bool { return OpAll <= o && o <= OpTwoPhaseCommit }

func (o Operation) String() string {
	if !o.Known() {
		return fmt.Sprint("operation ", uint8(o))
	}
	return operationNames[o]
}

// ResourceType is a kind of thing that ACLs guard. The values are Kafka's, and are stored.
type ResourceType uint8

// The types. Nothing here is a delegation token or acts for another user, but
// ACLs for those are kept, so that a cluster's whole set can be copied in.
const (
	TopicResource ResourceType = iota + 2
	GroupResource
	ClusterResource
	TransactionResource
	TokenResource
	UserResource
)

var resourceNames = [...]string{TopicResource: "topic", "group", "cluster", "transactional id", "delegation token", "user"}

// Known reports whether the type is one of those above.
func (t ResourceType) Known() bool { return TopicResource <= t && t <= UserResource }

func (t ResourceType) String() string {
	if !t.Known() {
		return fmt.Sprint("resource type ", uint8(t))
	}
	return resourceNames[t]
}

// Resource is one thing that ACLs guard. It need not exist.
type Resource struct {
	Type ResourceType
	Name string
}

// Cluster is the only resource of its type, under the name that Kafka's tools give it.
var Cluster = Resource{ClusterResource, "kafka-cluster"}

// ACL allows or denies one operation to a principal at a host.
type ACL struct {
	Resource
	Prefixed        bool // it is for every name that begins with Name
	Principal, Host string
	Operation       Operation
	Allow           bool
}

// Code implements codec.Value.
func (a *ACL) Code(c *codec.Codec) {
	codec.Uint(c, &a.Type)
	codec.String(c, &a.Name)
	codec.Bool(c, &a.Prefixed)
	codec.String(c, &a.Principal)
	codec.String(c, &a.Host)
	codec.Uint(c, &a.Operation)
	codec.Bool(c, &a.Allow)
}

// Check says why there can be no such ACL, or gives nil.
func (a ACL) Check() error {
	var why string
	_, noHosts := ParseHosts(a.Host)
	switch {
	case !a.Type.Known():
		why = fmt.Sprint("unknown ", a.Type)
	case !a.Operation.Known():
		why = fmt.Sprint("unknown ", a.Operation)
	case a.Name == "":
		why = "the resource has no name"
	case a.Type == ClusterResource && a.Name != Cluster.Name:
		why = "the cluster's name is " + Cluster.Name
	case max(len(a.Name), len(a.Principal), len(a.Host)) > MaxNameSize:
		why = fmt.Sprintf("a name, a principal and a host have at most %d bytes each", MaxNameSize)
	case !strings.Contains(a.Principal, ":"):
		why = fmt.Sprintf("the principal %q has no type; write %q", a.Principal, UserPrefix+a.Principal)
	case a.Host == "":
		why = "there is no host; write * for any"
	case noHosts != nil && strings.Contains(a.Host, "/"):
		why = fmt.Sprintf("the host %q is no network such as 10.0.0.0/8 or 2001:db8::/32", a.Host)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrInvalidACL, why)
}

// Covers reports whether the ACL's pattern takes in a name.
func (a ACL) Covers(name string) bool {
	if a.Prefixed {
		return strings.HasPrefix(name, a.Name)
	}
	return a.Name == name || a.Name == Wildcard
}

// compare keeps the ACLs of one pattern together.
func (a ACL) compare(b ACL) int {
	if order := cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), compareBools(a.Prefixed, b.Prefixed)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), compareBools(a.Allow, b.Allow))
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// ChangeACLs adds ACLs, all or none, or removes them. One that is already there,
// or already gone, is no error.
type ChangeACLs struct {
	Remove bool
	ACLs   []ACL
}

// Code implements codec.Value.
func (m *ChangeACLs) Code(c *codec.Codec) {
	codec.Bool(c, &m.Remove)
	codec.List(c, &m.ACLs)
}

func (*ChangeACLs) tag() tag { return changeACLsTag }

// Parts divides the change into commands that fit the journal. What narrows
// access comes first, so that no state in between allows more than both ends do.
func (m ChangeACLs) Parts() iter.Seq[*ChangeACLs] {
	ordered := slices.SortedStableFunc(slices.Values(m.ACLs), func(a, b ACL) int { return compareBools(a.Allow != m.Remove, b.Allow != m.Remove) })
	return func(yield func(*ChangeACLs) bool) {
		for part := range chunks(ordered, func(a *ACL) int { return len(a.Name) + len(a.Principal) + len(a.Host) + 16 }) {
			if len(part) == 0 || !yield(&ChangeACLs{m.Remove, part}) {
				return
			}
		}
	}
}

func (m *ChangeACLs) apply(a *applier) *Outcome {
	changes := map[ACL]bool{}
	for _, acl := range m.ACLs {
		if acl.Check() != nil {
			return &Outcome{ErrMalformed}
		}
		if present := a.acls.get(acl) != nil; present == m.Remove {
			changes[acl] = true
		}
	}
	row := new(none)
	if m.Remove {
		row = nil
	} else if len(a.acls.rows)+len(changes) > MaxACLs {
		return &Outcome{ErrTooManyACLs}
	}
	for acl := range changes {
		a.acls.put(acl, row)
		a.access.set(acl, !m.Remove)
		a.accessChanged = true
	}
	return &Outcome{}
}

// ACLs lists every ACL, in order.
func (ix *Index) ACLs() []ACL {
	ix.mu.RLock()
	all := slices.Collect(maps.Keys(ix.state.acls.rows))
	ix.mu.RUnlock()
	slices.SortFunc(all, ACL.compare)
	return all
}
