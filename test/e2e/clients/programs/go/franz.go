package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzGo target

func (f franzGo) produce(ctx context.Context, codec string, records []record) error {
	codecs := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(f.address), kgo.ProducerBatchCompression(codecs[codec]))
	if err != nil {
		return err
	}
	defer client.Close()
	var all []*kgo.Record
	for _, r := range records {
		all = append(all, &kgo.Record{Topic: f.topic, Key: r.key, Value: r.value})
	}
	return client.ProduceSync(ctx, all...).FirstErr()
}

func (f franzGo) consume(ctx context.Context, group, protocol string) error {
	opts := []kgo.Opt{kgo.SeedBrokers(f.address), kgo.ConsumeTopics(f.topic), kgo.ConsumerGroup(group)}
	if protocol == "consumer" {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { show(int(r.Partition), r.Key, r.Value) })
	}
}
