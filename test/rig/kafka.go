package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/protocol/sleep"
)

// Endpoint is where Kafka clients connect: a frontend or a balancer.
type Endpoint struct {
	KafkaAddr string
	Options   []kgo.Opt // for every client

	// behindBalancer marks a frontend that wants a PROXY header, and
	// advertises an address other than its own.
	behindBalancer bool
}

// Client returns a franz-go client of this endpoint and no other. The caller closes it.
func (e *Endpoint) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	own := append([]kgo.Opt{kgo.SeedBrokers(e.KafkaAddr)}, e.Options...)
	if e.behindBalancer {
		own = append(own, kgo.Dialer(e.dialAsBalancer))
	}
	return kgo.NewClient(append(own, opts...)...)
}

func (e *Endpoint) dialAsBalancer(ctx context.Context, network, _ string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, e.KafkaAddr)
	if err != nil {
		return nil, err
	}
	from, to := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	if _, err := fmt.Fprintf(conn, "PROXY TCP4 %s %s %d %d\r\n", from.IP, to.IP, from.Port, to.Port); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// CreateTopic makes a topic with default settings.
func (e *Endpoint) CreateTopic(ctx context.Context, topic string, partitions int32) error {
	client, err := e.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	return nil
}

// Records sums the end offsets of a topic's partitions.
func (e *Endpoint) Records(ctx context.Context, topic string) (int64, error) {
	client, err := e.Client()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err == nil {
		err = ends.Error()
	}
	if err != nil {
		return 0, fmt.Errorf("list the end offsets of %s: %w", topic, err)
	}
	var sum int64
	ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum, nil
}

// Consume reads the first n records of a topic with a default consumer. It
// stops at the first error, from the broker or from each.
func (e *Endpoint) Consume(ctx context.Context, topic string, n int64, each func(*kgo.Record) error) error {
	client, err := e.Client(kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for read := int64(0); read < n; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s, after %d of %d records: %w", topic, read, n, err)
		}
		for record := range fetches.RecordsAll() {
			if err := each(record); err != nil {
				return err
			}
			read++
		}
	}
	return nil
}

// AwaitMerged waits until the frontend has nothing left to merge.
func (f *Frontend) AwaitMerged(ctx context.Context) error {
	for {
		unmerged, err := f.Metric("varve_unmerged_bytes")
		if err != nil || unmerged == 0 {
			return err
		}
		if !sleep.For(ctx, 300*time.Millisecond) { // each look costs the frontend CPU
			return fmt.Errorf("%.0f bytes are still unmerged: %w", unmerged, ctx.Err())
		}
	}
}
