//go:build e2e

package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

const (
	partitions = 4
	waveSize   = 64 // enough keys for any partitioner to use every partition
)

// scenario takes one library through the life of a group. Records come in
// waves, and each is committed before the group changes, so that no member has
// cause to read an earlier wave again.
type scenario struct {
	check
	library
	name     string // of the topic and of the group
	protocol string
	words    []string
	waves    int
	codecOf  map[string]string // by each line sent
}

func newScenario(c check, l library, protocol string) *scenario {
	return &scenario{
		check: c, library: l, name: l.name + "-" + protocol, protocol: protocol,
		words: l.command(c), codecOf: make(map[string]string),
	}
}

func (s *scenario) play() {
	s.must(cluster.CreateTopic(s.Context(), s.name, partitions))
	backlog := s.produce()
	first := s.join()
	s.expect(backlog, first)

	second := s.join()
	s.awaitMembers(2)
	s.expect(s.produce(), first, second)

	s.leave(first)
	s.awaitMembers(1)
	s.expect(s.produce(), second)

	s.leave(second)
	s.awaitMembers(0)
	backlog = s.produce()
	third := s.join()
	s.expect(backlog, third)
	s.leave(third)

	s.expectCodecsStored()
}

func (s *scenario) start(args ...string) *rig.Process {
	s.Helper()
	p, err := processes.Run(s.words[0], slices.Concat(s.words[1:], args), []string{"PYTHONDONTWRITEBYTECODE=1"})
	s.must(err)
	s.Cleanup(func() {
		p.Kill()
		if s.Failed() {
			s.Logf("%v printed:\n%s", args, ending(strings.ReplaceAll(p.Log(), filler, "…")))
		}
	})
	return p
}

// filler makes even one record worth compressing: clients send a batch as it is otherwise.
var filler = strings.Repeat("varve", 100)

// produce sends a wave with the library's next codec, and gives its lines.
func (s *scenario) produce() (wave []string) {
	s.Helper()
	codec := s.codecs[s.waves%len(s.codecs)]
	s.waves++
	for i := range waveSize {
		line := fmt.Sprintf("key-%d:wave-%d-%s", i, s.waves, filler)
		wave, s.codecOf[line] = append(wave, line), codec
	}
	file := filepath.Join(s.TempDir(), "wave")
	s.must(os.WriteFile(file, []byte(strings.Join(wave, "\n")+"\n"), 0o644))
	s.awaitExit(s.start("produce", cluster.KafkaAddr, s.name, codec, file).Wait)
	return wave
}

func (c check) awaitExit(wait func() error) {
	c.Helper()
	c.await(func() error {
		err := wait()
		if !errors.Is(err, rig.ErrStillRunning) {
			c.must(err)
		}
		return err
	})
}

// member is a running consumer.
type member struct {
	*rig.Process
	taken int // bytes of its log
}

func (s *scenario) join() *member {
	s.Helper()
	return &member{Process: s.start("consume", cluster.KafkaAddr, s.name, s.name, s.protocol)}
}

func (s *scenario) leave(m *member) {
	s.Helper()
	s.awaitExit(m.Stop)
}

type reading struct{ partition, line string }

// news gives the records that the member has printed since the last call.
func (m *member) news() (read []reading) {
	log := m.Log()[m.taken:]
	log = log[:strings.LastIndexByte(log, '\n')+1]
	m.taken += len(log)
	for line := range strings.Lines(log) {
		if words := strings.Fields(line); len(words) == 3 && words[0] == "record" {
			read = append(read, reading{words[1], words[2]})
		}
	}
	return read
}

// expect waits until the members have read and committed the wave. They must
// read nothing else, and each must have partitions of its own.
func (s *scenario) expect(wave []string, members ...*member) {
	s.Helper()
	seen, readers, busy := make(map[string]bool), make(map[string]*member), make(map[*member]bool)
	s.await(func() error {
		committed := s.lag() // first, so that no record can be printed after the last look
		for _, m := range members {
			for _, r := range m.news() {
				if !slices.Contains(wave, r.line) {
					s.Fatalf("read %.30q during wave %d", r.line, s.waves)
				}
				if other := readers[r.partition]; other != nil && other != m {
					s.Fatalf("two members read partition %s during wave %d", r.partition, s.waves)
				}
				seen[r.line], readers[r.partition], busy[m] = true, m, true
			}
		}
		if len(seen) < len(wave) {
			return fmt.Errorf("%d of the %d records of wave %d were read", len(seen), len(wave), s.waves)
		}
		return committed
	})
	if len(readers) != partitions || len(busy) != len(members) {
		s.Fatalf("%d of %d members read wave %d, from %d partitions", len(busy), len(members), s.waves, len(readers))
	}
}

func (s *scenario) lag() error {
	offsets, err := admin.FetchOffsets(s.Context(), s.name)
	if err != nil {
		return err
	}
	var sum int64
	offsets.Each(func(o kadm.OffsetResponse) { sum += max(o.At, 0) })
	if sum != int64(len(s.codecOf)) {
		return fmt.Errorf("the committed offsets add up to %d, want %d", sum, len(s.codecOf))
	}
	return offsets.Error()
}

// awaitMembers waits until so many members have equal shares of the topic.
func (s *scenario) awaitMembers(n int) {
	s.Helper()
	wantState, want := "Empty", []int(nil)
	for range n {
		wantState, want = "Stable", append(want, partitions/n)
	}
	s.await(func() error {
		state, shares, err := s.describe()
		if err == nil && (state != wantState || !slices.Equal(shares, want)) {
			return fmt.Errorf("the group is %s with shares %v, want %s with %v", state, shares, wantState, want)
		}
		return err
	})
}

// describe uses the API of the scenario's protocol, which knows no group of the other.
func (s *scenario) describe() (state string, shares []int, err error) {
	if s.protocol == consumerProtocol {
		groups, err := admin.DescribeConsumerGroups(s.Context(), s.name)
		for _, m := range groups[s.name].Members {
			shares = append(shares, len(m.Assignment[s.name]))
		}
		return groups[s.name].State, shares, errors.Join(err, groups[s.name].Err)
	}
	groups, err := admin.DescribeGroups(s.Context(), s.name)
	for _, m := range groups[s.name].Members {
		share := 0
		if assigned, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				share += len(topic.Partitions)
			}
		}
		shares = append(shares, share)
	}
	return groups[s.name].State, shares, errors.Join(err, groups[s.name].Err)
}

// expectCodecsStored catches a library that silently stops compressing, as some
// do when they dislike the advertised versions.
func (s *scenario) expectCodecsStored() {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	s.must(cluster.Consume(ctx, s.name, int64(len(s.codecOf)), func(r *kgo.Record) error {
		line := string(r.Key) + ":" + string(r.Value)
		if got, want := int(r.Attrs.CompressionType()), s.codecOf[line]; want == "" || got != slices.Index(codecs, want)+1 {
			return fmt.Errorf("%.30q is stored with codec %d, want %q", line, got, want)
		}
		return nil
	}))
}
