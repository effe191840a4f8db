package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"varve/test/bench/results"
	"varve/test/rig"
	"varve/test/slowstore"
)

// session is one scenario's own MinIO, bucket and broker, deleted when it ends.
type session struct {
	*bench
	scenario
	ctx context.Context

	rig    *rig.Rig
	minio  *rig.MinIO
	bucket rig.Bucket
	proxy  *slowstore.Proxy
	broker *rig.Frontend

	sent     map[string]*tally // by topic
	profiler errgroup.Group
	rows     []results.Row // of a comparison
}

func (b *bench) play(ctx context.Context, sc scenario) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute+b.scaled(7*time.Minute))
	defer cancel()
	s := &session{bench: b, scenario: sc, ctx: ctx, sent: make(map[string]*tally)}
	if s.rig, err = rig.New(b.binary); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w%s", err, s.rig.Logs())
			if b.kafka != nil { // it may hold what the case left
				err = errors.Join(fmt.Errorf("%w%s", err, b.kafka.rig.Logs()), b.closeKafka())
			}
		}
		if s.proxy != nil {
			s.proxy.Close()
		}
		err = errors.Join(err, s.rig.Close())
	}()
	if !sc.compares() {
		if err := s.startStore(); err != nil {
			return err
		}
	}
	if err := errors.Join(sc.run(s), s.profiler.Wait()); err != nil {
		return err
	}
	return s.keep()
}

// startStore starts MinIO, and the proxy that makes it as slow as S3.
func (s *session) startStore() (err error) {
	if s.minio, err = s.rig.StartMinIO(); err != nil {
		return err
	}
	if s.bucket, err = s.minio.MakeBucket(s.ctx); err != nil {
		return err
	}
	s.proxy, err = slowstore.Start(s.minio.Addr, slowstore.S3, s.seed)
	return err
}

// simulatedS3 is the session's bucket, behind S3's delays.
func (s *session) simulatedS3() rig.Bucket { return s.bucket.Via(s.proxy.Addr()) }

// serve starts a broker with an empty disk, in place of any earlier one.
func (s *session) serve(bucket rig.Bucket, flags ...string) error {
	return s.serveURL(bucket.URL("s3"), flags...)
}

func (s *session) serveURL(bucket string, flags ...string) (err error) {
	if s.broker != nil {
		if err := errors.Join(s.profiler.Wait(), s.broker.Stop(), s.broker.Wipe()); err != nil {
			return err
		}
	}
	if s.profileDir != "" {
		flags = append(flags, "--pprof")
	}
	if s.broker, err = s.rig.NewFrontend(bucket, slices.Concat(flags, s.flags)...); err != nil {
		return err
	}
	return s.broker.Start()
}

// startKafka starts the reference with the JVM flags of Kafka's own start script.
func (s *session) startKafka(settings ...string) (*rig.Reference, error) {
	return s.rig.StartReference(settings, []string{kafkaJVM})
}

// serveTopic is serve, and then makes the scenario's topic.
func (s *session) serveTopic(bucket rig.Bucket, flags ...string) error {
	if err := s.serve(bucket, flags...); err != nil {
		return err
	}
	return s.createTopic(mainTopic)
}

func (s *session) createTopic(topic string) error {
	s.sent[topic] = new(tally)
	return s.broker.CreateTopic(s.ctx, topic, s.partitions)
}

// profile starts a CPU profile of the broker, if one was asked for.
func (s *session) profile() {
	if s.profileDir == "" {
		return
	}
	broker := s.broker
	s.profiler.Go(func() error {
		profile, err := broker.Get(fmt.Sprintf("/debug/pprof/profile?seconds=%d", max(1, s.profileTime/time.Second)))
		if err == nil {
			err = os.MkdirAll(s.profileDir, 0o755)
		}
		if err != nil {
			return fmt.Errorf("profile the broker: %w", err)
		}
		return os.WriteFile(filepath.Join(s.profileDir, strings.ReplaceAll(s.name, "/", "-")+".pprof"), profile, 0o644)
	})
}

func (s *session) reportPeakMemory(t target) error {
	usage, err := s.broker.Usage()
	if err == nil {
		s.report("peak resident memory", float64(usage.PeakRSSBytes)/mib, "MiB", t)
	}
	return err
}

func (s *session) topicID() ([16]byte, error) {
	client, err := s.broker.Client()
	if err != nil {
		return [16]byte{}, err
	}
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(s.ctx, mainTopic)
	return topics[mainTopic].ID, err
}
