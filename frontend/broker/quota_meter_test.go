package broker

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestAMeterSavesUpOnlyASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ms := newMeters()
		for range 2 {
			if debt := ms.charge(account{}, 100, 400).debt(); debt != 3*time.Second {
				t.Errorf("400 bytes at 100 a second left a debt of %v", debt)
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestInventedClientIDsTakeBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ms := newMeters()
		var last reading
		for i := range maxMeters + 10 {
			last = ms.charge(account{clientID: fmt.Sprint(i)}, 100, 200)
		}
		if len(ms.all) != maxMeters+1 || last.debt() != 19*time.Second {
			t.Errorf("there are %d meters, and the last ten clients owe %v together", len(ms.all), last.debt())
		}
		time.Sleep(5 * time.Second)
		if ms.charge(account{clientID: "new"}, 100, 1); len(ms.all) != 2 {
			t.Errorf("%d meters are left, want the one in debt and the new one", len(ms.all))
		}
	})
}
