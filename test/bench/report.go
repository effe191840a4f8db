package main

import (
	"fmt"
	"runtime"
	"time"

	"varve/cmd/varve/workload"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	rowFormat = "%-22s %-42s %9s %-7s %-8s %s\n"
)

// target is a bound on a figure. The zero target is none.
type target struct {
	sign  string
	bound float64
}

var noTarget target

func atLeast(bound float64) target { return target{">=", bound} }
func atMost(bound float64) target  { return target{"<=", bound} }

func printHeader(scale float64) {
	fmt.Printf("%s/%s, %d cores shared by clients, broker and store, scale %v\n\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), scale)
	fmt.Printf(rowFormat, "SCENARIO", "MEASURE", "FIGURE", "", "TARGET", "")
}

func (s *session) report(measure string, figure float64, unit string, t target) {
	goal, verdict := "", ""
	if t != noTarget {
		goal, verdict = fmt.Sprintf("%s %v", t.sign, t.bound), "MISSED"
		if t.sign == ">=" && figure >= t.bound || t.sign == "<=" && figure <= t.bound {
			verdict = "met"
		}
	}
	fmt.Printf(rowFormat, s.name, measure, fmt.Sprintf("%.2f", figure), unit, goal, verdict)
}

func megabytesPerSecond(bytes int, took time.Duration) float64 {
	return float64(bytes) / 1e6 / took.Seconds()
}

func gibibytes(records int) float64 { return float64(records) * recordSize / gib }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// percentile sorts times, which must not be empty, and gives one in milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	return milliseconds(workload.Percentile(times, percent))
}
