package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"varve/protocol/api"
	"varve/protocol/client"
	"varve/protocol/native"
)

const (
	recordsPerCall = 1000
	// callsInFlight gives a native producer about as many bytes as franz-go's has.
	callsInFlight = 16
)

func nativeCalls(s *session) error {
	return s.besideFranz("native calls", s.floodByCalls, s.readBackByCalls, atLeast(70))
}

// besideFranz does the same work with franz-go and with calls, each on a broker of its own.
func (s *session) besideFranz(calls string, flood func(records int) (time.Duration, error), readBack func() error, share target) error {
	records := s.records(1)
	if err := s.serveTopic(s.bucket); err != nil {
		return err
	}
	kafkaIn, err := s.flood(records)
	if err != nil {
		return err
	}
	kafkaOut, err := s.timeRead(func() error { return s.readBack(mainTopic) })
	if err != nil {
		return err
	}

	if s.bucket, err = s.minio.MakeBucket(s.ctx); err != nil {
		return err
	}
	if err := s.serveTopic(s.bucket); err != nil {
		return err
	}
	s.profile()
	nativeIn, err := flood(records)
	if err != nil {
		return err
	}
	nativeOut, err := s.timeRead(readBack)
	if err != nil {
		return err
	}
	for _, way := range []struct {
		name          string
		kafka, native time.Duration
	}{{"published", kafkaIn, nativeIn}, {"consumed", kafkaOut, nativeOut}} {
		s.report("1 GiB "+way.name+" by franz-go", megabytesPerSecond(records*recordSize, way.kafka), "MB/s", noTarget)
		s.report("1 GiB "+way.name+" by "+calls, megabytesPerSecond(records*recordSize, way.native), "MB/s", noTarget)
		s.report("  share of franz-go's rate", 100*way.kafka.Seconds()/way.native.Seconds(), "%", share)
	}
	return s.reportPeakMemory(atMost(512))
}

// timeRead gives the best of three passes, since the first may run beside a merge.
func (s *session) timeRead(read func() error) (best time.Duration, err error) {
	for pass := 0; pass < 3 && err == nil; pass++ {
		began := time.Now()
		err = read()
		if took := time.Since(began); pass == 0 || took < best {
			best = took
		}
	}
	return best, err
}

// floodByCalls is flood through the native listener.
func (s *session) floodByCalls(records int) (time.Duration, error) {
	var running errgroup.Group
	began := time.Now()
	for n := range producers {
		running.Go(func() error { return s.publish(n*records/producers, (n+1)*records/producers) })
	}
	err := running.Wait()
	return time.Since(began), err
}

// publish pipelines the payloads [first, next) over one connection.
func (s *session) publish(first, next int) error {
	c := client.New(s.broker.NativeAddr, client.Options{})
	defer c.Close()
	request := &api.PublishRequest{Topic: mainTopic}
	for range recordsPerCall {
		request.Records = append(request.Records, &api.NewRecord{Partition: new(int32)})
	}
	var waiting errgroup.Group
	waiting.SetLimit(callsInFlight)
	for ; first < next; first += recordsPerCall {
		request.Records = request.Records[:min(recordsPerCall, next-first)]
		for i, r := range request.Records {
			*r.Partition, r.Value = int32(first+i)%s.partitions, s.payloads.At(first+i)
		}
		pending, err := c.Send(s.ctx, &api.Call{Request: &api.Call_Publish{Publish: request}})
		if err != nil {
			return errors.Join(err, waiting.Wait())
		}
		start := first
		waiting.Go(func() error {
			answer, err := pending.Wait(s.ctx)
			for i, r := range answer.GetPublish().GetReceipts() {
				s.sent[mainTopic].add(&kgo.Record{Partition: r.GetPartition(), Offset: r.GetOffset(), Value: s.payloads.At(start + i)})
			}
			return err
		})
	}
	return waiting.Wait()
}

// readBackByCalls is readBack through the native listener, one call at a time.
func (s *session) readBackByCalls() error {
	c := client.New(s.broker.NativeAddr, client.Options{})
	defer c.Close()
	return s.readBackWith(c.Consume)
}

func (s *session) readBackWith(consume func(context.Context, *api.ConsumeRequest) (*api.ConsumeResponse, error)) error {
	request := &api.ConsumeRequest{Topic: mainTopic, WaitMs: 1000, MaxRecords: api.MaxItems, MaxBytes: mib}
	return s.checkRead(mainTopic, func(count int64, each func(*kgo.Record) error) error {
		var record kgo.Record
		for count > 0 {
			read, err := consume(s.ctx, request)
			if err != nil {
				return err
			}
			for _, r := range read.Records {
				record.Partition, record.Offset, record.Value = r.GetPartition(), r.GetOffset(), r.Value
				if err := each(&record); err != nil {
					return err
				}
			}
			request.Positions, count = read.Next, count-int64(len(read.Records))
		}
		return nil
	})
}

// nativePipelined counts the journal's entries for plain produces that are sent at once.
func nativePipelined(s *session) error {
	const count = 1000
	if err := s.serveTopic(s.simulatedS3()); err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(s.ctx, "tcp", s.broker.NativeAddr)
	if err != nil {
		return err
	}
	defer conn.Close()
	var frames []byte
	for i := range count {
		frames = native.Frame{Type: native.Produce, Topic: []byte(mainTopic), Payload: s.payloads.At(i)}.Append(frames)
	}
	before, err := s.broker.Metric("varve_journal_position")
	if err != nil {
		return err
	}
	began := time.Now()
	if _, err := conn.Write(frames); err != nil {
		return err
	}
	for i := range count {
		want := native.Frame{Type: native.Produced, Offset: uint64(i)}.Append(nil)
		got := make([]byte, len(want))
		if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, want) {
			return errors.Join(fmt.Errorf("produce %d was answered %x", i, got), err)
		}
		s.sent[mainTopic].add(&kgo.Record{Offset: int64(i), Value: s.payloads.At(i)})
	}
	took := time.Since(began)
	after, err := s.broker.Metric("varve_journal_position")
	s.report("1,000 plain produces, simulated S3", milliseconds(took), "ms", noTarget)
	s.report("  journal entries", after-before, "", atMost(5))
	return errors.Join(err, s.readBack(mainTopic))
}
