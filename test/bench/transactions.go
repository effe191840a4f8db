package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"varve/test/rig"
)

// transactorCounts are the numbers of producers at which transactions a second are measured.
var transactorCounts = []int{1, 16}

func newTransactor(e *rig.Endpoint, topic string, number int) (*kgo.Client, error) {
	return e.Client(kgo.TransactionalID(fmt.Sprint(topic, "-", number)), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		// Kafka says "try again" while it writes markers, and the client's usual waits, of up to 5 s, would count against it.
		kgo.MetadataMinAge(10*time.Millisecond), kgo.ConcurrentTransactionsBackoff(time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }))
}

// fillTransaction begins a transaction and writes one record to every partition.
func (s *session) fillTransaction(client *kgo.Client) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	records := make([]*kgo.Record, s.partitions)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i), Value: s.payloads.At(i)}
	}
	return client.ProduceSync(s.ctx, records...).FirstErr()
}

// entriesToEnd counts the journal's entries during each commit, on a frontend with nothing else to do.
func entriesToEnd(s *session) error {
	if err := s.serveTopic(s.bucket); err != nil {
		return err
	}
	client, err := newTransactor(&s.broker.Endpoint, mainTopic, 0)
	if err != nil {
		return err
	}
	defer client.Close()
	var most float64
	times := make([]time.Duration, s.count(100))
	for i := range times {
		if err := s.fillTransaction(client); err != nil {
			return err
		}
		before, beforeErr := s.broker.Metric("varve_journal_position")
		began := time.Now()
		endErr := client.EndTransaction(s.ctx, kgo.TryCommit)
		times[i] = time.Since(began)
		after, afterErr := s.broker.Metric("varve_journal_position")
		if err := errors.Join(beforeErr, endErr, afterErr); err != nil {
			return err
		}
		most = max(most, after-before)
	}
	s.report(fmt.Sprintf("journal entries to commit, worst of %d", len(times)), most, "", atMost(1))
	s.report("commit on MinIO, p50", percentile(times, 50), "ms", noTarget)
	return s.expectCommitted(&s.broker.Endpoint, mainTopic, len(times))
}

// transactionRates runs each broker alone, as one process on the same disk.
// Varve syncs every write, as Kafka does only with flush.messages=1.
func transactionRates(s *session) error {
	dir := filepath.Join(s.rig.Dir, "bucket")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	varve, err := s.rig.NewFrontend("file://"+dir, s.flags...)
	if err == nil {
		err = varve.Start()
	}
	if err != nil {
		return err
	}
	ours, err := s.measureRates(&varve.Endpoint)
	if varve.Kill(); err != nil {
		return err
	}
	synced, err := s.ratesOnKafka("log.flush.interval.messages=1") // for every topic, the transactions' own too
	if err != nil {
		return err
	}
	unsynced, err := s.ratesOnKafka()
	if err != nil {
		return err
	}
	for i, n := range transactorCounts {
		s.report(fmt.Sprintf("transactions, %d at a time", n), ours[i], "per s", noTarget)
		s.report("  on Kafka with flush.messages=1", synced[i], "per s", noTarget)
		s.report("  on Kafka with its defaults", unsynced[i], "per s", noTarget)
	}
	return nil
}

func (s *session) ratesOnKafka(settings ...string) ([]float64, error) {
	reference, err := s.startKafka(append(settings, "transaction.state.log.num.partitions=50")...)
	if err != nil {
		return nil, err
	}
	defer reference.Kill()
	rates, err := s.measureRates(&rig.Endpoint{KafkaAddr: reference.Addr})
	if err != nil {
		return nil, fmt.Errorf("on Kafka: %w", err)
	}
	return rates, nil
}

// measureRates leaves out a first round, which warms a JVM.
func (s *session) measureRates(e *rig.Endpoint) (rates []float64, err error) {
	for round, n := range append([]int{16}, transactorCounts...) {
		rate, err := s.measureRate(e, fmt.Sprint("round-", round), n)
		if err != nil {
			return nil, err
		}
		rates = append(rates, rate)
	}
	return rates[1:], nil
}

func (s *session) measureRate(e *rig.Endpoint, topic string, transactors int) (float64, error) {
	if err := e.CreateTopic(s.ctx, topic, s.partitions); err != nil {
		return 0, err
	}
	var committed atomic.Int64
	commit := func(client *kgo.Client) error {
		if err := s.fillTransaction(client); err != nil {
			return err
		}
		committed.Add(1)
		return client.EndTransaction(s.ctx, kgo.TryCommit)
	}
	clients := make([]*kgo.Client, transactors)
	for i := range clients {
		var err error
		if clients[i], err = newTransactor(e, topic, i); err != nil {
			return 0, err
		}
		defer clients[i].Close()
		if err := commit(clients[i]); err != nil { // it connects and gets its id outside the measurement
			return 0, err
		}
	}
	began, length := time.Now(), s.scaled(10*time.Second)
	var running errgroup.Group
	for _, client := range clients {
		running.Go(func() (err error) {
			for err == nil && time.Since(began) < length {
				err = commit(client)
			}
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return 0, err
	}
	total := int(committed.Load())
	return float64(total-transactors) / time.Since(began).Seconds(), s.expectCommitted(e, topic, total)
}

// expectCommitted reads the transactions back. Kafka writes markers after it has answered, so the last may take a moment.
func (s *session) expectCommitted(e *rig.Endpoint, topic string, transactions int) error {
	want := transactions * int(s.partitions)
	for tries := 20; ; tries-- {
		records, err := e.ReadToEnd(s.ctx, topic, kgo.ReadCommitted())
		switch {
		case err != nil || len(records) == want:
			return err
		case tries == 0 || len(records) > want:
			return fmt.Errorf("%s holds %d committed records, want %d", topic, len(records), want)
		}
		time.Sleep(250 * time.Millisecond)
	}
}
