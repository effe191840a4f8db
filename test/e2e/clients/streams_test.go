//go:build e2e

package clients

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

const users = 30

// clickStream feeds programs/WithStreams.java, and knows what it must count.
type clickStream struct {
	check
	*rig.Cluster
	client *kgo.Client
	app    *rig.Process
	began  time.Time
	sent   int
	want   map[string]int // by region and minute
}

func TestStreamsCountsExactlyThroughKillsAndRestoresItsState(t *testing.T) {
	t.Parallel()
	s := newClickStream(check{t})
	s.startApp()
	s.click()
	s.expectCounts()

	for _, m := range s.Members { // the sequencer is among them, at least once
		stop := s.keepClicking()
		s.awaitCounts(s.sent + 1)
		s.must(m.Wipe())
		s.must(m.Launch())
		_, err := s.Settle()
		s.must(err)
		stop()
	}
	s.expectCounts()

	s.app.Kill()
	s.awaitCompacted(&s.Endpoint, "clicks-counts-changelog")
	s.startApp()
	s.await(func() error {
		restored := 0
		for _, match := range regexp.MustCompile(`(?m)^restored counts (\d+)$`).FindAllStringSubmatch(s.app.Log(), 2) {
			n, _ := strconv.Atoi(match[1])
			restored += n
		}
		if restored != len(s.want) {
			return fmt.Errorf("%d records were restored, want one for each of %d counts", restored, len(s.want))
		}
		return nil
	})
	s.click()
	s.expectCounts()
	t.Logf("%d clicks in %d counts", s.sent, len(s.want))
}

// newClickStream starts a cluster of its own, whose frontends may be killed.
func newClickStream(c check) *clickStream {
	own, err := rig.ForTest(c, binary).StartCluster(c.Context(), clusterConfig)
	c.must(err)
	s := &clickStream{
		check: c, Cluster: own, client: c.client(&own.Endpoint),
		began: time.Now().Add(-time.Hour).Truncate(time.Minute), want: make(map[string]int),
	}
	for _, topic := range []string{"regions", "clicks", "counts"} {
		s.must(own.CreateTopic(c.Context(), topic, 2))
	}
	for user := range users { // earlier than any click, so that the join has one right answer
		record := &kgo.Record{Topic: "regions", Key: fmt.Append(nil, user), Value: []byte(regionOf(user)), Timestamp: s.began.Add(-time.Minute)}
		s.must(s.client.ProduceSync(c.Context(), record).FirstErr())
	}
	return s
}

func regionOf(user int) string { return fmt.Sprint("region-", user%7) }

// startApp gives each run an empty state directory.
func (s *clickStream) startApp() {
	s.Helper()
	s.must(compileJava())
	s.app = s.startKafkaTool("programs.WithStreams", s.KafkaAddr, s.TempDir())
}

// nextClick goes round five minutes, so that every wave adds to old counts.
func (s *clickStream) nextClick(n int) *kgo.Record {
	user, minute := n%users, s.began.Add(time.Duration(n/users%5)*time.Minute)
	s.want[fmt.Sprintf("%s@%d", regionOf(user), minute.UnixMilli())]++
	return &kgo.Record{Topic: "clicks", Key: fmt.Append(nil, user), Value: fmt.Append(nil, n), Timestamp: minute}
}

func (s *clickStream) click() {
	s.Helper()
	var wave []*kgo.Record
	for range 10 * users {
		wave, s.sent = append(wave, s.nextClick(s.sent)), s.sent+1
	}
	s.must(s.client.ProduceSync(s.Context(), wave...).FirstErr())
}

// keepClicking keeps the application inside transactions. It owns s.want until it is stopped.
func (s *clickStream) keepClicking() (stop func()) {
	stopped, sent := make(chan struct{}), make(chan int, 1)
	go func(n int) {
		defer func() { sent <- n }()
		for ; ; n++ {
			select {
			case <-stopped:
				return
			case <-s.Context().Done():
				return
			case <-time.After(10 * time.Millisecond):
				s.client.Produce(s.Context(), s.nextClick(n), nil) // one that fails is missing from the counts
			}
		}
	}(s.sent)
	return func() {
		close(stopped)
		s.sent = <-sent
	}
}

func (s *clickStream) awaitCounts(n int) (counts []*kgo.Record) {
	s.Helper()
	s.await(func() (err error) {
		if strings.Contains(s.app.Log(), "state ERROR") {
			s.Fatal("the application has failed")
		}
		if counts, err = s.readToEnd(&s.Endpoint, "counts", kgo.ReadCommitted()); err == nil && len(counts) < n {
			return fmt.Errorf("%d of %d clicks are counted", len(counts), n)
		}
		return err
	})
	return counts
}

// expectCounts demands that each count went up by ones, to the right number.
func (s *clickStream) expectCounts() {
	s.Helper()
	got := make(map[string]int)
	for _, r := range s.awaitCounts(s.sent) {
		key := string(r.Key)
		if got[key]++; string(r.Value) != strconv.Itoa(got[key]) {
			s.Fatalf("count number %d of %s is %s", got[key], key, r.Value)
		}
	}
	if !maps.Equal(got, s.want) {
		s.Fatalf("the counts are %v, want %v", got, s.want)
	}
}
