package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"varve/protocol/api"
	"varve/protocol/api/apiconnect"
)

const consoleRounds = 20

// consoleScreens times what each screen asks for. Every partition has archived
// and fresh records, and an offset committed by each of some groups.
func consoleScreens(s *session) error {
	if err := s.serveTopic(s.bucket, "--merge-interval=5s"); err != nil {
		return err
	}
	_, err := s.flood(10 * int(s.partitions))
	if err := errors.Join(err, s.commitEverywhere("first", "second", "third"), s.broker.AwaitMerged(s.ctx)); err != nil {
		return err
	}
	if err := s.serve(s.bucket, "--merge-interval=1h"); err != nil {
		return err
	}
	if _, err := s.flood(2 * int(s.partitions)); err != nil {
		return err
	}
	s.profile()
	view := func(path string) func() error {
		return func() error {
			_, err := s.broker.Get("/console/api/" + path)
			return err
		}
	}
	calls := apiconnect.NewVarveClient(http.DefaultClient, "http://"+s.broker.HTTPAddr)
	messages := func() error {
		seekErr := view("topics/" + mainTopic + "/seek?time_ms=1")()
		_, err := calls.Consume(s.ctx, &api.ConsumeRequest{Topic: mainTopic, MaxRecords: 50, Positions: []*api.Position{{Partition: new(int32(0)), Offset: new(int64(0))}}})
		return errors.Join(seekErr, err)
	}
	for _, screen := range []struct {
		name string
		ask  func() error
	}{
		{"overview", view("overview")}, {"topics", view("topics?sort=bytes")}, {"topic", view("topics/" + mainTopic + "?sort=bytes")},
		{"messages", messages}, {"groups", view("groups?sort=lag")}, {"group", view("group?group=first&sort=lag")},
	} {
		var times []time.Duration
		for range consoleRounds {
			began := time.Now()
			if err := screen.ask(); err != nil {
				return fmt.Errorf("%s: %w", screen.name, err)
			}
			times = append(times, time.Since(began))
		}
		s.report(screen.name+", median", percentile(times, 50), "ms", noTarget)
		s.report(fmt.Sprintf("%s, slowest of %d", screen.name, consoleRounds), percentile(times, 99), "ms", atMost(200))
	}
	return nil
}

func (s *session) commitEverywhere(groups ...string) error {
	client, err := s.broker.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	var offsets kadm.Offsets
	for partition := range s.partitions {
		offsets.AddOffset(mainTopic, partition, int64(partition%7), -1)
	}
	for _, group := range groups {
		err = errors.Join(err, kadm.NewClient(client).CommitAllOffsets(s.ctx, group, offsets))
	}
	return err
}
