package listener

import (
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	maxUnanswered = 4096
	keptQueue     = 64
)

// pipeline holds a connection's unanswered requests, and has a goroutine that
// answers them in order.
type pipeline struct {
	window     *semaphore.Weighted // the connection's bytes
	queued     chan struct{}       // one for each in the queue; a channel of requests would be as large when idle
	unanswered sync.WaitGroup
	answerer   sync.WaitGroup

	mu    sync.Mutex // guards queue
	queue []Pending
}

// Pending is a request that waits for the journal, or for its turn.
type Pending interface {
	// Answer waits and writes. An error ends the connection.
	Answer() error
	Release()
}

// Admit waits until the connection has room for a request of some size. Only the
// goroutine that reads may call Admit, Defer and Settle.
func (c *Conn) Admit(h *Hold, size int) error {
	n := min(int64(size), c.group.cfg.ConnectionBytes)
	if err := c.startPipeline().window.Acquire(c.Reading, n); err != nil {
		return err
	}
	h.windowBytes = n
	return nil
}

// Release gives back all that h holds.
func (c *Conn) Release(h *Hold) {
	h.Release()
	if h.windowBytes > 0 {
		c.pipeline.window.Release(h.windowBytes)
	}
	h.windowBytes = 0
}

// Defer has a request answered after those deferred before it.
func (c *Conn) Defer(next Pending) {
	p := c.startPipeline()
	p.unanswered.Add(1)
	p.mu.Lock()
	p.queue = append(p.queue, next)
	p.mu.Unlock()
	p.queued <- struct{}{}
}

func (p *pipeline) pop() Pending {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.queue[0]
	if p.queue[0] = nil; len(p.queue) == 1 && cap(p.queue) <= keptQueue {
		p.queue = p.queue[:0]
	} else if p.queue = p.queue[1:]; len(p.queue) == 0 {
		p.queue = nil
	}
	return first
}

// Settle waits until every deferred request is answered. With an error an answer
// was lost, so none may follow it.
func (c *Conn) Settle() error {
	if c.pipeline == nil {
		return nil
	}
	c.pipeline.unanswered.Wait()
	return c.Context.Err()
}

func (c *Conn) startPipeline() *pipeline {
	if c.pipeline == nil {
		c.pipeline = &pipeline{window: semaphore.NewWeighted(c.group.cfg.ConnectionBytes), queued: make(chan struct{}, maxUnanswered)}
		c.pipeline.answerer.Go(func() {
			for range c.pipeline.queued {
				c.answer(c.pipeline.pop())
				c.pipeline.unanswered.Done()
			}
		})
	}
	return c.pipeline
}

// DeferAside has a request answered whenever it is ready, on its own goroutine.
// The caller bounds their number, and keeps writes apart.
func (c *Conn) DeferAside(p Pending) { c.startPipeline().answerer.Go(func() { c.answer(p) }) }

func (c *Conn) answer(p Pending) {
	if err := guarded(p.Answer); err != nil && c.Context.Err() == nil {
		c.Report(err)
		c.Abandon()
	}
	p.Release()
}

// close waits until the broker has finished with every request.
func (p *pipeline) close() {
	close(p.queued)
	p.answerer.Wait()
}
