package index

import (
	"net/netip"
	"slices"
	"strings"

	"varve/storage/codec"
)

// Operations is a set with a bit for each Operation, as Kafka sends one.
type Operations uint32

// AllOperations is what nothing restricts.
const AllOperations = ^Operations(0)

// Has reports whether an operation is in the set.
func (s Operations) Has(op Operation) bool { return s&(1<<op) != 0 }

// Subject is whom ACLs judge: a user at an address.
type Subject struct {
	User string
	Host netip.Addr
}

// Code implements codec.Value.
func (s *Subject) Code(c *codec.Codec) {
	codec.String(c, &s.User)
	host := s.Host.AsSlice()
	if codec.Bytes(c, &host); c.Reading() {
		s.Host, _ = netip.AddrFromSlice(host) // or none
	}
}

// access arranges the ACLs so that a verdict costs a few look-ups however many
// there are. A key's user may be Wildcard, and its zero Host stands for any.
type access map[accessKey]*patterns

type accessKey struct {
	Subject
	kind ResourceType
}

// patterns is the ACLs of one accessKey, by name.
type patterns struct {
	literal, prefixed map[string][]effect
	lengths           map[int]int // counts the prefixed ones by their name's length
}

// effect is what some ACLs allow and deny.
type effect struct{ allow, deny Operations }

func effectOf(acl ACL) effect {
	ops := Operations(1) << acl.Operation
	switch {
	case acl.Operation == OpAll:
		ops = AllOperations
	case !acl.Allow: // implies nothing
	case ops&(1<<OpRead|1<<OpWrite|1<<OpDelete|1<<OpAlter) != 0:
		ops |= 1 << OpDescribe
	case acl.Operation == OpAlterConfigs:
		ops |= 1 << OpDescribeConfigs
	}
	if acl.Allow {
		return effect{allow: ops}
	}
	return effect{deny: ops}
}

func (e *effect) add(others []effect) {
	for _, other := range others {
		e.allow, e.deny = e.allow|other.allow, e.deny|other.deny
	}
}

func plainHost(host netip.Addr) netip.Addr { return host.Unmap().WithZone("") }

// set enters or removes an ACL. As in Kafka, one for a principal that is no user,
// or for a host that is no address, applies to nobody.
func (a access) set(acl ACL, present bool) {
	user, isUser := strings.CutPrefix(acl.Principal, UserPrefix)
	host, err := netip.ParseAddr(acl.Host)
	if !isUser || err != nil && acl.Host != Wildcard {
		return
	}
	key := accessKey{Subject{user, plainHost(host)}, acl.Type}
	p := a[key]
	if p == nil {
		p = &patterns{literal: map[string][]effect{}, prefixed: map[string][]effect{}, lengths: map[int]int{}}
		a[key] = p
	}
	byName, step := p.literal, 1
	if acl.Prefixed {
		byName = p.prefixed
	}
	// Two spellings of one address give two equal effects, so only one is removed.
	if effects := byName[acl.Name]; present {
		byName[acl.Name] = append(effects, effectOf(acl))
	} else if step = -1; len(effects) > 1 {
		i := slices.Index(effects, effectOf(acl))
		byName[acl.Name] = slices.Delete(effects, i, i+1)
	} else {
		delete(byName, acl.Name)
	}
	if n := len(acl.Name); acl.Prefixed {
		if p.lengths[n] += step; p.lengths[n] == 0 {
			delete(p.lengths, n)
		}
	}
	if len(p.literal)+len(p.prefixed) == 0 {
		delete(a, key)
	}
}

// of gives the patterns that apply to a subject; some may be nil.
func (a access) of(who Subject, kind ResourceType) [4]*patterns {
	host := plainHost(who.Host)
	return [...]*patterns{
		a[accessKey{Subject{who.User, host}, kind}], a[accessKey{Subject{User: who.User}, kind}],
		a[accessKey{Subject{Wildcard, host}, kind}], a[accessKey{Subject{User: Wildcard}, kind}],
	}
}

// verdict sums up the ACLs for a name or, unless exact, for all names that begin with it.
func verdict(all [4]*patterns, name string, exact bool) Operations {
	var sum effect
	for _, p := range all {
		if p == nil {
			continue
		}
		if sum.add(p.literal[Wildcard]); exact {
			sum.add(p.literal[name])
		}
		for n := range p.lengths {
			if n <= len(name) {
				sum.add(p.prefixed[name[:n]])
			}
		}
	}
	return sum.allow &^ sum.deny
}

// Allowed gives what some ACL allows a subject to do with a resource, and none denies.
func (ix *Index) Allowed(who Subject, r Resource) Operations {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return verdict(ix.state.access.of(who, r.Type), r.Name, true)
}

// AllowsAny reports whether there is any name, in use or not, under which a subject
// may do something.
func (ix *Index) AllowsAny(who Subject, op Operation, kind ResourceType) bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	all := ix.state.access.of(who, kind)
	for _, p := range all {
		if p == nil {
			continue
		}
		for name := range p.literal {
			if verdict(all, name, name != Wildcard).Has(op) {
				return true
			}
		}
		for name := range p.prefixed {
			if verdict(all, name, false).Has(op) {
				return true
			}
		}
	}
	return false
}

// AccessVersion changes whenever the ACLs do, before any later change can be seen.
func (ix *Index) AccessVersion() uint64 { return ix.accessVersion.Load() }

// noteAccess has all who remember a verdict, or wait on the strength of one, look
// again. It needs ix.mu held for writing.
func (ix *Index) noteAccess() {
	ix.accessVersion.Add(1)
	ix.state.topicsVersion++
	ix.watchers.notifyAll()
}

// TransactionalIDOf gives the id that a producer holds, or "".
func (ix *Index) TransactionalIDOf(producerID int64) Name {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.transactional[producerID]
}
