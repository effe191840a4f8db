package main

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"varve/cmd/varve/workload"
	"varve/test/bench/results"
)

const (
	// A flood ends after burstLength or burstBytes, so that all cases fit a quarter of an hour.
	burstLength = 1250 * time.Millisecond
	burstBytes  = 512 * mib
	// warmUp is the length of the run that does not count, as a share of the others.
	warmUp = 0.4
)

// burst is the base case's flood, or a share of it.
func (b *bench) burst(share float64, size int) workload.Flood {
	share *= b.scale
	return workload.Flood{Producers: producers, Records: int(share * burstBytes / float64(size)), Length: time.Duration(share * float64(burstLength))}
}

// measure is a kind of figure, and what it is held to.
type measure struct {
	name, unit string
	goals      []results.Goal
	// aside marks a figure that helps with tuning, and is printed but not kept.
	aside bool
}

func against(series string) []results.Goal { return []results.Goal{{Against: series}} }

func goal(series, sign string, bound float64) []results.Goal {
	return []results.Goal{{Against: series, Sign: sign, Bound: bound}}
}

// note enters one run's figure.
type note func(m measure, figure float64)

// entrant is one side of a contest. Its run does a share of the usual work.
type entrant struct {
	name string
	run  func(share float64, note note) error
}

// contest warms the entrants up, and then has them take turns, so that a drift
// in the machine's speed meets them all. The first one is judged, and profiled.
func (s *session) contest(entrants ...entrant) error {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the load shares its cores with the broker
	var rows []results.Row
	asides := map[string]bool{}
	for run := range 1 + s.runs {
		for i, e := range entrants {
			share, enter := 1.0, func(m measure, figure float64) {
				rows, asides[m.name] = enter(rows, s.name, e.name, m, figure), m.aside
			}
			if run == 0 {
				share, enter = warmUp, func(measure, float64) {}
			}
			quiesce()
			runtime.GC()
			if run == 1 && i == 0 && s.broker != nil {
				s.profile()
			}
			if err := e.run(share, enter); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
	}
	for _, row := range rows {
		printRow(row)
	}
	s.rows = slices.DeleteFunc(rows, func(r results.Row) bool { return asides[r.Measure] })
	return nil
}

func enter(rows []results.Row, name, series string, m measure, figure float64) []results.Row {
	i := slices.IndexFunc(rows, func(r results.Row) bool { return r.Measure == m.name })
	if i < 0 {
		i, rows = len(rows), append(rows, results.Row{Case: name, Measure: m.name, Unit: m.unit, Goals: m.goals})
	}
	row := &rows[i]
	j := slices.IndexFunc(row.Series, func(s results.Series) bool { return s.Name == series })
	if j < 0 {
		j, row.Series = len(row.Series), append(row.Series, results.Series{Name: series})
	}
	row.Series[j].Runs = append(row.Series[j].Runs, figure)
	return rows
}

func printRow(row results.Row) {
	var figures strings.Builder
	for _, s := range row.Series {
		fmt.Fprintf(&figures, "%s %-20s ", s.Name, s)
	}
	verdict, missed := row.Verdict()
	if missed {
		verdict += " MISSED"
	}
	fmt.Printf("%-22s %-36s %s%s\n", row.Case, row.Measure+", "+row.Unit, &figures, verdict)
}

// keep saves a case's rows, if they are to be saved.
func (s *session) keep() error {
	if s.resultsPath == "" || len(s.rows) == 0 {
		return nil
	}
	var cases []string
	for _, c := range comparisons {
		cases = append(cases, c.name)
	}
	return results.Save(s.resultsPath, cases, s.name, s.rows)
}

// versus holds a contest of the chosen systems, and of any others, on a new topic.
func (s *session) versus(sh shape, run func(y *system, share float64, note note) error, others ...entrant) (err error) {
	var entrants []entrant
	for _, name := range s.systems {
		y, errStart := s.start(name, sh)
		if errStart != nil {
			return errStart
		}
		defer func() { err = errors.Join(err, y.remove(s.ctx)) }()
		entrants = append(entrants, entrant{name, func(share float64, note note) error { return y.weigh(share, note, run) }})
	}
	return s.contest(append(entrants, others...)...)
}

func (s *session) start(name string, sh shape) (*system, error) {
	if name == varve {
		// The timer starts no merge within a flood, as by default, and is not waited for long after it.
		return s.startVarve(sh, "", fmt.Sprint("--merge-interval=", s.scaled(burstLength)))
	}
	k, err := s.warmKafka()
	if err != nil {
		return nil, err
	}
	return k.system(s.ctx, name, s.partitions, sh)
}

// weigh adds the broker's peak memory to the figures of a run.
func (y *system) weigh(share float64, note note, run func(*system, float64, note) error) error {
	if err := y.process.ForgetPeak(); err != nil {
		return err
	}
	if err := run(y, share, note); err != nil {
		return err
	}
	usage, err := y.process.Usage()
	note(peakMemory, float64(usage.PeakRSSBytes)/mib)
	return err
}

// meter reads a broker's CPU time, and keeps the first failure to.
type meter struct {
	y    *system
	last time.Duration
	err  error
}

func (y *system) meter() *meter {
	m := &meter{y: y}
	m.lap()
	return m
}

// lap gives the seconds of CPU since the last lap.
func (m *meter) lap() float64 {
	usage, err := m.y.process.Usage()
	used := usage.CPU - m.last
	m.last, m.err = usage.CPU, errors.Join(m.err, err)
	return used.Seconds()
}
