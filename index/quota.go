package index

import (
	"cmp"
	"slices"

	"varve/storage/codec"
)

const (
	// MaxQuotas bounds the entities that have a quota, in a whole cluster.
	MaxQuotas = 100_000
	// MaxQuotaNameBytes bounds the user and the client id of one.
	MaxQuotaNameBytes = 1024
	// MaxRate is the highest quota, in bytes a second.
	MaxRate = 1<<63 - 1
)

// Flow is what a quota limits.
type Flow uint8

// The flows.
const (
	Producing Flow = iota
	Fetching
	flows
)

// Rates holds bytes a second for each flow. Zero is no quota.
type Rates [flows]int64

// Code implements codec.Value.
func (r *Rates) Code(c *codec.Codec) {
	for i := range r {
		codec.Int(c, &r[i])
	}
}

// Reach is how a quota's entity picks users, or client ids. The values are stored.
type Reach uint8

// The reaches.
const (
	Together Reach = iota // all of them, which share the quota
	Each                  // all of them, each with a quota of its own: Kafka's default entity
	Named
)

// Selector is half of an entity.
type Selector struct {
	Reach Reach
	Name  string // empty unless it is Named
}

func (s *Selector) code(c *codec.Codec) {
	codec.Uint(c, &s.Reach)
	codec.String(c, &s.Name)
}

func (s Selector) sound() bool {
	return s.Reach <= Named && (s.Reach == Named) == (s.Name != "") && len(s.Name) <= MaxQuotaNameBytes
}

func (s Selector) compare(t Selector) int {
	return cmp.Or(cmp.Compare(t.Reach, s.Reach), cmp.Compare(s.Name, t.Name))
}

// Entity says whose quota something is. It picks users, client ids or both.
type Entity struct{ User, Client Selector }

// Code implements codec.Value.
func (e *Entity) Code(c *codec.Codec) {
	e.User.code(c)
	e.Client.code(c)
}

// Sound reports whether there can be such an entity.
func (e Entity) Sound() bool { return e != Entity{} && e.User.sound() && e.Client.sound() }

// Quota is an entity's rates.
type Quota struct {
	Entity
	Rates Rates
}

// NoRate removes a quota in an AlterQuota.
const NoRate = -1

// AlterQuota changes an entity's rates. Zero leaves one as it is.
type AlterQuota Quota

// Code implements codec.Value.
func (q *AlterQuota) Code(c *codec.Codec) {
	q.Entity.Code(c)
	q.Rates.Code(c)
}

func (*AlterQuota) tag() tag { return alterQuotaTag }

func (q *AlterQuota) apply(a *applier) *Outcome {
	if !q.Sound() || slices.Min(q.Rates[:]) < NoRate {
		return &Outcome{ErrMalformed}
	}
	old := a.quotas.get(q.Entity)
	next := *cmp.Or(old, new(Rates))
	for flow, rate := range q.Rates {
		next[flow] = max(cmp.Or(rate, next[flow]), 0)
	}
	switch {
	case next == Rates{}:
		a.quotas.put(q.Entity, nil)
	case old == nil && len(a.quotas.rows) >= MaxQuotas:
		return &Outcome{ErrTooManyQuotas}
	default:
		a.quotas.put(q.Entity, &next)
	}
	return &Outcome{}
}

// QuotaFor gives the rate that binds a client, or zero, and the entity that has it.
// The order is Kafka's: the closest match of the user, and then of the client id.
func (ix *Index) QuotaFor(flow Flow, user, clientID string) (Entity, int64) {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	if rows := ix.state.quotas.rows; len(rows) > 0 {
		for _, u := range [...]Selector{{Named, user}, {Reach: Each}, {}} {
			for _, c := range [...]Selector{{Named, clientID}, {Reach: Each}, {}} {
				if rates := rows[Entity{u, c}]; rates != nil && rates[flow] > 0 {
					return Entity{u, c}, rates[flow]
				}
			}
		}
	}
	return Entity{}, 0
}

// Quotas lists every quota, in order of precedence.
func (ix *Index) Quotas() []Quota {
	ix.mu.RLock()
	all := make([]Quota, 0, len(ix.state.quotas.rows))
	for entity, rates := range ix.state.quotas.rows {
		all = append(all, Quota{entity, *rates})
	}
	ix.mu.RUnlock()
	slices.SortFunc(all, func(a, b Quota) int { return cmp.Or(a.User.compare(b.User), a.Client.compare(b.Client)) })
	return all
}
