package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"varve/frontend/broker"
	"varve/protocol/batch"
)

func TestEveryEventsIDResumesWithExactlyTheRest(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.call(200, "", "CreateTopic", `{"topic":"t","partitionCount":3}`)
		const count = 9
		for i := range count {
			f.expect(200, "offset", fmt.Sprintf("POST /v1/topics/t/records?partition=%d", i%3), "\n\nid: 0\r\ndata: forged\n\n")
		}
		var events []map[string]string
		for next := f.follow("/v1/topics/t/events"); len(events) <= count; {
			events = append(events, next())
		}
		for i, from := range events {
			next := f.follow("/v1/topics/t/events?from=end", "Last-Event-ID", from["id"])
			next()
			for _, want := range events[i+1:] {
				if got := next(); !maps.Equal(got, want) || !json.Valid([]byte(got["data"])) {
					f.Fatalf("after %s came %v, want %v", from["id"], got, want)
				}
			}
			if got := next(); got[""] != "keep-alive" || got["id"] != events[count]["id"] {
				f.Fatalf("after the last record came %v", got)
			}
		}
	})
}

func TestAStreamFollowsItsTopicUntilItIsDeleted(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(200, "offset", "POST /v1/topics/t/records", "old")
		next := f.follow("/v1/topics/t/events?from=END")
		expect := func(field, text string) {
			f.Helper()
			for range 3 { // keep-alives may come first
				if strings.Contains(next()[field], text) {
					return
				}
			}
			f.Fatalf("no %s with %s", field, text)
		}
		for range 20 { // outlasts every timeout of a request
			expect("id", "/0:1")
		}
		f.expect(200, "offset", "POST /v1/topics/t/records?key=%FF&header=a:b:c&tombstone", "")
		expect("data", `"key_base64":"/w==","value":null,"headers":[{"key":"a","value":"b:c"}]`)

		admin, err := f.node.Broker.Visit(f.Context())
		f.must(err)
		_, err = admin.GrowTopics(f.Context(), []broker.Growth{{Topic: "t", Total: 2}}, false)
		f.must(err)
		f.expect(200, "offset", "POST /v1/topics/t/records?partition=1", "")
		expect("data", `"key":null,"value":""`)
		f.call(200, "", "DeleteTopic", `{"topic":"t"}`)
		expect("data", "STATUS_UNKNOWN_TOPIC")
	})
}

func TestAStreamEndsWhenTheFrontendTurnsUnready(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.call(200, "", "CreateTopic", `{"topic":"t"}`)
		next := f.follow("/v1/topics/t/events")
		next()
		f.closeNode()
		if event := next(); len(event) != 0 {
			f.Errorf("the stream went on with %v", event)
		}
	})
}

func FuzzEventID(f *testing.F) {
	f.Add("0a1b2c3d/0:5,1:9223372036854775807")
	f.Fuzz(func(t *testing.T, id string) {
		mark, offsets, err := parseID(id)
		if err != nil {
			return
		}
		var positions []broker.Position
		for number, offset := range offsets {
			positions = append(positions, broker.Position{Partition: broker.PartitionRef{Number: number}, Offset: offset})
		}
		if _, again, err := parseID(string(appendID(nil, mark, positions))); err != nil || !maps.Equal(offsets, again) {
			t.Errorf("%v became %v, %v", offsets, again, err)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("key=%00&partition=1&header=a:b&timestamp_ms=5&tombstone=true")
	f.Add("from=7&partition=1,2")
	f.Fuzz(func(t *testing.T, query string) {
		if r, _, err := parseRecord(query); err == nil && (r.GetPartition() < 0 || r.GetTimestampMs() < 0) {
			t.Errorf("got %v", r)
		}
		if from, partitions, err := parseFollow(query); err == nil && (from < broker.Earliest || len(partitions) > 0 && partitions[0] < 0) {
			t.Errorf("got %d, %v", from, partitions)
		}
	})
}

func FuzzRecordStaysOnOneLine(f *testing.F) {
	f.Add([]byte("a\r\n\nid: 1"))
	f.Add([]byte("\xff\x00"))
	f.Fuzz(func(t *testing.T, value []byte) {
		line := appendRecord(nil, 0, &batch.Record{Value: value, Headers: []batch.Header{{Key: string(value)}}}, func(b []byte) []byte { return b })
		var got struct {
			Value  string
			Base64 []byte `json:"value_base64"`
		}
		if err := json.Unmarshal(line, &got); err != nil || bytes.ContainsAny(line, "\r\n") || got.Value+string(got.Base64) != string(value) {
			t.Errorf("%q became %s, %v", value, line, err)
		}
	})
}

func TestAnEventSourceIsToldToComeBackWhileTheFrontendIsUnavailable(t *testing.T) {
	simulate(t, func(f *fixture) {
		const path = "/v1/topics/t/events"
		comesBack := func(when string) {
			f.Helper()
			status, reply := f.open("GET", path, "", "Accept", eventStream)
			body, err := io.ReadAll(reply)
			if err != nil || status != 200 || !bytes.HasPrefix(body, []byte("retry: 1000\n: {")) || bytes.Count(body, []byte("\n")) != 2 {
				f.Errorf("%s it got %d %q, %v; want 200, a delay, a comment and no event", when, status, body, err)
			}
			f.expect(503, "STATUS_UNAVAILABLE", "GET "+path, "")
			f.expect(503, "STATUS_UNAVAILABLE", "POST /v1/topics/t/records", "", "Accept", eventStream)
		}
		f.expect(404, "STATUS_UNKNOWN_TOPIC", "GET "+path, "", "Accept", eventStream)
		f.server.Open(nil)
		comesBack("before the start")
		f.server.Open(f.node.Broker)
		f.must(f.server.Drain(f.Context()))
		comesBack("after the drain")
	})
}
