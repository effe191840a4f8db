package main

import (
	"time"

	"varve/test/slowstore"
)

// trickle is the records a second at which latency is measured.
const trickle = 1000

func latencyOnMinIO(s *session) error {
	smallPut, err := s.smallPutTime()
	if err != nil {
		return err
	}
	s.bucket.Prefix = "varve" // away from the small objects
	if err := s.serveTopic(s.bucket); err != nil {
		return err
	}
	s.profile()
	times, err := s.pace(mainTopic, trickle, s.wait(s.scaled(5*time.Second)))
	if err != nil {
		return err
	}
	s.report("one small PUT, p50", smallPut, "ms", noTarget)
	s.report("acknowledgement at 1,000 records/s, p50", percentile(times, 50), "ms", noTarget)
	s.report("  against one small PUT", percentile(times, 50)/smallPut, "times", atMost(3))
	s.report("acknowledgement, p99", percentile(times, 99), "ms", noTarget)
	return s.readBack(mainTopic)
}

func latencyOnS3(s *session) error {
	if err := s.serveTopic(s.simulatedS3()); err != nil {
		return err
	}
	s.profile()
	var puts int64
	length := s.scaled(30 * time.Second)
	times, err := s.pace(mainTopic, trickle, func() (err error) {
		puts, err = s.putsDuring(length)
		return err
	})
	if err != nil {
		return err
	}
	s.report("acknowledgement at 1,000 records/s, p50", percentile(times, 50), "ms", atMost(175))
	s.report("acknowledgement, p99", percentile(times, 99), "ms", atMost(330))
	s.report("PUTs (about 10)", float64(puts)/length.Seconds(), "per s", atMost(11))
	return s.readBack(mainTopic)
}

// idle watches a broker that has taken a little traffic and merged it.
func idle(s *session) error {
	if err := s.serveTopic(s.simulatedS3(), promptMerge); err != nil {
		return err
	}
	if _, err := s.pace(mainTopic, trickle, s.wait(time.Second)); err != nil {
		return err
	}
	if err := s.broker.AwaitMerged(s.ctx); err != nil {
		return err
	}
	s.profile()
	length := s.scaled(15 * time.Second)
	puts, err := s.putsDuring(length)
	if err != nil {
		return err
	}
	usage, err := s.broker.Usage()
	if err != nil {
		return err
	}
	s.report("PUTs in "+length.String(), float64(puts), "", atMost(0))
	s.report("resident memory", float64(usage.RSSBytes)/mib, "MiB", atMost(40))
	return s.readBack(mainTopic)
}

func (s *session) putsDuring(d time.Duration) (int64, error) {
	s.proxy.Reset()
	err := s.wait(d)()
	return s.proxy.Counts().Total(slowstore.Put).Requests, err
}
