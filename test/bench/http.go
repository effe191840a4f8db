package main

import (
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"varve/protocol/api"
	"varve/protocol/api/apiconnect"
)

func httpProtobuf(s *session) error { return s.httpCalls("HTTP, protobuf", atLeast(70)) }

func httpJSON(s *session) error { return s.httpCalls("HTTP, JSON", noTarget, connect.WithProtoJSON()) }

// httpCalls uses the generated client over HTTP/1.1, with a connection for each call in flight.
func (s *session) httpCalls(name string, share target, options ...connect.ClientOption) error {
	const inFlight = producers * callsInFlight / 2
	transport := &http.Transport{MaxIdleConnsPerHost: inFlight}
	defer transport.CloseIdleConnections()
	dial := func() apiconnect.VarveClient {
		return apiconnect.NewVarveClient(&http.Client{Transport: transport}, "http://"+s.broker.HTTPAddr, options...)
	}
	flood := func(records int) (time.Duration, error) {
		var running errgroup.Group
		running.SetLimit(inFlight)
		c, began := dial(), time.Now()
		for first := 0; first < records; first += recordsPerCall {
			running.Go(func() error { return s.publishOverHTTP(c, first, min(recordsPerCall, records-first)) })
		}
		err := running.Wait()
		return time.Since(began), err
	}
	return s.besideFranz(name, flood, func() error { return s.readBackWith(dial().Consume) }, share)
}

func (s *session) publishOverHTTP(c apiconnect.VarveClient, first, count int) error {
	request := &api.PublishRequest{Topic: mainTopic, Records: make([]*api.NewRecord, count)}
	for i := range count {
		request.Records[i] = &api.NewRecord{Partition: new(int32(first+i) % s.partitions), Value: s.payloads.At(first + i)}
	}
	published, err := c.Publish(s.ctx, request)
	for i, r := range published.GetReceipts() {
		s.sent[mainTopic].add(&kgo.Record{Partition: r.GetPartition(), Offset: r.GetOffset(), Value: request.Records[i].Value})
	}
	return err
}
