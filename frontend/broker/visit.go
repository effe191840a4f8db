package broker

import (
	"context"

	"varve/index"
)

// Visit is Connect for one short request. It takes no seat, since there is no
// connection to shed, so Shed, Pin and Fetch are not for it. Visitors share their
// cursors: one that goes on where another stopped finds its read-ahead.
// The client must be closed.
func (b *Broker) Visit(ctx context.Context) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	serving, err := b.journal.Serving(ctx)
	if err != nil {
		return nil, err
	}
	return b.newClient(serving, nil), nil
}

func (c *Client) visiting() bool { return c.seat == nil }

// takeCursor gives a cursor, where to put it back, and whether the caller is new
// here and so may have seen later offsets through another frontend. A visitor
// who will wait needs no barrier: what is missing wakes it.
func (c *Client) takeCursor(request ConsumeRequest) (taken *cursor, home *cursors, isNew bool) {
	first := request.From[0]
	if !c.visiting() {
		taken = c.cursors.take(c.Broker, func(idle *cursor) bool { return idle.remainders[first.Partition] != nil })
		return taken, &c.cursors, !c.cursors.used.Load()
	}
	taken = c.visitors.take(c.Broker, func(idle *cursor) bool {
		kept := idle.remainders[first.Partition]
		return kept != nil && kept.next == first.Offset
	})
	return taken, &c.visitors, taken.calls == 0 && request.Wait == 0
}

// LocalTopic finds a topic with no barrier, so the answer may lag for a moment.
func (c *Client) LocalTopic(name string) TopicResult {
	t, err := c.findTopic(index.OpDescribe, TopicRef{Name: name})
	return TopicResult{t, err}
}
