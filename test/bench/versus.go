package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/cmd/varve/workload"
	"varve/test/bench/results"
	"varve/test/rig"
)

// comparisons is the cases whose figures are kept. Each varies one thing of the base.
var comparisons = []scenario{
	{"kafka/base", 16, flooding{detailed: true}.run},
	{"kafka/size/100B", 16, flooding{size: 100}.run},
	{"kafka/size/100KiB", 16, flooding{size: 100 << 10}.run},
	{"kafka/partitions/1", 1, flooding{}.run},
	{"kafka/partitions/256", 256, flooding{}.run},
	{"kafka/partitions/4096", 4096, flooding{}.run},
	{"kafka/connections/1", 16, flooding{producers: 1}.run},
	{"kafka/connections/200", 16, flooding{producers: 200}.run},
	{"kafka/lz4", 16, flooding{codec: new(kgo.Lz4Compression())}.run},
	{"kafka/zstd", 16, flooding{codec: new(kgo.ZstdCompression())}.run},
	{"kafka/tls", 16, flooding{tls: true}.run},
	{"kafka/java/default", 16, flooding{client: java}.run},
	{"kafka/java/tuned", 16, flooding{client: java, tuned: true}.run},
	{"kafka/librdkafka/default", 16, flooding{client: librdkafka}.run},
	{"kafka/librdkafka/tuned", 16, flooding{client: librdkafka, tuned: true}.run},
	{"kafka/franz-go/default", 16, flooding{client: franzGo}.run},
	{"kafka/franz-go/tuned", 16, flooding{client: franzGo, tuned: true}.run},
	{"kafka/tail/1", 16, tailing(1)},
	{"kafka/tail/10", 16, tailing(10)},
	{"kafka/replay", 16, coldReplay},
	{"kafka/latency", 256, acknowledgements},
	{"kafka/start", 0, startUp},
	{"kafka/tenfold", 16, tenfold},
	{"kafka/slow/java", 16, onSlowStore(java)},
	{"kafka/slow/librdkafka", 16, onSlowStore(librdkafka)},
	{"kafka/slow/franz-go", 16, onSlowStore(franzGo)},
}

const syncedDisk = "the disk, synced"

var (
	produceRate = measure{name: "Produce", unit: "MB/s", goals: goal(kafkaFlush, results.AtLeast, 2)}
	readRate    = measure{name: "Read", unit: "MB/s", goals: against(kafkaDefaults)}
	brokerCPU   = measure{name: "Broker CPU, in and out", unit: "s/GiB", goals: goal(kafkaDefaults, results.AtMost, 1)}
	peakMemory  = measure{name: "Peak memory", unit: "MiB", goals: goal(kafkaDefaults, results.AtMost, 0.25)}
)

func megabytes(t workload.Transfer) float64 { return t.BytesPerSecond() / 1e6 }

// flooding is a case that writes flat out and reads it back. Its zero value is the base.
type flooding struct {
	size, producers int
	codec           *kgo.CompressionCodec
	tls             bool
	client          *library // one producer of this kind, in place of the base's
	tuned           bool
	detailed        bool // keep the figures that other cases only print
}

func (c flooding) run(s *session) error {
	sh := shape{payloads: workload.Random(s.seed, cmp.Or(c.size, recordSize)), tls: c.tls}
	var opts []kgo.Opt
	if c.codec != nil {
		sh.payloads, opts = workload.Events(s.seed, recordSize), []kgo.Opt{kgo.ProducerBatchCompression(*c.codec)}
	}
	write := func(y *system, f workload.Flood) (workload.Transfer, error) {
		f.Producers, f.Options = cmp.Or(c.producers, f.Producers), opts
		return y.topic.Flood(s.ctx, f)
	}
	if c.client != nil {
		d, err := s.drive(c.client)
		if err != nil {
			return err
		}
		defer d.close()
		write = func(y *system, f workload.Flood) (workload.Transfer, error) { return d.flood(y, f, c.tuned) }
	}
	rate := produceRate
	var others []entrant
	if s.partitions == 1 {
		rate.goals = slices.Concat(goal(kafkaFlush, results.AtLeast, 1), goal(syncedDisk, results.AtLeast, 0.8))
		others = []entrant{{syncedDisk, func(share float64, note note) error {
			wrote, err := s.writeSynced(s.burst(share, 1))
			note(rate, megabytes(wrote))
			return err
		}}}
	}
	return s.versus(sh, func(y *system, share float64, note note) error {
		cpu, own := y.meter(), ownCPU()
		wrote, err := write(y, s.burst(share, sh.payloads.Size))
		if err != nil {
			return err
		}
		taking, own := cpu.lap(), ownCPU()-own
		if err := y.digest(s.ctx); err != nil {
			return err
		}
		merging := cpu.lap()
		quiesce()
		cpu.lap()
		read, err := y.cursor.CatchUp(s.ctx)
		serving, gibs := cpu.lap(), float64(wrote.Bytes)/gib
		note(rate, megabytes(wrote))
		note(measure{readRate.name, readRate.unit, readRate.goals, !c.detailed}, megabytes(read))
		note(brokerCPU, (taking+merging+serving)/gibs)
		for _, part := range []struct {
			name    string
			seconds float64
		}{{"taking", taking}, {"merging", merging}, {"serving", serving}} {
			note(measure{name: "  " + part.name, unit: "s/GiB", aside: true}, part.seconds/gibs)
		}
		if c.client == nil || c.client == franzGo {
			note(measure{name: "Producers' CPU", unit: "s/GiB", aside: true}, own.Seconds()/gibs)
		}
		return errors.Join(err, cpu.err)
	}, others...)
}

// writeSynced appends to one file, and syncs after every 8 MiB.
func (s *session) writeSynced(f workload.Flood) (wrote workload.Transfer, err error) {
	file, err := os.Create(filepath.Join(s.rig.Dir, "synced"))
	if err != nil {
		return wrote, err
	}
	for began := time.Now(); err == nil && wrote.Bytes < int64(f.Records) && wrote.Took < f.Length; wrote.Took = time.Since(began) {
		_, err = file.Write(s.payloads.Bytes[:bareObjectSize])
		err, wrote.Bytes = errors.Join(err, file.Sync()), wrote.Bytes+bareObjectSize
	}
	return wrote, errors.Join(err, file.Close(), os.Remove(file.Name()))
}

// pacedLength is how long a run at a fixed rate lasts.
const pacedLength = 2500 * time.Millisecond

func (b *bench) paced(share float64) time.Duration {
	return b.scaled(time.Duration(share * float64(pacedLength)))
}

func noteTimes(note note, what string, times []time.Duration, p99 []results.Goal) {
	note(measure{name: what + ", p50", unit: "ms", goals: against(kafkaFlush)}, percentile(times, 50))
	note(measure{name: what + ", p99", unit: "ms", goals: p99}, percentile(times, 99))
}

func acknowledgements(s *session) error {
	return s.versus(shape{payloads: s.payloads}, func(y *system, share float64, note note) error {
		times, err := y.topic.Pace(s.ctx, 10_000, s.wait(s.paced(share)))
		if err != nil {
			return err
		}
		noteTimes(note, "Acknowledgement", times, goal(kafkaFlush, results.AtMost, 0.5))
		_, err = y.cursor.CatchUp(s.ctx)
		return errors.Join(err, y.digest(s.ctx))
	})
}

// tailing has groups follow 5,000 records a second, which leaves ten of them room on two cores.
func tailing(groups int) func(*session) error {
	const perSecond = 5000
	return func(s *session) error {
		return s.versus(shape{payloads: s.payloads}, func(y *system, share float64, note note) error {
			cpu := y.meter()
			load := workload.Tail{PerSecond: perSecond, Records: int(perSecond * s.paced(share).Seconds()), Settled: func() { cpu.lap() }}
			for i := range groups {
				load.Groups = append(load.Groups, fmt.Sprint(y.topic.Name, "-", y.topic.Sent.Records.Load(), "-", i))
			}
			times, err := y.cursor.Tail(s.ctx, load)
			if err := errors.Join(err, y.digest(s.ctx)); err != nil {
				return err
			}
			noteTimes(note, "Delivery", times, against(kafkaFlush))
			note(measure{name: "Broker CPU when tailed", unit: "% of a core", goals: brokerCPU.goals}, 100*cpu.lap()/s.paced(share).Seconds())
			return cpu.err
		})
	}
}

// coldReplay reads a topic from its start, with none of it in the page cache.
func coldReplay(s *session) error {
	return s.versus(shape{payloads: s.payloads}, func(y *system, _ float64, note note) error {
		if y.topic.Sent.Records.Load() == 0 {
			if _, err := y.topic.Flood(s.ctx, workload.Flood{Producers: producers, Records: s.records(1)}); err != nil {
				return err
			}
			if err := y.digest(s.ctx); err != nil {
				return err
			}
			quiesce()
		}
		if err := y.evict(); err != nil {
			return err
		}
		read, err := y.topic.Start().CatchUp(s.ctx)
		note(readRate, megabytes(read))
		return err
	})
}

// startUp times a broker that holds no topics and was stopped cleanly. The
// warm-up formats its storage.
func startUp(s *session) error {
	started := measure{name: "Start to first answer", unit: "ms", goals: goal(kafkaDefaults, results.AtMost, 0.05)}
	f, err := s.rig.NewFrontend(filepath.Join(s.rig.Dir, "bucket"), s.flags...)
	if err != nil {
		return err
	}
	entrants := []entrant{{varve, func(_ float64, note note) error {
		took, err := firstAnswer(s.ctx, f.Endpoint, f.Launch)
		if note(started, milliseconds(took)); err != nil {
			return err
		}
		return f.Stop()
	}}}
	if len(s.systems) > 1 {
		k, err := newKafkaNode(s.rig)
		if err != nil {
			return err
		}
		entrants = append(entrants, entrant{kafkaDefaults, func(_ float64, note note) error {
			took, err := firstAnswer(s.ctx, k.plain, k.launch)
			if note(started, milliseconds(took)); err != nil {
				return err
			}
			if err := k.Stop(); errors.Is(err, rig.ErrStillRunning) { // a JVM always reports the signal
				return err
			}
			return nil
		}})
	}
	return errors.Join(s.closeKafka(), s.contest(entrants...))
}

// tenfold sets a flood of 5 GiB against one of 512 MiB, each on a new broker
// with default flags. Only the larger lasts long enough to pay for merging.
func tenfold(s *session) error {
	const usual = "512 MiB"
	flood := func(gibs float64) func(float64, note) error {
		return func(share float64, note note) error {
			if share < 1 {
				return nil // a new process has nothing to warm
			}
			y, err := s.startVarve(shape{payloads: s.payloads}, "")
			if err != nil {
				return err
			}
			if gibs > 1 {
				s.profile()
			}
			wrote, err := y.topic.Flood(s.ctx, workload.Flood{Producers: producers, Records: s.records(gibs)})
			if err != nil {
				return err
			}
			_, err = y.cursor.CatchUp(s.ctx)
			usage, errUsage := y.process.Usage()
			note(measure{name: "Produce at ten times the data", unit: "MB/s", goals: goal(usual, results.AtLeast, 0.8)}, megabytes(wrote))
			note(measure{name: "Peak memory at ten times the data", unit: "MiB", goals: goal(usual, results.AtMost, 1.25)}, float64(usage.PeakRSSBytes)/mib)
			return errors.Join(err, errUsage, y.remove(s.ctx))
		}
	}
	return errors.Join(s.closeKafka(), s.contest(entrant{"5 GiB", flood(5)}, entrant{usual, flood(0.5)}))
}

// onSlowStore sets a client's tuned settings against its defaults, with Varve on simulated S3.
func onSlowStore(client *library) func(*session) error {
	return func(s *session) error {
		if err := errors.Join(s.closeKafka(), s.startStore()); err != nil {
			return err
		}
		y, err := s.startVarve(shape{payloads: s.payloads}, s.simulatedS3().URL("s3"))
		if err != nil {
			return err
		}
		d, err := s.drive(client)
		if err != nil {
			return err
		}
		defer d.close()
		flood := func(tuned bool) func(float64, note) error {
			return func(share float64, note note) error {
				if share < 1 && !tuned {
					return nil // the tuned run has warmed the client
				}
				wrote, err := d.flood(y, s.burst(share, recordSize), tuned)
				if err != nil {
					return err
				}
				note(measure{name: "Produce on simulated S3", unit: "MB/s", goals: against("default")}, megabytes(wrote))
				_, err = y.cursor.CatchUp(s.ctx)
				return err
			}
		}
		return s.contest(entrant{"tuned", flood(true)}, entrant{"default", flood(false)})
	}
}
