package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"varve/test/slowstore"
)

// clusterSize is the number of servers in deploy/haproxy.cfg.
const clusterSize = 3

// ClusterConfig describes a cluster. The zero value is a good one.
type ClusterConfig struct {
	Bucket    Bucket   // by default a new one, on a MinIO of its own
	Etcd      bool     // keep the journal in etcd
	Addresses int      // how many the balancer has and the frontends advertise; one by default
	Flags     []string // more flags for every frontend
	// Direct leaves out the proxies and relays. Nothing can be cut, and nothing
	// adds to a measurement.
	Direct bool
}

// Cluster is three frontends behind HAProxy. As an [Endpoint] it is the balancer.
type Cluster struct {
	Endpoint
	Balancer *Balancer
	Members  []*Member
	Bucket   Bucket
	Etcd     *Etcd // nil if the journal is in the bucket

	rig *Rig

	mu   sync.Mutex  // guards cuts
	cuts map[cut]int // how often each is in force
}

// Member is a frontend of a cluster. Its own clients bypass the balancer.
type Member struct {
	*Frontend
	// Store is this member's way to the bucket. Its Down and BlackHole switches
	// break the way to etcd as well.
	Store  *slowstore.Proxy
	number int
}

// String is the member's name in deploy/haproxy.cfg.
func (m *Member) String() string { return fmt.Sprintf("frontend-%d", m.number) }

// routes are the addresses of a member's stores, and its own for peers.
type routes struct{ bucket, etcd, peer string }

// StartCluster starts everything, and returns once the cluster has settled.
func (r *Rig) StartCluster(ctx context.Context, cfg ClusterConfig) (c *Cluster, err error) {
	c = &Cluster{rig: r, Bucket: cfg.Bucket, cuts: make(map[cut]int)}
	if err := c.startStores(ctx, cfg); err != nil {
		return nil, err
	}
	if c.Balancer, err = r.newBalancer(max(1, cfg.Addresses)); err != nil {
		return nil, err
	}
	c.KafkaAddr = c.Balancer.Addrs[0]
	for range clusterSize {
		if err := c.addMember(cfg); err != nil {
			return nil, err
		}
	}
	for _, m := range c.Members {
		if err := m.Launch(); err != nil {
			return nil, err
		}
	}
	if err := c.Balancer.start(r, c.Members); err != nil {
		return nil, err
	}
	_, err = c.Settle()
	return c, err
}

func (c *Cluster) startStores(ctx context.Context, cfg ClusterConfig) error {
	var stores errgroup.Group
	if cfg.Etcd {
		stores.Go(func() (err error) {
			c.Etcd, err = c.rig.StartEtcd()
			return err
		})
	}
	if c.Bucket == (Bucket{}) {
		stores.Go(func() error {
			minio, err := c.rig.StartMinIO()
			if err == nil {
				c.Bucket, err = minio.MakeBucket(ctx)
			}
			return err
		})
	}
	return stores.Wait()
}

func (c *Cluster) addMember(cfg ClusterConfig) error {
	m := &Member{number: len(c.Members) + 1}
	peerListen, err := c.rig.Addr()
	if err != nil {
		return err
	}
	via := routes{bucket: c.Bucket.Addr, peer: peerListen}
	if c.Etcd != nil {
		via.etcd = c.Etcd.Addr
	}
	if !cfg.Direct {
		if via, err = c.interpose(m, via); err != nil {
			return err
		}
	}
	flags := []string{
		"--advertise", strings.Join(c.Balancer.Addrs, ","), "--proxy-protocol",
		"--peer-listen", peerListen, "--peer-advertise", via.peer,
	}
	if c.Etcd != nil {
		flags = append(flags, "--journal", JournalURL(via.etcd))
	}
	if m.Frontend, err = c.rig.NewFrontend(c.Bucket.Via(via.bucket).URL("s3"), append(flags, cfg.Flags...)...); err != nil {
		return err
	}
	m.behindBalancer = true
	c.Members = append(c.Members, m)
	return nil
}

// JournalURL is the value of --journal for a cluster's etcd, at that address.
func JournalURL(etcdAddr string) string { return "etcd://" + etcdAddr + "/varve" }

// Others gives the members but one.
func (c *Cluster) Others(m *Member) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(other *Member) bool { return other == m })
}

// Leadership is what the members of a settled cluster agree on.
type Leadership struct {
	Sequencer *Member
	Term      int
}

// Settle waits until every member is ready and used by the balancer, and all
// are in one term with one sequencer. Every member must be running.
func (c *Cluster) Settle() (l Leadership, err error) {
	for _, m := range c.Members {
		if err := m.AwaitReady(); err != nil {
			return l, err
		}
	}
	err = c.Balancer.await(func() error {
		for _, m := range c.Members {
			if used, err := c.Balancer.Uses(m); !used {
				return errors.Join(fmt.Errorf("the balancer does not use %s", m), err)
			}
		}
		l, err = c.leadership()
		return err
	})
	return l, err
}

func (c *Cluster) leadership() (l Leadership, err error) {
	for i, m := range c.Members {
		term, termErr := m.Metric("varve_journal_term")
		leads, leadsErr := m.Metric("varve_journal_sequencer")
		switch {
		case termErr != nil || leadsErr != nil:
			return l, errors.Join(termErr, leadsErr)
		case i > 0 && int(term) != l.Term:
			return l, fmt.Errorf("%s is in term %v, and others in term %d", m, term, l.Term)
		case leads == 1 && l.Sequencer != nil:
			return l, fmt.Errorf("both %s and %s lead", m, l.Sequencer)
		case leads == 1:
			l.Sequencer = m
		}
		l.Term = int(term)
	}
	if l.Sequencer == nil {
		return l, errors.New("no member leads")
	}
	return l, nil
}

// Roll restarts each member in turn with SIGTERM, as a deployment does. It
// starts with the given one.
func (c *Cluster) Roll(first *Member) error {
	for _, m := range append([]*Member{first}, c.Others(first)...) {
		if err := m.Stop(); err != nil {
			return fmt.Errorf("stop %s: %w", m, err)
		}
		if err := m.Launch(); err != nil {
			return err
		}
		if _, err := c.Settle(); err != nil {
			return err
		}
	}
	return nil
}
