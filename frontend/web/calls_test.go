package web

import (
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"

	"varve/protocol/api"
	"varve/protocol/api/apiconnect"
)

func TestEveryCallInJSON(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.call(200, `{"protocolVersion":1}`, "Ping", `{}`)
		f.call(200, `{"principal":"anonymous"}`, "Authenticate", `{"token":"x"}`)
		f.call(200, `"partitionCount":2`, "CreateTopic", `{"topic":"t","partition_count":2,"configs":{"retention.ms":"60000"}}`)
		f.call(409, "already exists", "CreateTopic", `{"topic":"t"}`)
		f.call(200, `[{"partition":1,"offset":"0"},{"partition":1,"offset":"1"}]`, "Publish",
			`{"topic":"t","records":[{"partition":1,"key":"","headers":[{"key":"h"}]},{"partition":1,"value":""}]}`)
		f.call(200, `{"records":[{"key":"","headers":[{"key":"h"}],"partition":1`, "Consume", `{"topic":"t"}`)
		f.call(200, `{"records":[{"value":"","partition":1`, "Consume", `{"topic":"t","positions":[{"partition":1,"offset":1}]}`)
		f.call(200, `{"next":[{"partition":1,"offset":"2"}]}`, "Consume", `{"topic":"t","positions":[{"partition":1,"offset":-1}],"waitMs":60000}`)
		f.call(400, "out_of_range", "Consume", `{"topic":"t","positions":[{"offset":1}]}`)
		f.call(200, `{}`, "CommitOffsets", `{"group":"g","topic":"t","positions":[{"partition":1,"offset":2}]}`)
		f.call(400, "no name", "CommitOffsets", `{"topic":"t","positions":[{}]}`)
		f.call(200, `[{"partition":0,"offset":"-2"},{"partition":1,"offset":"2"}]`, "FetchOffsets", `{"group":"g","topic":"t"}`)
		f.call(200, `[{"partition":1,"offset":"1"}]`, "DeleteRecords", `{"topic":"t","before":[{"partition":1,"offset":1}]}`)
		f.call(200, `{"partition":1,"startOffset":"1","endOffset":"2"}`, "Metadata", `{"topics":["t","t"]}`)
		f.call(200, `"name":"t"`, "Metadata", `{}`)
		f.call(200, `{"name":"retention.ms","value":"60000"}`, "DescribeConfigs", `{"topic":"t"}`)
		f.call(200, `"value":"compact"}`, "AlterConfigs", `{"topic":"t","set":{"cleanup.policy":"compact"},"unset":["retention.ms"]}`)
		f.call(400, "compacted", "DeleteRecords", `{"topic":"t","before":[{}]}`)
		f.call(400, "unknown field", "Publish", `{"topik":"t"}`)
		f.call(200, `{}`, "DeleteTopic", `{"topic":"t"}`)
		f.call(404, "unknown topic", "Consume", `{"topic":"t"}`)
	})
}

func TestAPartlyStoredPublishFailsWithItsReceipts(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, err := f.calls.Publish(f.Context(), &api.PublishRequest{Topic: "t", Records: []*api.NewRecord{{}, {Partition: new(int32(7))}}})
		failure, ok := errors.AsType[*connect.Error](err)
		if !ok || failure.Code() != connect.CodeNotFound || len(failure.Details()) != 1 {
			f.Fatal(err)
		}
		detail, err := failure.Details()[0].Value()
		f.must(err)
		got := detail.(*api.Answer).GetPublish().GetReceipts()
		if len(got) != 2 || got[0].Offset == nil || got[1].Offset != nil || got[1].GetStatus() != api.Status_STATUS_UNKNOWN_PARTITION {
			f.Errorf("got %v", got)
		}
	})
}

func TestReflectionNamesTheService(t *testing.T) {
	simulate(t, func(f *fixture) {
		stream := grpcreflect.NewClient(f.h2, base, connect.WithGRPC()).NewStream(f.Context())
		defer stream.Close()
		if files, err := stream.FileContainingSymbol(apiconnect.VarveName); err != nil || len(files) != 1 {
			f.Errorf("got %d files, %v", len(files), err)
		}
	})
}

func TestADrainAnswersWaitsAndEndsStreams(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.call(200, "", "CreateTopic", `{"topic":"t"}`)
		next, waited := f.follow("/v1/topics/t/events"), make(chan error)
		next()
		go func() {
			_, err := f.calls.Consume(f.Context(), &api.ConsumeRequest{Topic: "t", Positions: []*api.Position{{}}, WaitMs: 60_000})
			waited <- err
		}()
		synctest.Wait()
		f.must(f.server.Drain(f.Context()))
		f.must(<-waited)
		if event := next(); len(event) != 0 {
			f.Errorf("the stream went on with %v", event)
		}
		f.expect(503, "shutting down", "POST /v1/topics/t/records", "late")
		f.expect(200, "ok", "GET /healthz", "")
	})
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	var packed bytes.Buffer
	huge := strings.Repeat(" ", api.MaxCallBytes+1)
	packer := gzip.NewWriter(&packed)
	if _, err := packer.Write([]byte(huge)); err != nil || packer.Close() != nil {
		t.Fatal(err)
	}
	simulate(t, func(f *fixture) {
		const post = "POST /v1/topics/t/records"
		f.expect(403, "cross-origin", post, "", "Origin", "http://elsewhere.example")
		f.expect(403, "permission_denied", "POST /varve.v1.Varve/DeleteTopic", "{}", "Sec-Fetch-Site", "cross-site", "Content-Type", "application/json")
		f.expect(403, "--http-hosts", "GET /metrics", "", "Host", "notwild.example")
		f.expect(200, "ok", "GET /healthz", "", "Host", "notwild.example")
		for _, host := range []string{"a.wild.example", "VARVE.example.:80", "[::1]:8092", "localhost"} {
			f.expect(200, "varve_http", "GET /metrics", "", "Host", host)
		}
		f.expect(413, "TOO_LARGE", post, packed.String(), "Content-Encoding", "gzip")
		f.expect(429, "larger than", "POST /varve.v1.Varve/Ping", packed.String(), "Content-Encoding", "gzip", "Content-Type", "application/json")
		f.expect(400, "unknown parameter", post+"?kee=1", "")
		f.expect(400, "want a number", post+"?partition=-1", "")
		f.expect(400, "name:value", post+"?header=x", "")
		f.expect(400, "no body", post+"?tombstone", "x")
		f.expect(400, "INVALID_TOPIC", "POST /v1/topics/a%0Ab/records", "")
		f.expect(404, "UNKNOWN_TOPIC", "GET /v1/topics/t/events", "")
		f.expect(413, "max.message.bytes", post, huge[:2<<20])
		f.expect(200, `"offset":0`, post+"/", "", "Origin", base)
		f.expect(400, "OUT_OF_RANGE", "GET /v1/topics/t/events?from=2", "")
		f.expect(404, "UNKNOWN_PARTITION", "GET /v1/topics/t/events?partition=0,1", "")
		f.expect(400, "Last-Event-ID", "GET /v1/topics/t/events", "", "Last-Event-ID", "7")
		f.expect(404, "another topic", "GET /v1/topics/t/events", "", "Last-Event-ID", "other/0:0")
	})
}

func TestEveryFailureHasItsCodes(t *testing.T) {
	for number, name := range api.Status_name {
		if _, found := codes[api.Status(number)]; !found && api.Status(number) > api.Status_STATUS_NO_NEW_MESSAGES {
			t.Errorf("%s has none", name)
		}
	}
}

// Short requests share cursors, so readers of one partition must not disturb each other.
func TestInterleavedReadersEachGetEveryRecordOnce(t *testing.T) {
	simulate(t, func(f *fixture) {
		const count = 30
		publish := &api.PublishRequest{Topic: "t"}
		for i := range count {
			publish.Records = append(publish.Records, &api.NewRecord{Value: []byte{byte(i)}})
		}
		_, err := f.calls.Publish(f.Context(), publish)
		f.must(err)
		readers := []*api.ConsumeRequest{{Topic: "t", MaxRecords: 1}, {Topic: "t", MaxRecords: 2}, {Topic: "t", MaxRecords: 7}}
		got := make([]int, len(readers))
		for range count {
			for i, reader := range readers {
				read, err := f.calls.Consume(f.Context(), reader)
				f.must(err)
				for _, r := range read.GetRecords() {
					if got[i]++; int(r.GetValue()[0]) != got[i]-1 {
						f.Fatalf("reader %d got %v as its record %d", i, r, got[i])
					}
				}
				reader.Positions = read.GetNext()
			}
		}
		if got[0] != count || got[1] != count || got[2] != count {
			f.Errorf("they got %v records", got)
		}
	})
}
