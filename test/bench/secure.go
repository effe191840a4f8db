package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/certs"
)

// certsHost lets a session make certificates.
type certsHost struct{ dir string }

func (h certsHost) TempDir() string { return h.dir }
func (certsHost) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

// overTLS writes and reads the same records in the clear and then under TLS.
func overTLS(s *session) error {
	ca := certs.New(certsHost{s.rig.Dir})
	pair, records := ca.Server(), s.records(1)
	for _, mode := range []string{"plain", "TLS"} {
		bucket, flags := s.bucket, []string{"--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile, "--tls-except", "http"}
		if bucket.Prefix = mode; mode == "plain" {
			flags = nil
		}
		if err := s.serve(bucket, flags...); err != nil {
			return err
		}
		if flags != nil {
			s.broker.Options = []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig())}
			s.profile()
		}
		if err := s.createTopic(mainTopic); err != nil {
			return err
		}
		took, err := s.flood(records)
		if err != nil {
			return err
		}
		s.report(mode+", produced", megabytesPerSecond(records*recordSize, took), "MB/s", noTarget)
		began := time.Now()
		if err := s.readBack(mainTopic); err != nil {
			return err
		}
		s.report(mode+", consumed", megabytesPerSecond(records*recordSize, time.Since(began)), "MB/s", noTarget)
	}
	return nil
}

// underQuota has producers, and then a consumer, go as fast as one user's quota lets them.
func underQuota(s *session) error {
	const rate = 16 * mib
	if err := s.serveTopic(s.bucket); err != nil {
		return err
	}
	admin, err := s.broker.Client()
	if err != nil {
		return err
	}
	defer admin.Close()
	altered, err := kadm.NewClient(admin).AlterClientQuotas(s.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user"}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: rate}, {Key: "consumer_byte_rate", Value: rate}},
	}})
	if err != nil || altered[0].Err != nil {
		return fmt.Errorf("set the quota: %v, %w", altered, err)
	}
	records := int(max(s.scaled(30*time.Second), 10*time.Second).Seconds() * rate / recordSize)
	measure := func(what string, done *atomic.Int64, work func() error) error {
		perSecond, err := steadyRate(done, work)
		if share := 100 * perSecond * recordSize / rate; err == nil {
			s.report(what+", share of the quota", share, "%", noTarget)
			s.report("  distance from it", max(share-100, 100-share), "%", atMost(10))
		}
		return err
	}
	err = measure("produced", &s.sent[mainTopic].records, func() error {
		_, err := s.flood(records)
		return err
	})
	if err != nil {
		return err
	}
	var read atomic.Int64
	return measure("consumed", &read, func() error {
		return s.broker.Consume(s.ctx, mainTopic, int64(records), func(*kgo.Record) error { read.Add(1); return nil })
	})
}

// steadyRate gives how fast work raises a count: the slope of a line fitted to samples,
// since the count moves in steps of whole requests. It leaves out the first seconds,
// which spend what a quota lets a client save up.
func steadyRate(count *atomic.Int64, work func() error) (perSecond float64, err error) {
	finished := make(chan error, 1)
	go func() { finished <- work() }()
	var n, sumT, sumC, sumTT, sumTC float64
	for began := time.Now(); ; {
		select {
		case err := <-finished:
			return (n*sumTC - sumT*sumC) / (n*sumTT - sumT*sumT), err
		case <-time.After(20 * time.Millisecond):
		}
		if t, c := time.Since(began).Seconds(), float64(count.Load()); t > 2 {
			n, sumT, sumC, sumTT, sumTC = n+1, sumT+t, sumC+c, sumTT+t*t, sumTC+t*c
		}
	}
}
