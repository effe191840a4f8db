package sim

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/protocol/sleep"
	"varve/test/faulty"
	"varve/test/history"
)

// setPeers puts every way between frontends in one condition.
func (c *cluster) setPeers(state condition) {
	c.note("peers are " + state.String())
	for _, f := range c.frontends {
		f.setAround(state)
	}
}

func (c *cluster) term() (highest int) {
	for _, f := range c.frontends {
		highest = max(highest, f.process().metric("varve_journal_term"))
	}
	return highest
}

// writes counts the attempts to change a store.
func (c *cluster) writes() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, link := range c.links {
		n += link.Calls(faulty.Put, faulty.Create, faulty.Delete)
	}
	return n
}

func TestAFrontendStartedByMistakeLosesNothing(t *testing.T) {
	var taken tally
	for seed := range uint64(40/slowdown + 1) {
		s := drawSettings(newDice(seed))
		s.Frontends = 2
		taken.addRun(simulate(t, seed, s, func(c *cluster) {
			c.setPeers(pick(c.dice, refusing, blackHole))
			c.startAll()
			w := newWorkload(c)
			kept := w.mustCreate(broker.TopicSpec{Name: "kept", Partitions: 1})
			for _, f := range c.frontends {
				// Pauses long enough for the journal to stand still let each take over.
				p := w.newProducer(history.Idempotent)
				w.act(only(f), func(ctx context.Context, client *broker.Client) error {
					sleep.For(ctx, p.dice.between(0, 20*time.Second))
					return p.run(ctx, client)
				})
				w.act(only(f), w.newConsumer().run)
				w.act(only(f), w.inspector(c.dice.fork()))
			}
			time.Sleep(time.Minute)
			w.stop()
			// With the other at rest, each one's clients are served.
			for _, f := range c.frontends {
				time.Sleep(time.Minute)
				w.newProducer(history.Idempotent).mustSend(f, kept.partitions[0], 1, 100)
			}
			c.setPeers(open)
			w.verify()
		}))
	}
	if taken.count("no longer the sequencer") == 0 {
		t.Error("neither frontend ever deposed the other")
	}
}

func TestTermsDoNotFlapWhilePeersAreCut(t *testing.T) {
	for _, state := range []condition{refusing, blackHole} {
		for _, frontends := range []int{2, 3} {
			for load, span := range map[string]time.Duration{"busy": 6 * time.Minute, "idle": time.Hour} {
				t.Run(fmt.Sprintf("%d frontends, %s, %s", frontends, state, load), func(t *testing.T) {
					t.Parallel()
					s := calm(frontends)
					s.Node.MergeInterval = 10 * time.Second
					simulate(t, 1, s, func(c *cluster) { cutPeersFor(c, state, load == "busy", span) })
				})
			}
		}
	}
}

func cutPeersFor(c *cluster, state condition, busy bool, span time.Duration) {
	c.startAll()
	w := newWorkload(c)
	w.mustCreate(broker.TopicSpec{Name: "kept", Partitions: 1})
	for i := 0; i < len(c.frontends) && busy; i++ {
		p := w.newProducer(history.Idempotent)
		p.rest, p.largest = time.Second, 20
		w.act(w.anyFrontend, p.run)
	}
	time.Sleep(5 * time.Second)
	before := c.term()
	c.setPeers(state)
	time.Sleep(span / 2)
	halfway, acked := c.term(), w.history.Stats().Acked
	time.Sleep(span / 2)
	// Each frontend may try the others once or twice before it is clear how things stand.
	if after := c.term(); halfway > before+2*len(c.frontends) || after > halfway {
		c.t.Errorf("the term went from %d to %d, and then on to %d", before, halfway, after)
	}
	if busy && w.history.Stats().Acked == acked {
		c.t.Error("nothing was acknowledged while the peers were cut")
	}
	c.setPeers(open)
	w.verify()
}

func TestAnIdleClusterWritesNothing(t *testing.T) {
	for _, frontends := range []int{1, 3} {
		s := calm(frontends)
		s.Node.MergeInterval, s.Node.DeleteGrace = 5*time.Second, time.Second
		simulate(t, 1, s, func(c *cluster) {
			c.startAll()
			w := newWorkload(c)
			kept := w.mustCreate(broker.TopicSpec{Name: "kept", Partitions: 3})
			w.mustCreate(broker.TopicSpec{Name: "expiring", Partitions: 1, Settings: map[string]string{"retention.ms": "1000"}})
			p := w.newProducer(history.Idempotent)
			for i := range 60 {
				p.mustSend(pick(c.dice, c.frontends...), pick(c.dice, w.partitions()...), 1, i*50)
			}
			time.Sleep(7 * time.Minute) // long enough to reclaim all dead space

			// Readers are no reason to write.
			reader := w.newConsumer()
			w.act(w.anyFrontend, func(ctx context.Context, client *broker.Client) error {
				sleep.For(ctx, 5*time.Second)
				_, _, _, err := w.bounds(ctx, client, kept.partitions[0])
				return errors.Join(err, reader.readAll(ctx, client))
			})
			before := c.writes()
			time.Sleep(20 * time.Minute)
			if n := c.writes() - before; n != 0 {
				c.t.Errorf("%d idle frontends made %d writes", frontends, n)
			}
			w.verify()
		})
	}
}
