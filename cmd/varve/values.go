package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"varve/cmd/varve/cli"
	"varve/protocol/quantity"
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
	sizes     = unit{"size", quantity.ParseSize, formatSize}
	durations = unit{"duration", parseDuration, formatDuration}
	counts    = unit{"int", parseCount, func(n int64) string { return strconv.FormatInt(n, 10) }}
)

func within[T ~int | ~int32 | ~int64](value *T, u unit, least, most T) pflag.Value {
	return bounded[T]{value, least, most, u}
}

func (b bounded[T]) Type() string   { return b.unit.name }
func (b bounded[T]) String() string { return b.unit.format(int64(*b.value)) }

func (b bounded[T]) limits() string {
	return fmt.Sprintf("from %s to %s", b.unit.format(int64(b.least)), b.unit.format(int64(b.most)))
}

func (b bounded[T]) Set(text string) error {
	n, err := b.unit.parse(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return err
	}
	if n < int64(b.least) || n > int64(b.most) {
		return errors.New("must be " + b.limits())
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

func formatSize(n int64) string {
	names := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for n != 0 && n%1024 == 0 && len(names) > 1 {
		n, names = n/1024, names[1:]
	}
	return fmt.Sprint(n, names[0])
}

const day = quantity.Day

func parseDuration(text string) (int64, error) {
	d, err := quantity.ParseDuration(text)
	return int64(d), err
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
		name := cli.VariableName(f)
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
