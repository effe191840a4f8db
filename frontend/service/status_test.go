package service

import (
	"errors"
	"fmt"
	"testing"

	"varve/protocol/api"
)

func TestARefusalKeepsItsOwnMessage(t *testing.T) {
	for _, known := range statuses {
		err := fmt.Errorf("%w: topic orders", known.cause)
		for _, marked := range []error{Unavailable(err), UnknownOutcome(err)} {
			if status, message := Explain(marked); status != known.status || message != err.Error() {
				t.Errorf("got %v %q, want %v %q", status, message, known.status, err)
			}
		}
	}
}

func TestAnyOtherFailureTakesTheStatusOfItsMark(t *testing.T) {
	lost := errors.New("the store is gone")
	for err, want := range map[error]api.Status{
		lost:                              api.Status_STATUS_STORAGE_ERROR,
		Unavailable(lost):                 api.Status_STATUS_UNAVAILABLE,
		UnknownOutcome(lost):              api.Status_STATUS_UNKNOWN_OUTCOME,
		Unavailable(UnknownOutcome(lost)): api.Status_STATUS_UNKNOWN_OUTCOME,
	} {
		if got := StatusOf(err); got != want {
			t.Errorf("%q gave %v, want %v", err, got, want)
		}
	}
}
