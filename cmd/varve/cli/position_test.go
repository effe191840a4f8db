package cli

import (
	"testing"
	"time"
)

var now = time.Date(2025, 6, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) position { return position{atTime, now.Add(-d).UnixMilli()} }

var (
	start, end = position{anchor: fromStart}, position{anchor: fromEnd}

	spans = map[string]span{
		"start": {from: start}, " Oldest ": {from: start}, "END": {from: end}, ":end": {start, end}, "@:end": {start, end},
		"47": {from: position{atOffset, 47}}, "47:": {from: position{atOffset, 47}}, "1748779200": {from: position{atOffset, 1748779200}},
		"+2": {from: position{fromStart, 2}}, "-10": {from: position{fromEnd, 10}}, "-10:-2": {position{fromEnd, 10}, position{fromEnd, 2}},
		"5:20": {position{atOffset, 5}, position{atOffset, 20}}, "5-20": {position{atOffset, 5}, position{atOffset, 20}},
		":20": {start, position{atOffset, 20}}, "5:@-1h": {position{atOffset, 5}, ago(time.Hour)},
		"@-1h": {from: ago(time.Hour)}, "-90m:end": {ago(90 * time.Minute), end}, "@-2d:-24h": {ago(48 * time.Hour), ago(24 * time.Hour)},
		"@1748779200": {from: ago(0)}, "@1748779200000": {from: ago(0)}, "@1748779200000000000": {from: ago(0)},
		"2025-06-01": {from: ago(12 * time.Hour)}, "@2025-06-01:2h": {ago(12 * time.Hour), ago(10 * time.Hour)},
		"2025-06-01 11:30": {from: ago(30 * time.Minute)}, "2025-06-01T14:00:00+02:00": {from: ago(0)},
		"2025-06-01T11:00:2025-06-01T11:59:59.5Z": {ago(time.Hour), ago(time.Second / 2)},
		"2025-06-01T11:00:00Z:30m":                {ago(time.Hour), ago(30 * time.Minute)},
		"1969-12-31T23:59:59.999Z":                {from: position{atTime, 0}},
	}
	badSpans = []string{"", "@", "x", "20:5", "-2:-10", "@-1h:-2h", "@1h", "@20", "2025-02-30", "01/02/2025", "1:2:3", "1.5", "99999999999999999999"}
)

func TestSpansAreReadAsTyped(t *testing.T) {
	for text, want := range spans {
		if got, err := parseSpan(text, now); got != want || err != nil {
			t.Errorf("%q gave %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, text := range badSpans {
		if got, err := parseSpan(text, now); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func FuzzParseSpan(f *testing.F) {
	for text := range spans {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSpan(text, now)
		if err == nil && (s.from.anchor == unset || s.from.n < 0 || s.to.n < 0 || s.check() != nil) {
			t.Errorf("%q gave %+v", text, s)
		}
	})
}
