package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

// start times new frontends on a large bucket: as they join a sequencer, and
// when every frontend has stopped.
func start(s *session) error {
	if err := s.serveTopic(s.bucket, promptMerge); err != nil {
		return err
	}
	if _, err := s.flood(s.records(10)); err != nil {
		return err
	}
	if err := s.broker.AwaitMerged(s.ctx); err != nil {
		return err
	}
	id, err := s.topicID()
	if err != nil {
		return err
	}
	for _, store := range []struct {
		name   string
		bucket rig.Bucket
		goal   target
	}{{"MinIO", s.bucket, atMost(200)}, {"simulated S3", s.simulatedS3(), atMost(2000)}} {
		if err := s.serve(store.bucket); err != nil {
			return err
		}
		joining, err := s.timeStarts(store.bucket, id)
		if err := errors.Join(err, s.broker.Stop()); err != nil {
			return err
		}
		s.broker = nil
		alone, err := s.timeStarts(store.bucket, id)
		if err != nil {
			return err
		}
		s.reportTimes("first fetch, joining, "+store.name, joining, store.goal)
		s.reportTimes("first fetch, alone, "+store.name, alone, store.goal)
	}
	return nil
}

// timeStarts gives the times from starting a process with an empty disk until a
// client has the topic's oldest record from it.
func (s *session) timeStarts(bucket rig.Bucket, id [16]byte) (times []time.Duration, err error) {
	for range s.rounds() {
		f, err := s.rig.NewFrontend(bucket.URL("s3"), s.flags...)
		if err != nil {
			return nil, err
		}
		client, err := f.Client(kgo.Dialer(dialOnceListening))
		if err != nil {
			return nil, err
		}
		began := time.Now()
		if err = f.Launch(); err == nil {
			err = s.fetchAt(client, id, 0)
		}
		times = append(times, time.Since(began))
		client.Close()
		if err != nil {
			return nil, err
		}
		if err := f.Stop(); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// dialOnceListening keeps a client's back-off out of a measurement.
func dialOnceListening(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(time.Millisecond)
	}
}
