package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

// commandRounds is how often a command and franz-go take turns. The best time of each counts.
const commandRounds = 3

// command prepares a run of varve against the session's broker.
func (s *session) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, s.binary, args...)
	cmd.Env = append(rig.StoreEnv(), "VARVE_BROKERS="+s.broker.KafkaAddr, "TMPDIR="+s.rig.Dir)
	return cmd
}

func timeCommand(cmd *exec.Cmd) (time.Duration, error) {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("varve %s: %w: %s", cmd.Args[1], err, &complaints)
	}
	return time.Since(began), nil
}

// compare reports a command's rate beside franz-go's on the same records.
func (s *session) compare(name string, records int, library, command func() (time.Duration, error)) error {
	var best [2]time.Duration
	for round := range commandRounds {
		for i, run := range []func() (time.Duration, error){library, command} {
			took, err := run()
			if err != nil {
				return err
			}
			if round == 0 || took < best[i] {
				best[i] = took
			}
		}
	}
	s.report("1 GiB with franz-go", megabytesPerSecond(records*recordSize, best[0]), "MB/s", noTarget)
	s.report("1 GiB with varve "+name, megabytesPerSecond(records*recordSize, best[1]), "MB/s", noTarget)
	s.report("  share", 100*best[0].Seconds()/best[1].Seconds(), "%", atLeast(70))
	return nil
}

// expectRecords fails unless the main topic has so many.
func (s *session) expectRecords(want int) error {
	got, err := s.broker.Records(s.ctx, mainTopic)
	if err == nil && got != int64(want) {
		err = fmt.Errorf("the topic has %d records, want %d", got, want)
	}
	return err
}

func produceCommand(s *session) error {
	if err := s.serveTopic(s.bucket); err != nil {
		return err
	}
	records, path := s.records(1), filepath.Join(s.rig.Dir, "lines")
	if err := s.writeLines(path, records); err != nil {
		return err
	}
	library := func() (time.Duration, error) {
		began := time.Now()
		p, err := s.load(mainTopic).Producer(s.ctx)
		if err != nil {
			return 0, err
		}
		defer p.Close()
		for i := range records {
			p.Send(new(kgo.Record), i, p.Note)
		}
		err = p.Finish()
		return time.Since(began), err
	}
	err := s.compare("produce", records, library, func() (time.Duration, error) {
		lines, err := os.Open(path)
		if err != nil {
			return 0, err
		}
		defer lines.Close()
		cmd := s.command("produce", mainTopic, "-z", "none")
		cmd.Stdin = lines
		return timeCommand(cmd)
	})
	return errors.Join(err, s.expectRecords(2*commandRounds*records))
}

// writeLines writes the payloads a line each, with their own line endings masked.
func (s *session) writeLines(path string, records int) error {
	masked := s.payloads
	masked.Bytes = bytes.ReplaceAll(bytes.ReplaceAll(masked.Bytes, []byte("\n"), []byte("n")), []byte("\r"), []byte("r"))
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, mib)
	for i := range records {
		_, _ = w.Write(masked.At(i)) // Flush reports it
		_ = w.WriteByte('\n')
	}
	return errors.Join(w.Flush(), file.Sync(), file.Close())
}

// pollAll times a default consumer that does nothing with its records.
func (s *session) pollAll() (time.Duration, error) {
	began := time.Now()
	err := s.broker.Consume(s.ctx, mainTopic, s.sent[mainTopic].records.Load(), func(*kgo.Record) error { return nil })
	return time.Since(began), err
}

// output counts what a command prints, and looks at its memory as it does. The
// peak that the kernel reports on exit would include this process's own.
type output struct {
	cmd                     *exec.Cmd
	bytes, lookAt, peakSize int64
}

func (o *output) Write(p []byte) (int, error) {
	if o.bytes += int64(len(p)); o.bytes > o.lookAt {
		o.lookAt += 4 * mib
		if usage, err := rig.UsageOf(o.cmd.Process.Pid); err == nil { // or else it has just ended
			o.peakSize = max(o.peakSize, usage.PeakRSSBytes)
		}
	}
	return len(p), nil
}

// printsAll runs a command through a pipe, and fails unless it prints a line for
// each record. It gives the command's peak memory in MiB.
func (s *session) printsAll(args ...string) (float64, error) {
	out := &output{cmd: s.command(args...)}
	out.cmd.Stdout = out
	_, err := timeCommand(out.cmd)
	if want := s.sent[mainTopic].records.Load() * (recordSize + 1); err == nil && (out.bytes != want || out.peakSize == 0) {
		err = fmt.Errorf("varve %s printed %d bytes of %d, in %d of memory", args[0], out.bytes, want, out.peakSize)
	}
	return float64(out.peakSize) / mib, err
}

// compareReads gives the command no pipe, whose reader would take a core from it.
func (s *session) compareReads(records int, library func() (time.Duration, error), args ...string) error {
	if _, err := s.printsAll(args...); err != nil {
		return err
	}
	return s.compare(args[0], records, library, func() (time.Duration, error) { return timeCommand(s.command(args...)) })
}

// fill leaves so many GiB merged, so that no merge runs beside what is timed.
func (s *session) fill(gibs float64) (records int, err error) {
	if err := s.serveTopic(s.bucket, promptMerge); err != nil {
		return 0, err
	}
	records = s.records(gibs)
	if _, err := s.flood(records); err != nil {
		return 0, err
	}
	return records, s.broker.AwaitMerged(s.ctx)
}

func consumeCommand(s *session) error {
	records, err := s.fill(1)
	if err != nil {
		return err
	}
	return s.compareReads(records, s.pollAll, "consume", mainTopic, "-o", ":end")
}

// replayCommand sets the command, start-up and all, against a frontend that is
// already running with an empty disk. Both read simulated S3.
func replayCommand(s *session) error {
	records, err := s.archive()
	if err != nil {
		return err
	}
	library := func() (time.Duration, error) {
		if err := s.serve(s.simulatedS3()); err != nil {
			return 0, err
		}
		return s.pollAll()
	}
	return s.compareReads(records, library, "replay", mainTopic, "--bucket", s.simulatedS3().URL("s3"))
}

func consumeMemory(s *session) error {
	if _, err := s.fill(10); err != nil {
		return err
	}
	peak, err := s.printsAll("consume", mainTopic, "-o", ":end")
	if err == nil {
		s.report("peak resident memory of consume, 10 GiB", peak, "MiB", atMost(256))
	}
	return err
}
