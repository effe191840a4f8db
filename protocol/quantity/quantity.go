// Package quantity reads sizes and durations as people type them, in any letter case.
package quantity

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is the unit "d".
const Day = 24 * time.Hour

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmgt])(ib|i|b)?|b)?$`)
	daysPattern = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)([dw])`)
)

// ParseSize reads 1g, 1gi and 1gib as powers of two, as Docker and the JVM do,
// and 1gb as a power of ten.
func ParseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0, errors.New("want a size such as 512MiB or 1g")
	}
	n, _ := strconv.ParseFloat(match[1], 64) // too many digits give infinity, refused below
	if match[2] != "" {
		base := 1024.0
		if match[3] == "b" {
			base = 1000
		}
		n *= math.Pow(base, float64(strings.Index("kmgt", match[2])+1))
	}
	if n > 1<<53 {
		return 0, errors.New("the size is too large")
	}
	return int64(n), nil
}

// ParseDuration is time.ParseDuration with days or weeks in front, and no sign.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(text)
	var days float64
	if match := daysPattern.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64)
		if match[2] == "w" {
			days *= 7
		}
		text = "0s" + text[len(match[0]):]
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || days*float64(Day)+float64(rest) > 1<<62 {
		return 0, errors.New("want a duration with a unit, such as 250ms, 90m or 7d")
	}
	return time.Duration(days*float64(Day)) + rest, nil
}
