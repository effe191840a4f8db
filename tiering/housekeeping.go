package tiering

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"varve/index"
	"varve/protocol/sleep"
	"varve/storage/journal"
)

// producerLife is how long a silent producer's sequences are kept, as in Kafka.
const producerLife = 24 * time.Hour

// keepHouse expires records and collects objects, on the sequencer. It proposes
// nothing when there is nothing to do, and nothing on an untrusted clock.
func (t *Tiers) keepHouse(ctx context.Context, office *journal.Office) {
	c := collector{Tiers: t, office: office, nextSearch: time.Now().Add(orphanGraces * t.cfg.DeleteGrace)}
	for sleep.For(ctx, t.cfg.MergeInterval) {
		now, err := t.cfg.Journal.Clock().Now(ctx)
		if err == nil {
			err = errors.Join(t.expireRecords(ctx, office, now), t.expireProducers(ctx, office, now), c.collect(ctx, now))
		}
		if err != nil && ctx.Err() == nil {
			t.log.Error("retention and collection are held up", zap.Error(err))
		}
	}
}

func (t *Tiers) expireRecords(ctx context.Context, office *journal.Office, now time.Time) error {
	var cuts []index.Cut
	for _, topic := range t.index.Topics() {
		if !topic.Policy.Expires() {
			continue
		}
		for number := range topic.Partitions {
			cut, due, err := t.index.Expired(topic.Partition(number), topic.Policy, now.UnixMilli())
			if err != nil && !errors.Is(err, index.ErrUnknownTopic) {
				return err
			}
			if due {
				cuts = append(cuts, cut)
			}
		}
	}
	for cuts := range slices.Chunk(cuts, index.MaxCuts) {
		if _, err := index.ProposeIn(ctx, office, &index.Trim{Cuts: cuts}); err != nil {
			return err
		}
	}
	return nil
}

// crowdedProducerLife is still far longer than a client retries a batch by default.
const crowdedProducerLife = 15 * time.Minute

func (t *Tiers) expireProducers(ctx context.Context, office *journal.Office, now time.Time) (err error) {
	life := producerLife
	if t.index.CrowdedWithProducers() {
		life = crowdedProducerLife
	}
	if before := now.Add(-life).UnixMilli(); t.index.HasProducersBefore(before) {
		_, err = index.ProposeIn(ctx, office, &index.ExpireProducers{Before: before})
	}
	return err
}

// expireTransactions has a pace of its own, since an abandoned transaction holds
// up every reader of committed records.
func (t *Tiers) expireTransactions(ctx context.Context, office *journal.Office) {
	for sleep.For(ctx, time.Second) {
		if !t.index.HasOverdueTransactions(time.Now().UnixMilli()) {
			continue
		}
		// keepHouse reports a bad clock, and a lost command is proposed again.
		if _, err := t.cfg.Journal.Clock().Now(ctx); err == nil {
			_, _ = index.ProposeIn(ctx, office, new(index.ExpireTransactions))
		}
	}
}

// finishDeletions sweeps up after a large one, leaving most of the time to others.
func (t *Tiers) finishDeletions(ctx context.Context, office *journal.Office) {
	for rest := time.Second; sleep.For(ctx, rest); {
		if rest = time.Second; t.index.NeedsSweep() {
			_, _ = index.ProposeIn(ctx, office, new(index.Sweep)) // a lost one is proposed again
			rest = 100 * time.Millisecond
		}
	}
}
