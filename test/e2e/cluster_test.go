//go:build e2e

package e2e

import (
	"testing"
	"time"

	"varve/test/rig"
)

// lasting is how long a partition stays after the cluster has noticed it: more
// than any of the election's waits, so that flapping would show.
const lasting = 7 * time.Second

func TestClusterOutlivesKillsAndWipes(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		for _, strike := range []func(*rig.Member) func(){c.wipe, c.kill} {
			old := c.Leadership
			heal := strike(old.Sequencer)
			c.awaitService(c.Others(old.Sequencer)...)
			heal()
			c.recovers(1)
			if c.Term == old.Term {
				c.Errorf("term %d outlived its sequencer", c.Term)
			}
		}

		victim := c.follower()
		heal := c.wipe(victim)
		c.awaitService(c.Others(victim)...)
		heal()
		c.recovers(0)

		healAll(c.wipe(c.Members[0]), c.wipe(c.Members[1]), c.wipe(c.Members[2]))()
		c.recovers(len(c.Members))
	})
}

func TestClusterTakesBackASequencerThatSleptPastACollection(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		sleeper, awake := c.Sequencer, c.Others(c.Sequencer)
		heal := c.freeze(sleeper)
		c.awaitService(awake...)
		c.awaitCollection(awake[0]) // which is in a later term, and so past the sleeper's next slot
		heal()
		c.recovers(1)
	})
}

func TestClusterKeepsOneSequencerWhilePeersAreCut(t *testing.T) {
	cuts := map[string]func(*busyCluster, *rig.Member) func(){
		"both ways": (*busyCluster).isolate, "calls one way": (*busyCluster).firewall, "bytes one way": (*busyCluster).mute,
	}
	t.Parallel()
	for name, cut := range cuts {
		t.Run(name, func(t *testing.T) {
			onJournals(t, func(c *busyCluster) {
				heal := cut(c, c.Sequencer)
				// The store is all that the two sides share. Whichever writes, the other gives way.
				c.await("a frontend to give way", func() bool {
					for _, m := range c.Members {
						if c.isUnready(m, "cannot be reached") {
							c.awaitLog(m, "--peer-advertise")
							return true
						}
					}
					return false
				})
				time.Sleep(lasting)
				c.awaitService()
				heal()
				c.recovers(1)
			})
		})
	}
}

func TestClusterServesOnWhileOnePairIsCut(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		victim := c.follower()
		heal := c.Block(victim, c.Sequencer)
		c.awaitUnready(victim, "cannot be reached")
		time.Sleep(lasting)
		c.awaitService(c.Others(victim)...)
		heal()
		c.recovers(0)
	})
}

func TestClusterReplacesASequencerThatIsCutFromTheStore(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		victim := c.Sequencer
		heal := c.cutFromStore(victim)
		c.awaitUnready(victim, "store")
		c.awaitService(c.Others(victim)...)
		heal()
		c.recovers(1)
	})
}

func TestClusterServesOnWhileAFollowerIsCutFromTheStore(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		victim := c.follower()
		heal := c.cutFromStore(victim)
		c.awaitUnready(victim, "store")
		c.awaitService(c.Others(victim)...)
		// It may have been given a merge, which must not hold up collection.
		c.awaitCollection(c.Sequencer)
		heal()
		c.recovers(0)
	})
}

func TestClusterWaitsOutThirtySecondsWithoutTheStore(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		heal := c.takeStoreDown(nil)
		over := time.After(30 * time.Second)
		before := c.history.Stats().Sent
		for _, m := range c.Members {
			c.awaitUnready(m, "store")
		}
		<-over
		if acked := c.history.Stats().Acked; acked > before {
			c.Errorf("%d values were acknowledged, but only %d were sent before the outage", acked, before)
		}
		heal()
		c.recovers(2)
	})
}

func TestClusterLetsAWrongClockFollowButNeverLead(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		skewed := c.follower()
		setClock := c.skewClock(skewed)
		c.recovers(0)

		others := c.Others(skewed)
		restart := healAll(c.kill(others[0]), c.kill(others[1]))
		c.awaitUnready(skewed, "clock")
		if c.metric(skewed, "varve_journal_sequencer") != 0 {
			c.Error("a frontend with a wrong clock claimed the journal")
		}
		setClock()
		c.awaitService(skewed)
		restart()
		c.recovers(1)
	})
}

func TestClusterRefusesAWrongJournal(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		victim := c.follower()
		heal := c.misdirect(victim)
		if c.Etcd != nil {
			c.expectRefusal(c.prepare(victim.Bucket), "pass --journal")
		}
		c.awaitService(c.Others(victim)...)
		heal()
		c.recovers(0)
	})
}

func TestClusterRebuildsACorruptedIndex(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		victim := c.follower()
		c.corruptIndex(victim)()
		c.awaitLog(victim, "index is damaged")
		c.recovers(0)

		victim = c.Sequencer
		c.scribbleOnIndex(victim)
		c.awaitLog(victim, "rebuilding the index")
		c.recovers(1)
		c.must(victim.Consume(c.ctx, workloadTopic, c.records(victim.Frontend, workloadTopic), c.reader()))
	})
}

// The workload fails the test if a producer sees any error.
func TestClusterRollsWithoutAnErrorForAnIdempotentProducer(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		c.must(c.Roll(c.Sequencer))
		c.recovers(2)
	})
}
