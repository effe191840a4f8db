package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"varve/protocol/quantity"
)

// anchor is what a position is measured from.
type anchor uint8

const (
	unset anchor = iota
	fromStart
	fromEnd
	atOffset
	atTime
)

// position is a place in a partition, as the user wrote it.
type position struct {
	anchor anchor
	n      int64 // offsets after the start or before the end, an offset, or Unix milliseconds
}

// span is the offsets [from, to). With no end it takes in what is yet to come.
type span struct{ from, to position }

const spanHelp = `  start, end        the oldest record; only new records
  47, +2, -10       an offset; after the start; before the end
  5:20, :20, 5:end  a range, without its last offset
  :end              all that is there now
  @-1h, @-7d:-1d    a time ago, or between two
  2025-03-01        a date in UTC; also 2025-03-01T14:30 and ...T14:30:00+02:00
  2025-03-01:6h     the six hours from then
  @1740787200       Unix seconds, or milliseconds`

var (
	errSpan     = errors.New("want start, end, 47, +2, -10, 5:20, :end, @-1h or a date such as 2025-03-01")
	offsetRange = regexp.MustCompile(`^(\d+)-(\d+|end)$`)
	dateLike    = regexp.MustCompile(`^\d{4}-\d\d-`)
)

// maxSpanText is far more than two times take.
const maxSpanText = 200

// parseSpan tries each colon as the one between the ends, since times have their own.
func parseSpan(text string, now time.Time) (span, error) {
	if len(text) > maxSpanText {
		return span{}, errSpan
	}
	text = offsetRange.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1:$2")
	text, timed := strings.CutPrefix(text, "@")
	from, failure := parsePosition(text, timed, now, false)
	if failure == nil {
		return span{from: from}, nil
	}
	for at, c := range text {
		if c != ':' {
			continue
		}
		if s, err := parseEnds(text[:at], text[at+1:], timed, now); err == nil {
			return s, s.check()
		}
	}
	return span{}, failure
}

// parseEnds measures a duration at the end from a date at the start, and otherwise from now.
func parseEnds(from, to string, timed bool, now time.Time) (s span, err error) {
	if s.from.anchor = fromStart; from != "" {
		if s.from, err = parsePosition(from, timed, now, false); err != nil {
			return span{}, err
		}
	}
	if s.from.anchor == atTime {
		if timed = true; !strings.HasPrefix(from, "-") {
			now = time.UnixMilli(s.from.n)
		}
	}
	if to != "" {
		s.to, err = parsePosition(to, timed, now, true)
	}
	return s, err
}

func (s span) check() error {
	backwards := s.to.n < s.from.n
	if s.from.anchor == fromEnd {
		backwards = s.to.n > s.from.n
	}
	if backwards && s.from.anchor == s.to.anchor {
		return errors.New("the range ends before it begins")
	}
	return nil
}

// parsePoint reads one position, where a range would make no sense.
func parsePoint(text string) (position, error) {
	s, err := parseSpan(text, time.Now())
	if errors.Is(err, errSpan) || err == nil && s.to.anchor != unset {
		err = errors.New("want start, end, 47, +2, -10, @-1h or a date such as 2025-03-01")
	}
	return s.from, err
}

// parsePosition reads lower-case text. If timed, a number is a time, as it is after an '@'.
func parsePosition(text string, timed bool, base time.Time, mayLieAhead bool) (position, error) {
	text, marked := strings.CutPrefix(text, "@")
	switch text {
	case "start", "oldest", "earliest", "beginning":
		return position{anchor: fromStart}, nil
	case "end", "newest", "latest":
		return position{anchor: fromEnd}, nil
	}
	if n, err := strconv.ParseInt(text, 10, 63); err == nil && !timed && !marked {
		switch text[0] {
		case '+':
			return position{fromStart, n}, nil
		case '-':
			return position{fromEnd, -n}, nil
		}
		return position{atOffset, n}, nil
	}
	t, err := parseTime(text, base, mayLieAhead)
	// Kafka reads a negative time as a special one.
	return position{atTime, max(t.UnixMilli(), 0)}, err
}

var timeLayouts = []string{
	time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", time.RFC3339, "2006-01-02T15:04:05Z0700",
}

func parseTime(text string, base time.Time, mayLieAhead bool) (time.Time, error) {
	if t, ok := parseUnixTime(text); ok {
		return t, nil
	}
	if dateLike.MatchString(text) {
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil {
				return t, nil
			}
		}
		return time.Time{}, errors.New("want a real date, such as 2025-03-01 or 2025-03-01T14:30:00Z")
	}
	length, ago := strings.CutPrefix(text, "-")
	d, err := quantity.ParseDuration(strings.TrimPrefix(length, "+"))
	switch {
	case err != nil:
		return time.Time{}, errSpan
	case ago:
		return base.Add(-d), nil
	case !mayLieAhead:
		return time.Time{}, fmt.Errorf("that lies in the future; a time ago is @-%s", strings.TrimPrefix(length, "+"))
	}
	return base.Add(d), nil
}

// parseUnixTime tells seconds, milliseconds and nanoseconds apart by their number of digits.
func parseUnixTime(text string) (time.Time, bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	switch {
	case err != nil:
	case len(text) == 10:
		return time.Unix(int64(n), 0), true
	case len(text) == 13:
		return time.UnixMilli(int64(n)), true
	case len(text) == 19:
		return time.Unix(0, int64(n)), true
	}
	return time.Time{}, false
}
