package broker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"varve/index"
	"varve/protocol/sleep"
)

// ErrOverQuota means that a request did nothing, because it would have waited too long.
var ErrOverQuota = errors.New("over quota")

const (
	// QuotaPatience is the longest that a request which can be refused waits for its quota.
	QuotaPatience = 20 * time.Second
	// fetchPatience is the same for a fetch, which is then answered with no records.
	fetchPatience = 5 * time.Second
	// quotaRecheck is how soon a waiting request notices a change of quota.
	quotaRecheck = time.Second
)

// QuotaKeys are Kafka's names for the flows.
var QuotaKeys = [...]string{index.Producing: "producer_byte_rate", index.Fetching: "consumer_byte_rate"}

func newOverQuota(metrics prometheus.Registerer) *prometheus.CounterVec {
	return promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "varve_quota_exceeded_total", Help: "Requests that left their client over a quota.",
	}, []string{"quota"})
}

// standing is a client's place under the quotas.
type standing struct {
	id atomic.Pointer[string] // nil for none
	// cleared means that the next produce has had its wait.
	cleared bool
	booked  atomic.Pointer[booking] // for the next produce, or nil
}

// booking is bytes that were charged ahead of their request, to hold its turn.
type booking struct {
	meter *meter
	bytes int
}

// SetClientID says what the client calls itself in the request at hand.
func (c *Client) SetClientID(id []byte) {
	if c.clientID() != string(id) {
		c.standing.id.Store(new(string(id)))
	}
}

func (c *Client) clientID() string {
	if id := c.standing.id.Load(); id != nil {
		return *id
	}
	return ""
}

// charge is the one place that decides which quota binds a client, and with whom it shares it.
func (c *Client) charge(flow index.Flow, bytes int) reading {
	user, id := c.Identity().User, c.clientID()
	entity, rate := c.index.QuotaFor(flow, user, id)
	if rate == 0 || user == "" || c.cfg.Auth.Private {
		return reading{}
	}
	a := account{flow: flow, entity: entity}
	if entity.User.Reach != index.Together {
		a.user = user
	}
	if entity.Client.Reach != index.Together {
		a.clientID = id
	}
	return c.meters.charge(a, rate, bytes)
}

// settle charges the bytes that a request moved, less those that it had booked.
func (c *Client) settle(flow index.Flow, bytes int, booked *booking) {
	owed := bytes
	if booked != nil {
		if owed -= booked.bytes; owed < 0 {
			c.meters.refund(booked.meter, -owed)
		}
	}
	if r := c.charge(flow, max(owed, 0)); bytes > 0 && r.debt() > 0 {
		c.overQuota.WithLabelValues(QuotaKeys[flow]).Inc()
	}
}

// cancelBooking is for a produce that will not come.
func (c *Client) cancelBooking() {
	if booked := c.standing.booked.Swap(nil); booked != nil {
		c.meters.refund(booked.meter, booked.bytes)
	}
}

// Throttle is how long the client should pause to be within its quota.
func (c *Client) Throttle(flow index.Flow) time.Duration { return c.charge(flow, 0).debt() }

// await waits until the bytes charged so far are allowed. Later ones do not count,
// so clients that share a quota cannot starve each other. It books those that the
// request expects to move: else all who wait would go at once, a request ahead each.
// A patience of zero has no end. It gives the client's rate, which is zero without a quota.
func (c *Client) await(ctx context.Context, flow index.Flow, expected int, patience time.Duration) (rate float64, err error) {
	first := c.charge(flow, expected)
	if first.meter == nil {
		return 0, nil
	}
	if expected > 0 {
		c.standing.booked.Store(&booking{first.meter, expected})
	}
	start := time.Now()
	for r := first; r.meter == first.meter; r = c.charge(flow, 0) {
		left := r.state.until(first.state.charged - float64(expected))
		if left == 0 {
			break
		}
		if patience > 0 && time.Since(start) >= patience {
			return 0, fmt.Errorf("%w: %s is %.0f, which allows more in %v", ErrOverQuota, QuotaKeys[flow], r.state.rate, left.Round(time.Second))
		}
		if !sleep.For(ctx, min(left, quotaRecheck)) {
			return 0, fmt.Errorf("%w: %w", ErrOverQuota, ctx.Err())
		}
	}
	return first.state.rate, nil
}

// AwaitProduce holds a client that is over its quota, for as long as patience or,
// if that is zero, as it takes. It comes before every Produce and Publish. A listener
// calls it before it reads the request, so that the wait holds no shared memory;
// only the first call since the last produce waits. The size is the request's, or zero
// if that is not known.
func (c *Client) AwaitProduce(ctx context.Context, size int, patience time.Duration) (err error) {
	if c.standing.cleared {
		return nil
	}
	if _, err = c.await(ctx, index.Producing, size, patience); err != nil {
		c.cancelBooking()
	}
	c.standing.cleared = err == nil
	return err
}

func (c *Client) chargeProduce(records []Records) {
	bytes := 0
	for _, r := range records {
		bytes += len(r.Batch)
	}
	c.settle(index.Producing, bytes, c.standing.booked.Swap(nil))
	c.standing.cleared = false
}

// awaitFetch holds a client that is over its quota, and then cuts the size of its
// answer to a second's worth, so that records flow evenly.
func (c *Client) awaitFetch(ctx context.Context, patience time.Duration, maxBytes int) (int, error) {
	rate, err := c.await(ctx, index.Fetching, 0, patience)
	if rate > 0 || err != nil {
		maxBytes = int(min(float64(maxBytes), rate))
	}
	return maxBytes, err
}

func (c *Client) chargeFetch(fetched []Fetched) {
	bytes := 0
	for i := range fetched {
		bytes += len(fetched[i].Batches)
	}
	c.settle(index.Fetching, bytes, nil)
	c.cfg.Pulse.Fetched(bytes)
}
