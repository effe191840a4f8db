package kafka

import (
	"sync"

	"golang.org/x/sync/semaphore"

	"varve/frontend/broker"
)

const maxUnanswered = 4096

// pipeline holds a connection's unanswered produces, and has a goroutine that
// answers them in order.
type pipeline struct {
	window     *semaphore.Weighted // the connection's bytes
	queue      chan *pendingProduce
	unanswered sync.WaitGroup
	answerer   sync.WaitGroup
}

type pendingProduce struct {
	call
	produced *broker.Produced // nil if the whole request was refused
	refusal  error
}

// admit waits until the connection has room for the call's frame.
func (c *call) admit() error {
	if c.produces == nil {
		c.produces = &pipeline{
			window: semaphore.NewWeighted(c.cfg.ConnectionProduceBytes),
			queue:  make(chan *pendingProduce, maxUnanswered),
		}
		c.produces.answerer.Go(c.answerProduces)
	}
	n := min(int64(c.header.Size), c.cfg.ConnectionProduceBytes)
	if err := c.produces.window.Acquire(c.link.Reading, n); err != nil {
		return err
	}
	c.windowBytes = n
	return nil
}

func (p *pipeline) add(next *pendingProduce) {
	p.unanswered.Add(1)
	p.queue <- next
}

// close waits until the broker has finished with every frame.
func (p *pipeline) close() {
	close(p.queue)
	p.answerer.Wait()
}

func (c *conn) answerProduces() {
	for p := range c.produces.queue {
		if err := guarded(p.answer); err != nil && c.link.Context.Err() == nil {
			c.report(err)
			c.link.Abandon()
		}
		p.release()
		c.produces.unanswered.Done()
	}
}
