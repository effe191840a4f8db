package listener

import (
	"sync"

	"golang.org/x/sync/semaphore"
)

const maxUnanswered = 4096

// pipeline holds a connection's unanswered requests, and has a goroutine that
// answers them in order.
type pipeline struct {
	window     *semaphore.Weighted // the connection's bytes
	queue      chan Pending
	unanswered sync.WaitGroup
	answerer   sync.WaitGroup
}

// Pending is a request that waits for the journal, or for its turn.
type Pending interface {
	// Answer waits and writes. An error ends the connection.
	Answer() error
	Release()
}

// Hold is a request's share of its connection's memory and of the Budget.
type Hold struct {
	charge      charge
	windowBytes int64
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

// Reserve waits until n more bytes are charged to the Budget.
func (c *Conn) Reserve(h *Hold, n int) error {
	return c.group.cfg.Budget.grow(c.Reading, &h.charge, int64(n))
}

// Release gives back all that h holds.
func (c *Conn) Release(h *Hold) {
	c.group.cfg.Budget.release(h.charge)
	if h.windowBytes > 0 {
		c.pipeline.window.Release(h.windowBytes)
	}
	*h = Hold{}
}

// Defer has a request answered after those deferred before it.
func (c *Conn) Defer(next Pending) {
	p := c.startPipeline()
	p.unanswered.Add(1)
	p.queue <- next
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
		c.pipeline = &pipeline{window: semaphore.NewWeighted(c.group.cfg.ConnectionBytes), queue: make(chan Pending, maxUnanswered)}
		c.pipeline.answerer.Go(func() {
			for p := range c.pipeline.queue {
				c.answer(p)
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
	close(p.queue)
	p.answerer.Wait()
}
