package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"varve/storage/codec"
	"varve/storage/journal/peer"
)

const (
	dialTimeout = time.Second
	// republishInterval paces rewriting our key after a sequencer hung up on us.
	republishInterval = 30 * time.Second
)

var (
	errNoSequencer = errors.New("no other frontend holds the journal")
	errOwnAddress  = errors.New("that is this frontend's own address")
	errLinkBroke   = errors.New("the link broke")
	errHandedOver  = errors.New("it is leaving, and handed over to this frontend")
)

// uplink is a follower's route to the sequencer.
type uplink struct{ *exchange }

func (u uplink) propose(p *parcel) {
	u.link.Send(proposeMessage, codec.Append(make([]byte, 0, p.size()), p))
}
func (u uplink) askBarrier(id uint64) { u.link.Send(barrierMessage, encodeNumber(id)) }
func (u uplink) reportLoad(n int)     { u.link.Send(loadMessage, encodeNumber(uint64(n))) }

// follow applies what the sequencer pushes, for as long as it does. It reports
// whether the sequencer took us on, and why it ended.
func (j *Journal) follow(ctx context.Context, patience time.Duration) (linked bool, cause error) {
	term := j.head.Term
	link, err := j.dialSequencer(ctx, patience)
	if err != nil {
		return false, err
	}
	u := uplink{newExchange(ctx, j, link)}
	defer u.close()

	kind, body, err := link.Receive()
	if err != nil || kind != welcomeMessage {
		j.republish(ctx)
		return false, fmt.Errorf("it did not take this frontend on: %w", errors.Join(err, ErrDeposed))
	}
	j.log.Info("following the sequencer", zap.String("address", j.head.Sequencer.Address), zap.Uint64("term", uint64(term)))
	j.attach(u)
	defer j.attach(nil)
	for err == nil {
		if err = j.hear(ctx, u, kind, body); err == nil {
			if kind, body, err = link.Receive(); err != nil {
				err = fmt.Errorf("%w: %w", errLinkBroke, err)
			}
		}
		if err == nil && j.head.Term != term {
			err = ErrDeposed
		}
	}
	return true, err
}

func (j *Journal) dialSequencer(ctx context.Context, patience time.Duration) (*peer.Link, error) {
	sequencer := j.head.Sequencer
	if j.head.vacant() || sequencer.Node == j.endpoint.ID {
		return nil, errNoSequencer
	}
	if sequencer.Address == j.cfg.Address {
		return nil, errOwnAddress
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := j.cfg.Dial(ctx, sequencer.Address)
	if err != nil {
		return nil, err
	}
	return j.endpoint.Dial(ctx, conn, sequencer.Node)
}

// republish rewrites our key, which is collected if we stay retired for long.
func (j *Journal) republish(ctx context.Context) {
	if time.Since(j.publishedAt) > republishInterval && j.endpoint.Publish(ctx) == nil {
		j.publishedAt = time.Now()
	}
}

func (j *Journal) hear(ctx context.Context, u uplink, kind peer.Kind, body []byte) error {
	switch kind {
	case entryMessage:
		e, err := openEntry(body)
		if err != nil {
			return err
		}
		if err := j.reach(ctx, e.Position-1); err != nil || e.Position <= j.head.Position {
			return err
		}
		return j.apply(e)
	case welcomeMessage, proofMessage:
		var p proof
		if err := codec.Decode(body, &p); err != nil {
			return err
		}
		if err := j.reach(ctx, p.Position); err != nil {
			return err
		}
		j.prove(p.Barrier)
		return nil
	case loadMessage:
		var mean number
		err := codec.Decode(body, &mean)
		j.setMeanLoad(int(mean))
		return err
	case handoverMessage:
		return errHandedOver
	default:
		return u.receive(kind, body)
	}
}

// reach reads from the store what the sequencer wrote before it took us on.
func (j *Journal) reach(ctx context.Context, p Position) error {
	if j.head.Position >= p {
		return nil
	}
	if err := j.readToEnd(ctx); err != nil {
		return err
	}
	if j.head.Position < p {
		return fmt.Errorf("it is at entry %d, but the journal in %s ends at %d", p, j.cfg.Store, j.head.Position)
	}
	return nil
}
