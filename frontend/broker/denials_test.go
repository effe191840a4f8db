package broker

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"varve/index"
)

func TestDenialsAreLoggedAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.WarnLevel)
		log := newDenialLog(zap.New(core))
		deny := func(user, topic any) {
			LogDenial(&Denial{User: fmt.Sprint(user), Operation: index.OpRead, Resource: OfTopic(""), log: log, realName: fmt.Sprint(topic)})
		}
		expect := func(what string, want int) []observer.LoggedEntry {
			t.Helper()
			lines := logs.TakeAll()
			if len(lines) != want {
				t.Fatalf("%s gave %d lines, want %d", what, len(lines), want)
			}
			return lines
		}
		LogDenial(errors.New("something else"))
		for range 1000 {
			deny("ann", "orders")
		}
		expect("one denial, repeated", 1)
		for topic := range 1000 {
			deny("ann", topic)
		}
		expect("one user on many topics", maxLinesEach-1)
		for user := range 1000 {
			deny(user, "orders")
		}
		expect("many users", maxDenialLines-maxLinesEach)

		time.Sleep(denialWindow)
		deny("ann", "orders")
		line := expect("the next window", 1)[0].ContextMap()
		if line["name"] != "orders" || line["left_out"] != int64(1000-maxDenialLines+maxLinesEach) {
			t.Errorf("the line is %v", line)
		}
	})
}
