package journal

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func (w *world) expectOutcome(p *Proposal, want error) {
	w.Helper()
	if _, err := p.Wait(w.ctx); !errors.Is(err, want) {
		w.Fatalf("got %v, want %v", err, want)
	}
}

func TestACommandThatIsResentTakesEffectOnce(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		slow := a.hold(creates)
		b.submit("one")
		slow.await()
		w.network.Reset("b")
		time.Sleep(100 * time.Millisecond)
		slow.release()
		b.commit("two")
		w.expectLines("one", "two")
	})
}

func TestUnansweredCommandsGoToTheNextSequencerInOrder(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		dying := a.hold(createReplies)
		stored := b.submit("stored")
		dying.await()
		lost := b.submit("lost with the queue")
		synctest.Wait()
		a.driver.Crash()
		dying.release()
		a.kill()
		b.commit("later")
		w.expectOutcome(stored, nil)
		w.expectOutcome(lost, nil)
		w.expectLines("stored", "lost with the queue", "later")
	})
}

func TestSkippingPastAnAnswerEndsTheSession(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		session := b.join()
		b.hold(everything)
		w.network.Cut("a", "b")
		skipped := b.submit("skipped")
		a.collectPast(b.Position())
		w.heal()
		w.expectOutcome(skipped, ErrUnknown)
		w.expectOutcome(session.Submit([]byte("overtaking"), nil), ErrUnknown)
		if !closed(session.Done()) || b.join().Incarnation <= session.Incarnation {
			w.Error("the session goes on")
		}
		b.commit("afresh")
	})
}

func TestASilentMemberIsRetiredAndJoinsAgain(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		b.hold(everything)
		w.partition(a, b)
		time.Sleep(5 * time.Second)
		unsent := b.submit("unsent")
		time.Sleep(retireAfter)
		if members := a.state().Members; len(members) != 1 {
			w.Fatalf("members %v, want only a", members)
		}
		w.heal()
		w.expectOutcome(unsent, ErrUnknown)
		b.commit("back")
		w.expectLines("back")
	})
}

func TestACommandTiedToATermDiesWithIt(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		office := a.office
		session, err := office.Session(w.ctx)
		w.must(err)
		w.expectOutcome(office.Submit(session, []byte("timely")), nil)

		a.hold(creates)
		stale := office.Submit(session, []byte("stale"))
		a.submit("untied")
		w.partition(a, b)
		b.commit("new term")
		w.heal()
		w.expectOutcome(stale, ErrDeposed)
		a.commit("last")
		w.expectLines("timely", "new term", "untied", "last")
	})
}

func TestABacklogReachesTheSequencerInBoundedSteps(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		slow := a.hold(creates)
		inline := make([]byte, MaxCommandSize-10)
		w.expectOutcome(b.join().Submit(make([]byte, 11), inline), ErrTooLarge)
		var last *Proposal
		for i := range maxForwarded/len(inline) + 6 {
			last = b.join().Submit(fmt.Append(nil, i), inline)
		}
		synctest.Wait()
		a.office.mu.Lock()
		queued := len(a.office.queue) * len(inline)
		a.office.mu.Unlock()
		if queued > maxForwarded {
			w.Errorf("%d bytes are with the sequencer", queued)
		}
		slow.release()
		w.expectOutcome(last, nil)
	})
}
