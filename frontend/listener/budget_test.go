package listener

import (
	"testing"
	"testing/synctest"
)

func TestHalfReadFramesDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(100)
		var first, second charge
		grow := func(c *charge, n int64) {
			if err := b.grow(t.Context(), c, n); err != nil {
				t.Error(err)
			}
		}
		grow(&first, 50)
		grow(&second, 50)
		grow(&first, 500)
		grown := make(chan struct{}, 1)
		go func() { grow(&second, 500); grown <- struct{}{} }()
		synctest.Wait()
		if len(grown) > 0 {
			t.Fatal("two frames overdrew the budget at once")
		}
		b.release(first)
		<-grown
		b.release(second)
		if !b.bytes.TryAcquire(100) || !b.overdraft.TryAcquire(1) {
			t.Fatal("part of the budget was not returned")
		}
	})
}
