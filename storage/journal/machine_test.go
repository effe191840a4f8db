package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"varve/storage/codec"
)

// ledger is a Machine that lists its commands, and answers each with its place.
type ledger struct {
	known uint32

	mu        sync.Mutex // guards the rest
	lines     []string
	decisions []Decision // all that this process applied
	damage    error
	keepFrom  Position // zero if no entry serves as a segment
}

type ledgerSnapshot struct {
	head  []byte
	lines []string
}

func (s *ledgerSnapshot) Code(c *codec.Codec) {
	codec.Bytes(c, &s.head)
	codec.ListOf(c, &s.lines, codec.String)
}

func (l *ledger) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) read() (lines []string) {
	l.locked(func() { lines = slices.Clone(l.lines) })
	return lines
}

func (l *ledger) last() (d Decision) {
	l.locked(func() { d = l.decisions[len(l.decisions)-1] })
	return d
}

func (l *ledger) KnownRules() uint32 { return l.known }

func (l *ledger) Apply(d *Decision) (results []any, digest uint32, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.decisions = append(l.decisions, *d)
	for _, c := range d.Commands {
		results = append(results, len(l.lines))
		digest = codec.Checksum(digest, fmt.Append(nil, len(l.lines)))
		l.lines = append(l.lines, string(c.Payload))
	}
	return results, digest, l.damage
}

func (l *ledger) Damage() (err error) {
	l.locked(func() { err = l.damage })
	return err
}

func (l *ledger) Snapshot(head []byte) func(context.Context, io.Writer) error {
	snapshot := codec.Append(nil, &ledgerSnapshot{head, l.read()})
	return func(_ context.Context, w io.Writer) error {
		_, err := w.Write(snapshot)
		return err
	}
}

func readLedger(r io.Reader) (s ledgerSnapshot, err error) {
	b, err := io.ReadAll(r)
	if err == nil {
		err = codec.Decode(b, &s)
	}
	return s, err
}

func (l *ledger) Restore(r io.Reader) (head []byte, err error) {
	var s ledgerSnapshot
	if r != nil {
		if s, err = readLedger(r); err != nil {
			return nil, err
		}
	}
	l.locked(func() { l.lines, l.damage = s.lines, nil })
	return s.head, nil
}

func (*ledger) Verify(r io.Reader) error {
	_, err := readLedger(r)
	return err
}

func (l *ledger) InlineUse() (keepFrom, releasedBelow Position) {
	l.locked(func() { keepFrom = l.keepFrom })
	if keepFrom == 0 {
		keepFrom = math.MaxUint64
	}
	return keepFrom, 0
}

func TestAFrontendWhoseResultsDifferRebuilds(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		serving := b.serving()
		b.ledger.locked(func() { b.ledger.lines = append(b.ledger.lines, "ghost") })
		a.commit("one")
		a.commit("two")
		time.Sleep(time.Second)
		w.expectLines("one", "two")
		if !closed(serving) {
			w.Error("connections stayed open while the state went back")
		}
		b.commit("three")
	})
}

func TestDamageFoundByAReaderIsRepairedInAnIdleCluster(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		a.commit("one")
		for _, f := range []*frontend{b, a} {
			f.ledger.locked(func() { f.ledger.damage = errors.New("bad page") })
			w.eventually("the rebuild", func() bool { return f.ledger.Damage() == nil })
			time.Sleep(time.Second)
		}
		w.expectLines("one")
	})
}

func TestRulesRiseOnlyOnceEveryMemberKnowsThem(t *testing.T) {
	simulate(t, func(w *world) {
		old := w.start("old")
		w.knownRules = 1
		upgraded := w.start("upgraded")
		time.Sleep(5 * time.Second)
		upgraded.commit("mixed")
		if rules := upgraded.ledger.last().Rules; rules != 0 {
			w.Fatalf("version %d of the rules while a member knows only 0", rules)
		}

		old.stop()
		time.Sleep(5 * time.Second)
		w.knownRules = 0
		w.expectError(w.prepare("old").Start(w.ctx), "upgrade this frontend")
		upgraded.commit("alone")
		if rules := upgraded.ledger.last().Rules; rules != 1 {
			w.Fatalf("version %d of the rules, want 1", rules)
		}
	})
}

func TestInlineBytesAreWhereTheDecisionSays(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		busy := a.hold(creates)
		a.submit("first")
		busy.await()
		b.join().Submit([]byte("x"), []byte("bytes of x"))
		b.join().Submit([]byte("y"), []byte("bytes of y"))
		time.Sleep(time.Millisecond)
		busy.release()
		time.Sleep(time.Second)

		d := b.ledger.last()
		if len(d.Commands) != 2 {
			w.Fatalf("%d commands in the last entry, want both that were waiting", len(d.Commands))
		}
		for _, c := range d.Commands {
			if got := w.read(EntryKey(d.Position))[c.InlineStart:][:c.InlineSize]; string(got) != "bytes of "+string(c.Payload) {
				w.Errorf("command %s has the inline bytes %q", c.Payload, got)
			}
		}
	})
}
