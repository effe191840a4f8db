package index

import (
	"errors"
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
// there are.
type access struct {
	byKey  map[accessKey]*patterns
	widths census // of the keys' networks, in bits
}

type accessKey struct {
	user    string       // or Wildcard
	network netip.Prefix // zero for any host
	kind    ResourceType
}

// census counts how often each number occurs.
type census map[int]int

func (c census) count(n, step int) {
	if c[n] += step; c[n] == 0 {
		delete(c, n)
	}
}

// patterns is the ACLs of one accessKey, by name.
type patterns struct {
	literal, prefixed map[string][]effect
	lengths           census // of the prefixes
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

// ParseHosts reads an ACL's host: an address, a network such as 10.0.0.0/8, or
// Wildcard, for which it gives the zero Prefix.
func ParseHosts(text string) (netip.Prefix, error) {
	if text == Wildcard {
		return netip.Prefix{}, nil
	}
	if strings.Contains(text, "/") {
		network, err := netip.ParsePrefix(text)
		if err == nil && network.Addr().Is4In6() {
			err = errors.New("write an IPv4 network in IPv4's notation")
		}
		return network.Masked(), err
	}
	host, err := netip.ParseAddr(text)
	return netip.PrefixFrom(host.Unmap(), host.Unmap().BitLen()), err
}

// set enters or removes an ACL. As in Kafka, one for a principal that is no user,
// or for a host that is no address, applies to nobody.
func (a access) set(acl ACL, present bool) {
	user, isUser := strings.CutPrefix(acl.Principal, UserPrefix)
	network, err := ParseHosts(acl.Host)
	if !isUser || err != nil {
		return
	}
	key := accessKey{user, network, acl.Type}
	p := a.byKey[key]
	if p == nil {
		p = &patterns{literal: map[string][]effect{}, prefixed: map[string][]effect{}, lengths: census{}}
		a.byKey[key] = p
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
	if acl.Prefixed {
		p.lengths.count(len(acl.Name), step)
	}
	if network.IsValid() {
		a.widths.count(network.Bits(), step)
	}
	if len(p.literal)+len(p.prefixed) == 0 {
		delete(a.byKey, key)
	}
}

// of appends the patterns that apply to a subject.
func (a access) of(all []*patterns, who Subject, kind ResourceType) []*patterns {
	add := func(network netip.Prefix) {
		for _, user := range [...]string{who.User, Wildcard} {
			if p := a.byKey[accessKey{user, network, kind}]; p != nil {
				all = append(all, p)
			}
		}
	}
	add(netip.Prefix{})
	for width := range a.widths {
		if network, _ := who.Host.Unmap().Prefix(width); network.IsValid() { // or else it is too wide for IPv4
			add(network)
		}
	}
	return all
}

// verdict sums up the ACLs for a name or, unless exact, for all names that begin with it.
func verdict(all []*patterns, name string, exact bool) Operations {
	var sum effect
	for _, p := range all {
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
	return verdict(ix.state.access.of(make([]*patterns, 0, 4), who, r.Type), r.Name, true)
}

// AllowsAny reports whether there is any name, in use or not, under which a subject
// may do something.
func (ix *Index) AllowsAny(who Subject, op Operation, kind ResourceType) bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	all := ix.state.access.of(nil, who, kind)
	for _, p := range all {
		for name := range p.literal {
			if name == Wildcard && verdict(all, "", false).Has(op) || verdict(all, name, true).Has(op) {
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
