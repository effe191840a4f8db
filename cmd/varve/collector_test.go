package main

import "testing"

func TestHeadroomFollowsWhatIsScanned(t *testing.T) {
	for _, c := range []struct {
		liveMiB, scannedMiB uint64
		want                int
	}{{0, 0, 100}, {10, 5, 100}, {96, 5, 25}, {200, 50, 50}, {200, 150, 100}, {4000, 5, minPercent}} {
		if got := gcPercent(c.liveMiB<<20, c.scannedMiB<<20); got != c.want {
			t.Errorf("%d MiB live, %d MiB scanned: %d%%, want %d%%", c.liveMiB, c.scannedMiB, got, c.want)
		}
	}
}
