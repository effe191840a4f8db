package broker

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"

	"varve/index"
)

// ErrForbidden is what every Denial wraps.
var ErrForbidden = errors.New("forbidden")

// Cluster is the resource for what concerns no one topic, group or transaction.
var Cluster = index.Cluster

// OfTopic is a topic as a resource.
func OfTopic(name string) index.Resource {
	return index.Resource{Type: index.TopicResource, Name: name}
}

// OfGroup is a group as a resource.
func OfGroup(name string) index.Resource {
	return index.Resource{Type: index.GroupResource, Name: name}
}

// OfTransaction is a transactional id as a resource.
func OfTransaction(id string) index.Resource {
	return index.Resource{Type: index.TransactionResource, Name: id}
}

// Denial says which permission a user lacks. It is the same whether or not the
// resource exists, and has no name for one that is hidden from the caller.
type Denial struct {
	User      string
	Operation index.Operation
	Resource  index.Resource

	// For LogDenial.
	log      *denialLog
	host     netip.Addr
	realName string
}

func (d *Denial) Error() string {
	what := fmt.Sprintf("%s %.260q", d.Resource.Type, d.Resource.Name)
	if d.Resource.Name == "" || d.Resource == Cluster {
		what = "the " + d.Resource.Type.String()
	}
	return fmt.Sprintf("%s: user %q lacks the permission %s on %s", ErrForbidden, d.User, d.Operation, what)
}

func (*Denial) Unwrap() error { return ErrForbidden }

// verdicts remembers the last resource of each type that a client asked about,
// which is enough because requests list a topic's partitions together.
type verdicts struct {
	mu   sync.Mutex // guards last
	last [index.UserResource + 1]verdict
}

type verdict struct {
	version uint64
	who     index.Subject
	name    string
	allowed index.Operations
}

// subject gives whom the ACLs judge, or false if they do not restrict the client.
func (c *Client) subject() (who index.Subject, restricted bool) {
	if !c.Authenticates() {
		return who, false
	}
	if id := c.Identity(); !id.Admin {
		return index.Subject{User: id.User, Host: id.Host}, true
	}
	return who, false
}

// Allowed gives all that the client may do with a resource, by the local index.
func (c *Client) Allowed(r index.Resource) index.Operations {
	who, restricted := c.subject()
	switch {
	case !restricted:
		return index.AllOperations
	case who.User == "" || !r.Type.Known():
		return 0
	}
	version := c.index.AccessVersion()
	c.verdicts.mu.Lock()
	defer c.verdicts.mu.Unlock()
	last := &c.verdicts.last[r.Type]
	if last.version != version || last.name != r.Name || last.who != who {
		allowed := c.index.Allowed(who, r)
		if len(r.Name) > index.MaxNameSize {
			return allowed
		}
		*last = verdict{version, who, strings.Clone(r.Name), allowed}
	}
	return last.allowed
}

// May reports whether Authorize would give nil.
func (c *Client) May(op index.Operation, r index.Resource) bool { return c.Allowed(r).Has(op) }

// Authorize is the one check of access. It gives nil, ErrUnauthenticated or a
// *Denial, by the local index: CatchUp, or any barrier, comes before it.
func (c *Client) Authorize(op index.Operation, r index.Resource) error {
	if c.May(op, r) {
		return nil
	}
	id := c.Identity()
	if id.User == "" {
		return ErrUnauthenticated
	}
	return &Denial{User: id.User, Operation: op, Resource: r, log: c.denials, host: id.Host, realName: r.Name}
}

// CatchUp takes a barrier if the client lacks a permission for any of some
// resources, since it may have just been granted through another frontend. That
// costs a user who is refused no more than asking for metadata does, and nobody
// else gets one. Its error is for the whole call.
func (c *Client) CatchUp(ctx context.Context, op index.Operation, resources ...index.Resource) error {
	for _, r := range resources {
		if mayBeLag(c.Authorize(op, r)) {
			return c.journal.Barrier(ctx)
		}
	}
	return nil
}

// authorizeUnnamed is Authorize for a resource that the caller did not name, and
// whose name it learns only if it may describe it.
func (c *Client) authorizeUnnamed(op index.Operation, r index.Resource) error {
	err := c.Authorize(op, r)
	if denial, denied := errors.AsType[*Denial](err); denied && !c.May(index.OpDescribe, r) {
		denial.Resource.Name = ""
	}
	return err
}

// authorizeTopic is Authorize for a topic that a request gave by name or by id.
func (c *Client) authorizeTopic(op index.Operation, ref TopicRef, name string) error {
	if ref.Name == "" {
		return c.authorizeUnnamed(op, OfTopic(name))
	}
	return c.Authorize(op, OfTopic(name))
}

// authorizeWide is Authorize where the same permission on the cluster will do too.
func (c *Client) authorizeWide(op index.Operation, ref TopicRef, name string) error {
	if c.May(op, Cluster) {
		return nil
	}
	return c.authorizeTopic(op, ref, name)
}

// authorizeIdempotence lets in whoever could write to some topic (KIP-679).
func (c *Client) authorizeIdempotence() error {
	err := c.Authorize(index.OpIdempotentWrite, Cluster)
	if who, _ := c.subject(); errors.Is(err, ErrForbidden) && c.index.AllowsAny(who, index.OpWrite, index.TopicResource) {
		return nil
	}
	return err
}
