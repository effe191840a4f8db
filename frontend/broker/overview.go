package broker

import (
	"context"

	"varve/frontend/pulse"
	"varve/index"
)

// Overview is the state of the whole cluster.
type Overview struct {
	Frontends pulse.Reports
	Whole     bool // false if Frontends has only this one, although there may be others
	ReadOnly  bool
	Usage     index.Usage
}

// Overview is for a client that may describe the cluster.
func (c *Client) Overview(ctx context.Context) (*Overview, error) {
	if err := c.CatchUp(ctx, index.OpDescribe, Cluster); err != nil {
		return nil, err
	}
	if err := c.Authorize(index.OpDescribe, Cluster); err != nil {
		return nil, err
	}
	o := &Overview{ReadOnly: c.journal.ReadOnly(), Usage: c.index.Usage()}
	o.Frontends, o.Whole = c.cfg.Pulse.Gather(ctx)
	return o, nil
}

// Connections counts the clients of all listeners, other than short visits.
func (b *Broker) Connections() int64 {
	b.roster.mu.Lock()
	defer b.roster.mu.Unlock()
	return int64(b.roster.count)
}

// LocalBounds gives what each of a topic's partitions holds. It takes no barrier.
func (c *Client) LocalBounds(t *index.Topic) (bounds []index.Bounds, err error) {
	if err := c.Authorize(index.OpDescribe, OfTopic(t.Name)); err != nil {
		return nil, err
	}
	bounds = make([]index.Bounds, t.Partitions)
	for number := range t.Partitions {
		if bounds[number], err = c.index.Bounds(t.Partition(number)); err != nil {
			return nil, err
		}
	}
	return bounds, nil
}

// Insider is Connect for work of the process's own, which holds the bucket's
// credentials and so is a super user. No listener may hand it out.
func (b *Broker) Insider(ctx context.Context, name string) (*Client, error) {
	c, err := b.Connect(ctx)
	if err == nil {
		c.session.grant.Store(&grant{user: name, admin: true})
	}
	return c, err
}
