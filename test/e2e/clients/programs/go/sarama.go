package main

import (
	"context"
	"errors"

	"github.com/IBM/sarama"
)

type saramaGo target

func (s saramaGo) produce(_ context.Context, codec string, records []record) error {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // a SyncProducer demands it
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{s.address}, config)
	if err != nil {
		return err
	}
	var all []*sarama.ProducerMessage
	for _, r := range records {
		all = append(all, &sarama.ProducerMessage{Topic: s.topic, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value)})
	}
	return errors.Join(producer.SendMessages(all), producer.Close())
}

func (s saramaGo) consume(ctx context.Context, group, _ string) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	member, err := sarama.NewConsumerGroup([]string{s.address}, group, config)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		err = member.Consume(ctx, []string{s.topic}, s) // returns at each rebalance
	}
	return errors.Join(err, member.Close())
}

func (saramaGo) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaGo) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaGo) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		show(int(m.Partition), m.Key, m.Value)
		session.MarkMessage(m, "")
	}
	return nil
}
