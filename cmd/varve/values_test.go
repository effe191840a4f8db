package main

import (
	"testing"
	"time"
)

func TestSizesAndDurationsAsPeopleTypeThem(t *testing.T) {
	const refused = -1
	for u, cases := range map[*unit]map[string]int64{
		&sizes: {
			"512MiB": 512 << 20, "1g": 1 << 30, "1Gi": 1 << 30, " 1.5 KiB ": 1536, "2MB": 2e6, "100": 100, "100B": 100, //nolint:gocritic // people type spaces
			"": refused, "-1m": refused, "1x": refused, "1ib": refused, "99999999t": refused,
		},
		&durations: {
			"7d": int64(7 * day), "168H": int64(7 * day), "1w": int64(7 * day), "1d12h": int64(36 * time.Hour), "250ms": 250e6, "0": 0,
			"": refused, "5": refused, "1d5": refused, "-1s": refused, "1d-1h": refused, "99999w": refused,
		},
	} {
		for text, want := range cases {
			got := int64(refused)
			if err := within(&got, *u, 0, 1<<62).Set(text); got != want || (err != nil) != (want == refused) {
				t.Errorf("%s %q gave %d, %v; want %d", u.name, text, got, err, want)
			}
		}
	}
}

func FuzzQuantitiesSurviveFormatting(f *testing.F) {
	for _, seed := range []string{"512MiB", "1.5g", "7d", "1h0m0s", "10m0s", "1d250ms"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, u := range []unit{sizes, durations, counts} {
			var first, second int64
			flag := within(&first, u, 0, 1<<56)
			if flag.Set(text) != nil {
				continue
			}
			if err := within(&second, u, 0, 1<<56).Set(flag.String()); err != nil || first != second {
				t.Errorf("%s %q is %d, shown as %s, which is %d (%v)", u.name, text, first, flag, second, err)
			}
		}
	})
}
