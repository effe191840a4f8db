package web

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestConsoleViews(t *testing.T) {
	simulate(t, func(f *fixture) {
		const api = "GET /console/api/"
		f.call(http.StatusOK, "wide", "CreateTopic", `{"topic":"wide","partitionCount":120}`)
		for i := range 3 {
			f.expect(http.StatusOK, "offset", fmt.Sprintf("POST /v1/topics/wide/records?partition=70&timestamp_ms=%d", 1000*(i+1)), "hello")
		}
		f.call(http.StatusOK, "", "CommitOffsets", `{"group":"a/b","topic":"wide","positions":[{"partition":0,"offset":0},{"partition":70,"offset":1}]}`)
		f.expect(http.StatusOK, `"name":"wide","partitions":120,"offsets":3`, api+"topics?filter=+WI", "")
		f.expect(http.StatusOK, `"total":120,"page":2`, api+"topics/wide?page=99", "")
		f.expect(http.StatusOK, `"rows":[{"partition":70,"start":0,"end":3`, api+"topics/wide?sort=bytes", "")
		f.expect(http.StatusOK, `"partition":70,"start":0,"end":3,"offset":1`, api+"topics/wide/seek?time_ms=1001", "")
		f.expect(http.StatusOK, `"offset":3`, api+"topics/wide/seek?time_ms=3001", "")
		f.expect(http.StatusOK, `"topics":["wide"],"topicCount":1,"partitions":2,"lag":2`, api+"groups", "")
		f.expect(http.StatusOK, `"rows":[{"topic":"wide","partition":70`, api+"group?group=a/b&sort=lag", "")
		time.Sleep(3 * time.Second)
		f.expect(http.StatusOK, `"history":[{"produced":109.5,`, api+"overview", "") // three batches of 73 bytes, in two seconds

		f.expect(http.StatusBadRequest, "no such group", api+"group?group=other", "")
		f.expect(http.StatusBadRequest, "cannot be sorted", api+"topics?sort=colour", "")
		f.expect(http.StatusBadRequest, "want a number", api+"topics?page=-1", "")
		f.expect(http.StatusNotFound, "UNKNOWN_PARTITION", api+"topics/wide/seek?partition=120", "")
		f.expect(http.StatusNotFound, "UNKNOWN_TOPIC", api+"topics/other", "")
	})
}

func TestConsoleFiles(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(http.StatusOK, "main.js", "GET /", "", "Accept", "text/html")
		f.expect(http.StatusOK, "main.js", "GET /console", "")
		f.expect(http.StatusNotFound, "", "GET /console/%2e%2e/console.go", "")
		f.server.cfg.ProbesOnly = true
		f.expect(http.StatusForbidden, "probes-only", "GET /console/", "")
		f.expect(http.StatusForbidden, "probes-only", "GET /console/api/overview", "")
	})
}

func FuzzParseView(f *testing.F) {
	f.Add("group=a%2Fb&sort=lag&page=2&partition=7&time_ms=1&filter=x")
	f.Fuzz(func(t *testing.T, raw string) {
		if q, err := parseView(raw); err == nil && (q.Page < 0 || q.TimeMillis < -1 || q.Partition < -1 || int64(int32(q.Partition)) != q.Partition) {
			t.Fatalf("%q gave %+v", raw, q)
		}
	})
}
