package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

const maxUnanswered = 4096

// pipeline holds a connection's unanswered produces and commits, and has a goroutine that
// answers them in order.
type pipeline struct {
	window     *semaphore.Weighted // the connection's bytes
	queue      chan pending
	unanswered sync.WaitGroup
	answerer   sync.WaitGroup
}

// pending is a call that waits for the journal.
type pending interface {
	answer() error
	release()
}

func pipelined(key kmsg.Key) bool { return key == kmsg.Produce || key == kmsg.OffsetCommit }

// admit waits until the connection has room for the call's frame.
func (c *call) admit() error {
	if c.pipeline == nil {
		c.pipeline = &pipeline{
			window: semaphore.NewWeighted(c.cfg.ConnectionProduceBytes),
			queue:  make(chan pending, maxUnanswered),
		}
		c.pipeline.answerer.Go(c.answerPipelined)
	}
	n := min(int64(c.header.Size), c.cfg.ConnectionProduceBytes)
	if err := c.pipeline.window.Acquire(c.link.Reading, n); err != nil {
		return err
	}
	c.windowBytes = n
	return nil
}

func (p *pipeline) add(next pending) {
	p.unanswered.Add(1)
	p.queue <- next
}

// close waits until the broker has finished with every frame.
func (p *pipeline) close() {
	close(p.queue)
	p.answerer.Wait()
}

func (c *conn) answerPipelined() {
	for p := range c.pipeline.queue {
		if err := guarded(p.answer); err != nil && c.link.Context.Err() == nil {
			c.report(err)
			c.link.Abandon()
		}
		p.release()
		c.pipeline.unanswered.Done()
	}
}
