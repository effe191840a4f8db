package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"varve/index"
)

// maxACLFilters bounds one deletion, in which each filter looks at every ACL.
const maxACLFilters = 1000

var (
	// ErrNoACLs refuses to manage ACLs through a frontend that would not enforce them.
	ErrNoACLs = errors.New("authentication is off, so there are no ACLs")
	// ErrTooManyMatches refuses a deletion whose answer would be too large.
	ErrTooManyMatches = fmt.Errorf("one request has at most %d filters, which match at most %d times", maxACLFilters, index.MaxACLs)
)

// PatternFilter says how a filter's name is compared.
type PatternFilter uint8

// The ways.
const (
	AnyPattern      PatternFilter = iota // ACLs with that very name, of either kind
	LiteralPattern                       // only the literal ones of them
	PrefixedPattern                      // only the prefixed ones
	CoveringPattern                      // all that apply to a resource of that name
)

// ACLFilter picks ACLs. A field that is nil or zero matches any.
type ACLFilter struct {
	Type                  index.ResourceType
	Name, Principal, Host *string
	Pattern               PatternFilter
	Operation             index.Operation
	Allow                 *bool
}

func unsetOr[T comparable](wanted *T, value T) bool { return wanted == nil || *wanted == value }

func (f *ACLFilter) pick(all []index.ACL) (picked []index.ACL) {
	for _, a := range all {
		named := unsetOr(f.Name, a.Name) || f.Pattern == CoveringPattern && a.Covers(*f.Name)
		if named && (f.Pattern != LiteralPattern || !a.Prefixed) && (f.Pattern != PrefixedPattern || a.Prefixed) &&
			cmp.Or(f.Type, a.Type) == a.Type && cmp.Or(f.Operation, a.Operation) == a.Operation &&
			unsetOr(f.Principal, a.Principal) && unsetOr(f.Host, a.Host) && unsetOr(f.Allow, a.Allow) {
			picked = append(picked, a)
		}
	}
	return picked
}

// MatchedACLs is the ACLs that a filter picked, in order, or why it was refused.
type MatchedACLs struct {
	ACLs []index.ACL
	Err  error
}

// admitToACLs takes a barrier, and says why the client may not describe or alter ACLs.
func (c *Client) admitToACLs(ctx context.Context, op index.Operation) (refused, err error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	if !c.Authenticates() {
		return ErrNoACLs, nil
	}
	if refused = c.Authorize(op, Cluster); op == index.OpAlter {
		refused = cmp.Or(refused, c.checkWritable())
	}
	return refused, nil
}

// ACLs lists those that a filter picks.
func (c *Client) ACLs(ctx context.Context, filter ACLFilter) (MatchedACLs, error) {
	if refused, err := c.admitToACLs(ctx, index.OpDescribe); refused != nil || err != nil {
		return MatchedACLs{Err: refused}, err
	}
	return MatchedACLs{ACLs: filter.pick(c.index.ACLs())}, nil
}

// CreateACLs gives, for each ACL, nil if it is now in force or else why not.
func (c *Client) CreateACLs(ctx context.Context, acls []index.ACL) ([]error, error) {
	refused, err := c.admitToACLs(ctx, index.OpAlter)
	if err != nil {
		return nil, err
	}
	results := make([]error, len(acls))
	var valid []index.ACL
	for i, acl := range acls {
		if results[i] = cmp.Or(refused, acl.Check()); results[i] == nil {
			valid = append(valid, acl)
		}
	}
	failed, err := c.changeACLs(ctx, index.ChangeACLs{ACLs: valid})
	for i, acl := range acls {
		results[i] = cmp.Or(results[i], failed[acl])
	}
	return results, err
}

// DeleteACLs removes what each filter picks.
func (c *Client) DeleteACLs(ctx context.Context, filters []ACLFilter) ([]MatchedACLs, error) {
	refused, err := c.admitToACLs(ctx, index.OpAlter)
	if err != nil {
		return nil, err
	}
	results := make([]MatchedACLs, len(filters))
	var all, doomed []index.ACL
	if refused == nil {
		all = c.index.ACLs()
	}
	for i := 0; i < len(filters) && refused == nil; i++ {
		results[i].ACLs = filters[i].pick(all)
		if doomed = append(doomed, results[i].ACLs...); len(doomed) > index.MaxACLs || len(filters) > maxACLFilters {
			refused = ErrTooManyMatches
		}
	}
	if refused != nil {
		return slices.Repeat([]MatchedACLs{{Err: refused}}, len(filters)), nil
	}
	_, err = c.changeACLs(ctx, index.ChangeACLs{Remove: true, ACLs: doomed}) // one that was stored is never refused
	return results, err
}

// changeACLs proposes a change part by part, and gives the ACLs that were refused.
// It stops at the first such part, or an allow could get in without its deny.
func (b *Broker) changeACLs(ctx context.Context, change index.ChangeACLs) (map[index.ACL]error, error) {
	failed := map[index.ACL]error{}
	var refusal error
	for part := range change.Parts() {
		if refusal == nil {
			outcome, err := index.Propose(ctx, b.journal, part)
			if err != nil {
				return nil, err
			}
			refusal = outcome.Refusal.Err()
		}
		for i := 0; refusal != nil && i < len(part.ACLs); i++ {
			failed[part.ACLs[i]] = refusal
		}
	}
	return failed, nil
}
