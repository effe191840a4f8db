package main

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
)

type kafkaGo target

func (k kafkaGo) produce(ctx context.Context, codec string, records []record) error {
	// By default a Writer asks for no acknowledgement, so this covers acks=0.
	writer := &kafka.Writer{Addr: kafka.TCP(k.address), Topic: k.topic}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	var all []kafka.Message
	for _, r := range records {
		all = append(all, kafka.Message{Key: r.key, Value: r.value})
	}
	return errors.Join(writer.WriteMessages(ctx, all...), writer.Close())
}

func (k kafkaGo) consume(ctx context.Context, group, _ string) error {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{k.address}, Topic: k.topic, GroupID: group})
	for {
		m, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			return reader.Close()
		}
		if err != nil {
			return errors.Join(err, reader.Close())
		}
		show(m.Partition, m.Key, m.Value)
	}
}
