package main

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"varve/test/rig"
)

const (
	// rounds is how often a single event is timed.
	rounds = 5
	// crowd is enough clients for the balancer to put some on every frontend.
	crowd = 8
)

// cluster is a session whose broker is three frontends behind HAProxy.
type cluster struct {
	*session
	*rig.Cluster
	rig.Leadership
}

func (s *session) startCluster(cfg rig.ClusterConfig) (*cluster, error) {
	cfg.Direct, cfg.Flags = true, slices.Concat(cfg.Flags, s.flags)
	started, err := s.rig.StartCluster(s.ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &cluster{session: s, Cluster: started}
	if err := c.settle(); err != nil {
		return nil, err
	}
	return c, s.createTopic(mainTopic)
}

// settle also makes a follower the session's broker.
func (c *cluster) settle() (err error) {
	if c.Leadership, err = c.Settle(); err == nil {
		c.broker = c.Others(c.Sequencer)[0].Frontend
	}
	return err
}

// pauses runs an event under a trickle from a client of each endpoint, and gives
// the longest that each client waited for an acknowledgement.
func (c *cluster) pauses(endpoints []rig.Endpoint, event func() error) ([]time.Duration, error) {
	longest := make([]time.Duration, len(endpoints))
	connected, over := make(chan struct{}, len(endpoints)), make(chan struct{})
	clients, failed := errgroup.WithContext(c.ctx)
	for i, e := range endpoints {
		via := &session{bench: c.bench, scenario: c.scenario, ctx: c.ctx, sent: c.sent, broker: &rig.Frontend{Endpoint: e}}
		clients.Go(func() error {
			times, err := via.pace(mainTopic, trickle/len(endpoints), func() error {
				connected <- struct{}{}
				<-over
				return nil
			})
			if err == nil {
				longest[i] = slices.Max(times)
			}
			return err
		})
	}
	for range endpoints {
		select {
		case <-connected:
		case <-failed.Done():
		}
	}
	breathe := c.wait(500 * time.Millisecond)
	err := errors.Join(breathe(), event(), breathe())
	close(over)
	return longest, errors.Join(err, clients.Wait())
}

func (c *cluster) crowd() []rig.Endpoint { return slices.Repeat([]rig.Endpoint{c.Endpoint}, crowd) }

func (s *session) rounds() int { return max(1, int(rounds*min(s.scale, 1))) }

func failoverOnMinIO(s *session) error { return s.failover(s.bucket) }
func failoverOnS3(s *session) error    { return s.failover(s.simulatedS3()) }

func (s *session) failover(bucket rig.Bucket) error {
	c, err := s.startCluster(rig.ClusterConfig{Bucket: bucket})
	if err != nil {
		return err
	}
	var direct, balanced []time.Duration
	for range s.rounds() {
		victim := c.Sequencer
		pauses, err := c.pauses(append(c.crowd(), c.broker.Endpoint), victim.Wipe)
		if err != nil {
			return err
		}
		direct, balanced = append(direct, pauses[crowd]), append(balanced, slices.Max(pauses[:crowd]))
		if err := errors.Join(victim.Launch(), c.settle()); err != nil {
			return err
		}
	}
	s.reportTimes("kill -9, on a survivor", direct, atMost(2000))
	s.reportTimes("kill -9, through the balancer", balanced, atMost(2000))
	return s.readBack(mainTopic)
}

// rollingRestart times two kinds of client. By default franz-go waits 200 to
// 300 ms whenever a connection closes, which hides the cluster's own share.
func rollingRestart(s *session) error {
	c, err := s.startCluster(rig.ClusterConfig{Bucket: s.bucket, Flags: []string{"--drain-delay", "2s"}})
	if err != nil {
		return err
	}
	eager := c.Endpoint
	eager.Options = []kgo.Opt{kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond })}
	clients := append(c.crowd(), slices.Repeat([]rig.Endpoint{eager}, crowd)...)
	var byDefault, eagerly []time.Duration
	for range s.rounds() {
		pauses, err := c.pauses(clients, func() error { return c.Roll(c.Sequencer) })
		if err := errors.Join(err, c.settle()); err != nil {
			return err
		}
		byDefault, eagerly = append(byDefault, slices.Max(pauses[:crowd])), append(eagerly, slices.Max(pauses[crowd:]))
	}
	s.reportTimes("longest pause, default clients", byDefault, atMost(300))
	s.reportTimes("longest pause, 10 ms back-off", eagerly, atMost(300))
	return s.readBack(mainTopic)
}

// reportTimes holds the worst round to the target.
func (s *session) reportTimes(measure string, times []time.Duration, t target) {
	s.report(measure+", p50", percentile(times, 50), "ms", noTarget)
	s.report("  worst", milliseconds(slices.Max(times)), "ms", t)
}

func latencyWithEtcd(s *session) error {
	return s.clusterLatency(rig.ClusterConfig{Etcd: true}, atMost(10), atMost(25))
}

func latencyWithBucket(s *session) error {
	return s.clusterLatency(rig.ClusterConfig{}, atMost(175), atMost(330))
}

// clusterLatency measures through a follower, which is the longer way.
func (s *session) clusterLatency(cfg rig.ClusterConfig, p50, p99 target) error {
	cfg.Bucket = s.simulatedS3()
	if _, err := s.startCluster(cfg); err != nil {
		return err
	}
	// It outlasts a merge interval, so merging and collection are included.
	times, err := s.pace(mainTopic, trickle, s.wait(s.scaled(70*time.Second)))
	if err != nil {
		return err
	}
	s.report("1,000 records/s through a follower, p50", percentile(times, 50), "ms", p50)
	s.report("  p99", percentile(times, 99), "ms", p99)
	return s.readBack(mainTopic)
}
