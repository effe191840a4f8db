package main

import (
	"errors"
	"time"

	"varve/test/slowstore"
)

// promptMerge keeps a scenario that waits for the last merge from timing the
// merge interval. Under a flood, size starts the others anyway.
const promptMerge = "--merge-interval=2s"

func burst(s *session) error {
	bare, err := s.bareRates()
	if err != nil {
		return err
	}
	if err := s.serveTopic(s.bucket); err != nil {
		return err
	}
	s.profile()
	records := s.records(1)
	took, err := s.flood(records)
	if err != nil {
		return err
	}
	rate := megabytesPerSecond(records*recordSize, took)
	s.report("1 GiB acknowledged", rate, "MB/s", noTarget)
	s.report("  share of the bare upload", 100*rate/bare.upload, "%", atLeast(60))
	return errors.Join(s.reportPeakMemory(atMost(512)), s.readBack(mainTopic))
}

func sustained(s *session) error {
	bare, err := s.bareRates()
	if err != nil {
		return err
	}
	if err := s.serveTopic(s.bucket, promptMerge); err != nil {
		return err
	}
	s.profile()
	records := s.records(10)
	took, err := s.flood(records)
	if err != nil {
		return err
	}
	acked := time.Now()
	if err := s.broker.AwaitMerged(s.ctx); err != nil {
		return err
	}
	rate := megabytesPerSecond(records*recordSize, took+time.Since(acked))
	usage, err := s.broker.Usage()
	if err != nil {
		return err
	}
	share := atLeast(40) // merging writes everything a second time
	if s.partitions == 1 {
		share = atLeast(60)
	}
	cpu := usage.CPU.Seconds() / gibibytes(records)
	s.report("10 GiB acknowledged", megabytesPerSecond(records*recordSize, took), "MB/s", noTarget)
	s.report("10 GiB acknowledged and merged", rate, "MB/s", noTarget)
	s.report("  share of the bare upload", 100*rate/bare.upload, "%", share)
	s.report("broker's CPU, merge included", cpu, "s/GiB", noTarget)
	s.report("  against the bare uploader's", cpu/bare.cpuPerGiB, "times", atMost(3.5))
	return errors.Join(s.reportPeakMemory(noTarget), s.readBack(mainTopic))
}

func putsAtSaturation(s *session) error {
	return s.countPuts(atMost(230), []string{promptMerge}, func() error {
		records := s.records(2)
		took, err := s.flood(records)
		if err == nil {
			s.report("2 GiB acknowledged on simulated S3", megabytesPerSecond(records*recordSize, took), "MB/s", noTarget)
		}
		return err
	})
}

func putsAtTenMBPerSecond(s *session) error {
	return s.countPuts(noTarget, nil, func() error {
		_, err := s.pace(mainTopic, 10_000_000/recordSize, s.wait(s.scaled(20*time.Second)))
		return err
	})
}

// countPuts reports the cost of a load on simulated S3, up to its last merge.
func (s *session) countPuts(goal target, flags []string, load func() error) error {
	if err := s.serveTopic(s.simulatedS3(), flags...); err != nil {
		return err
	}
	s.profile()
	s.proxy.Reset()
	if err := load(); err != nil {
		return err
	}
	if err := s.broker.AwaitMerged(s.ctx); err != nil {
		return err
	}
	counts, gibs := s.proxy.Counts(), gibibytes(int(s.sent[mainTopic].records.Load()))
	puts := counts.Total(slowstore.Put)
	s.report("PUTs, journal and merge included", float64(puts.Requests)/gibs, "per GiB", goal)
	s.report("  of the journal", float64(counts[slowstore.Class{Kind: slowstore.Put, Folder: "journal"}].Requests)/gibs, "per GiB", noTarget)
	s.report("GETs", float64(counts.Total(slowstore.Get).Requests)/gibs, "per GiB", noTarget)
	s.report("bytes written for each byte produced", float64(puts.Bytes)/gib/gibs, "times", noTarget)
	return s.readBack(mainTopic)
}
