package batch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// Window is the timestamps from Earliest to Latest, both included.
type Window struct{ Earliest, Latest int64 }

// AnyTime is the window that holds every timestamp.
var AnyTime = Window{math.MinInt64, math.MaxInt64}

// noTimestamp marks a record that has none. Every window admits it.
const noTimestamp = -1

// Rules is what a topic asks of each record.
type Rules struct {
	Window
	NeedKeys bool
	// Sender may be nil.
	Sender *Sender
}

// Check judges one record by its key and timestamp.
func (allowed Rules) Check(key []byte, at int64) error {
	if allowed.NeedKeys && key == nil {
		return fmt.Errorf("%w: the record has no key, which a compacted topic needs", ErrInvalid)
	}
	if (at < allowed.Earliest || at > allowed.Latest) && at != noTimestamp {
		return fmt.Errorf("%w: the record has %d, and the topic takes %d to %d", ErrTimestamp, at, allowed.Earliest, allowed.Latest)
	}
	return nil
}

// Validate checks what a producer sent for one partition: exactly one v2
// batch, of at most maxBytes, that keeps its topic's rules and that every
// consumer will be able to read. The result aliases records.
//
// A wrong max timestamp is corrected in place, as Kafka does, because some
// producers leave it unset and searching by time depends on it.
func Validate(records []byte, maxBytes int, allowed Rules) (Batch, error) {
	b, err := only(records)
	if err != nil {
		return nil, err
	}
	if len(b) > maxBytes {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(b), maxBytes)
	}
	if err := b.Verify(); err != nil {
		return nil, err
	}
	if err := b.checkHeader(); err != nil {
		return nil, err
	}
	maxTimestamp, err := b.checkRecords(allowed)
	if err != nil {
		return nil, err
	}
	if maxTimestamp != b.MaxTimestamp() {
		b.seal(maxTimestamp)
	}
	return b, nil
}

// only returns the single batch that records must hold.
func only(records []byte) (Batch, error) {
	if len(records) == 0 {
		return nil, fmt.Errorf("%w: no batch was sent", ErrInvalid)
	}
	if len(records) > atMagic && records[atMagic] < magic {
		return nil, fmt.Errorf("%w: v%d; only v2 (Kafka 0.11 and later) is stored", ErrMagic, records[atMagic])
	}
	b, rest, err := Next(records)
	switch {
	case errors.Is(err, ErrTruncated):
		return nil, fmt.Errorf("%w: it is cut off after %d bytes", ErrInvalid, len(records))
	case err != nil:
		return nil, err
	case len(rest) > 0:
		return nil, fmt.Errorf("%w: %d bytes follow it, and a partition takes one batch a request", ErrInvalid, len(rest))
	}
	return b, nil
}

func (b Batch) checkHeader() error {
	switch id := b.ProducerID(); {
	case b.Control():
		return fmt.Errorf("%w: producers may not write control batches", ErrInvalid)
	case b.has(logAppendTimeBit):
		return fmt.Errorf("%w: producers may not set log-append time", ErrTimestamp)
	case b.Count() < 1:
		return fmt.Errorf("%w: its record count is %d", ErrInvalid, b.Count())
	case b.Count() != b.Span():
		return fmt.Errorf("%w: %d records span %d offsets", ErrInvalid, b.Count(), b.Span())
	case id < -1, id == -1 && b.Transactional():
		return fmt.Errorf("%w: producer id %d is not allowed here", ErrInvalid, id)
	case id >= 0 && (b.ProducerEpoch() < 0 || b.BaseSequence() < 0):
		return fmt.Errorf("%w: producer %d has epoch %d and sequence %d; neither may be negative",
			ErrInvalid, id, b.ProducerEpoch(), b.BaseSequence())
	}
	return nil
}

// checkRecords walks every record and returns the latest timestamp.
func (b Batch) checkRecords(allowed Rules) (latest int64, err error) {
	if b.Codec() == None {
		return b.checkPlain(b[HeaderSize:], allowed)
	}
	err = cmp.Or(allowed.Sender, new(Sender)).inspect(b, func(plain []byte) (err error) {
		latest, err = b.checkPlain(plain, allowed)
		return err
	})
	return latest, err
}

func (b Batch) checkPlain(plain []byte, allowed Rules) (int64, error) {
	s := scanner{rest: plain}
	base, latest := b.int64At(atBaseTimestamp), int64(math.MinInt64)
	var r Record
	for i := range int64(b.Count()) {
		if err := s.next(&r); err != nil {
			return 0, fmt.Errorf("%w: record %d: %w", ErrInvalid, i, err)
		}
		if r.Offset != i {
			return 0, fmt.Errorf("%w: record %d has offset delta %d", ErrInvalid, i, r.Offset)
		}
		at := base + r.Timestamp
		if err := allowed.Check(r.Key, at); err != nil {
			return 0, fmt.Errorf("record %d: %w", i, err)
		}
		latest = max(latest, at)
	}
	if len(s.rest) > 0 {
		return 0, fmt.Errorf("%w: %d bytes follow its %d records", ErrInvalid, len(s.rest), b.Count())
	}
	return latest, nil
}
