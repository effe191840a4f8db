package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// bounded is a flag whose value lies in [least, most].
type bounded[T ~int | ~int32 | ~int64] struct {
	value       *T
	least, most T
	unit        unit
}

// A unit reads and writes one kind of quantity.
type unit struct {
	name   string
	parse  func(string) (int64, error)
	format func(int64) string
}

var (
	sizes     = unit{"size", parseSize, formatSize}
	durations = unit{"duration", parseDuration, formatDuration}
	counts    = unit{"int", parseCount, func(n int64) string { return strconv.FormatInt(n, 10) }}
)

func within[T ~int | ~int32 | ~int64](value *T, u unit, least, most T) pflag.Value {
	return bounded[T]{value, least, most, u}
}

func (b bounded[T]) Type() string   { return b.unit.name }
func (b bounded[T]) String() string { return b.unit.format(int64(*b.value)) }

func (b bounded[T]) Set(text string) error {
	n, err := b.unit.parse(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return err
	}
	if n < int64(b.least) || n > int64(b.most) {
		return fmt.Errorf("must be from %s to %s", b.unit.format(int64(b.least)), b.unit.format(int64(b.most)))
	}
	*b.value = T(n)
	return nil
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	return n, nil
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmgt])(ib|i|b)?|b)?$`)

// parseSize reads 1g, 1gi and 1gib as powers of two, as Docker and the JVM do,
// and 1gb as a power of ten.
func parseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(text)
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

func formatSize(n int64) string {
	names := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for n != 0 && n%1024 == 0 && len(names) > 1 {
		n, names = n/1024, names[1:]
	}
	return fmt.Sprint(n, names[0])
}

const day = 24 * time.Hour

var (
	daysPattern = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)([dw])`)
	errDuration = errors.New("want a duration with a unit, such as 250ms, 90m or 7d")
)

// parseDuration is time.ParseDuration with days or weeks in front.
func parseDuration(text string) (int64, error) {
	var days float64
	if match := daysPattern.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64)
		if match[2] == "w" {
			days *= 7
		}
		text = "0s" + text[len(match[0]):]
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || days*float64(day)+float64(rest) > 1<<62 {
		return 0, errDuration
	}
	return int64(days*float64(day)) + int64(rest), nil
}

func formatDuration(n int64) string {
	d := time.Duration(n)
	if d > 0 && d%day == 0 {
		return fmt.Sprint(int64(d/day), "d")
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// applyEnvironment gives each flag that is not on the command line the value of
// its VARVE_* variable. Spaces part the values of a flag that may repeat.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "VARVE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		text := os.Getenv(name)
		if f.Changed || text == "" || f.Name == "help" {
			return
		}
		values := []string{text}
		if _, repeats := f.Value.(pflag.SliceValue); repeats {
			values = strings.Fields(strings.ReplaceAll(text, ", ", ","))
		}
		for _, value := range values {
			if setErr := flags.Set(f.Name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, setErr))
			}
		}
	})
	return err
}
