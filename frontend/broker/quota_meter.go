package broker

import (
	"hash/maphash"
	"sync"
	"time"

	"varve/index"
)

const (
	// maxMeters bounds the clients that are metered apart. Any more share one meter
	// for each quota, so inventing client ids never gains a fresh allowance.
	maxMeters = 100_000
	// burstSeconds is how much of its quota a client can save up.
	burstSeconds = 1
	sweepEvery   = time.Second
	// maxDebtSeconds keeps a debt within a Duration, and within Kafka's throttle time.
	maxDebtSeconds = 2_000_000
)

// A meter counts the bytes that some clients have moved, and those that their quota
// has allowed so far. A request waits only for the bytes charged before its own, so
// one of any size passes, and the next waits until the difference is made up.
type meter struct {
	charged, allowed float64
	rate             float64 // bytes a second
	updated          time.Time
}

func (m *meter) advance(now time.Time) {
	m.allowed = min(m.allowed+m.rate*now.Sub(m.updated).Seconds(), m.charged+m.rate*burstSeconds)
	m.updated = now
}

// until gives the time before so many bytes in all are allowed.
func (m *meter) until(bytes float64) time.Duration {
	return time.Duration(min(max(bytes-m.allowed, 0)/m.rate, maxDebtSeconds) * float64(time.Second))
}

// account is whose bytes a meter counts, under which quota.
type account struct {
	flow           index.Flow
	entity         index.Entity
	user, clientID string // empty where the entity takes all together
}

// meters holds a meter for each account that has moved bytes lately.
type meters struct {
	seed maphash.Seed

	mu    sync.Mutex        // guards the rest, and every meter
	all   map[uint64]*meter // by a hash, so that long names cost nothing
	swept time.Time
}

func newMeters() *meters { return &meters{seed: maphash.MakeSeed(), all: map[uint64]*meter{}} }

// reading is a meter at some moment. The zero value is that of no quota.
type reading struct {
	meter *meter
	state meter
}

func (r reading) debt() time.Duration {
	if r.meter == nil {
		return 0
	}
	return r.state.until(r.state.charged)
}

// charge adds bytes, which may be none, to an account that has the rate.
func (ms *meters) charge(a account, rate int64, bytes int) reading {
	key := maphash.Comparable(ms.seed, a)
	ms.mu.Lock()
	defer ms.mu.Unlock()
	now := time.Now()
	if now.Sub(ms.swept) >= sweepEvery {
		ms.sweep(now)
	}
	if ms.all[key] == nil && len(ms.all) >= maxMeters {
		key = maphash.Comparable(ms.seed, account{flow: a.flow, entity: a.entity})
	}
	m := ms.all[key]
	if m == nil {
		m = &meter{allowed: float64(rate) * burstSeconds, rate: float64(rate), updated: now}
		ms.all[key] = m
	}
	m.rate = float64(rate)
	m.advance(now)
	m.charged += float64(bytes)
	return reading{m, *m}
}

// refund takes back bytes that were charged and never moved. It allows more rather
// than charging less, since those who wait know their turns by what was charged.
func (ms *meters) refund(m *meter, bytes int) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m.allowed += float64(bytes)
}

// sweep drops the meters that have saved up all they can, as a new one has.
func (ms *meters) sweep(now time.Time) {
	ms.swept = now
	for key, m := range ms.all {
		if m.advance(now); m.allowed >= m.charged+m.rate*burstSeconds {
			delete(ms.all, key)
		}
	}
}
