package group

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"time"

	"varve/index"
	"varve/storage/codec"
)

// member is a member of either kind of group. A classic client in a group of the
// consumer protocol uses the fields of both.
type member struct {
	ID, Instance                     string
	ClientID, Host                   string
	Subject                          index.Subject
	SessionTimeout, RebalanceTimeout time.Duration

	// Of a classic client.
	Protocols  []protocol // most wanted first
	Assignment []byte     // from the leader, in a classic group

	// In a group of the consumer protocol.
	Epoch, PreviousEpoch, LeastEpoch int32
	Rack, Regex, Assignor            string
	Topics                           []string
	// It may use Assigned, has been told to give up Revoking, and is heading for Target.
	Assigned, Revoking, Target partitions

	// Soft state.
	lastHeard time.Time
	// deadline, if set, is when it must have joined, synced or revoked.
	deadline         time.Time
	joining, syncing Ticket // a classic request that waits
	pattern          *regexp.Regexp
}

type protocol struct {
	Name     string
	Metadata []byte
}

func (m *member) Code(c *codec.Codec) {
	for _, s := range []*string{&m.ClientID, &m.Host, &m.Rack, &m.Regex, &m.Assignor} {
		codec.String(c, s)
	}
	m.Subject.Code(c)
	codec.Int(c, &m.SessionTimeout)
	codec.Int(c, &m.RebalanceTimeout)
	codec.ListOf(c, &m.Protocols, func(c *codec.Codec, p *protocol) {
		codec.String(c, &p.Name)
		codec.Bytes(c, &p.Metadata)
	})
	codec.Bytes(c, &m.Assignment)
	codec.Int(c, &m.PreviousEpoch)
	codec.ListOf(c, &m.Topics, codec.String)
	m.Assigned.Code(c)
	m.Revoking.Code(c)
	m.Target.Code(c)
}

// size is about the bytes of what the client has said of itself.
func (m *member) size() int {
	size := len(m.ClientID) + len(m.Rack) + len(m.Regex)
	for _, p := range m.Protocols {
		size += len(p.Name) + len(p.Metadata) + 8
	}
	for _, name := range m.Topics {
		size += len(name) + 2
	}
	return size
}

func (m *member) speaksClassic() bool { return len(m.Protocols) > 0 }

func (m *member) sees(catalog Catalog, topic string) bool {
	return m.Subject == index.Subject{} || catalog.Allowed(m.Subject, index.Resource{Type: index.TopicResource, Name: topic}).Has(index.OpDescribe)
}

// metadata gives what the member sent for a protocol, if it supports it.
func (m *member) metadata(name string) ([]byte, bool) {
	i := slices.IndexFunc(m.Protocols, func(p protocol) bool { return p.Name == name })
	if i < 0 {
		return nil, false
	}
	return m.Protocols[i].Metadata, true
}

func sameProtocols(a, b []protocol) bool {
	return slices.EqualFunc(a, b, func(a, b protocol) bool { return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata) })
}

// expired reports whether the member is to be removed. One that waits for a
// reply cannot send heartbeats.
func (m *member) expired(now time.Time) bool {
	if m.joining != 0 || m.syncing != 0 {
		return false
	}
	return now.Sub(m.lastHeard) > m.SessionTimeout || !m.deadline.IsZero() && now.After(m.deadline)
}

// identity is what stays the same when a static member restarts.
func (m *member) identity() string { return cmp.Or(m.Instance, m.ID) }

func compareMembers(a, b *member) int {
	return cmp.Or(cmp.Compare(a.identity(), b.identity()), cmp.Compare(a.ID, b.ID))
}
