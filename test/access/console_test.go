package access

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"varve/frontend/broker"
	"varve/index"
)

func TestConsoleHidesWhatMayNotBeSeen(t *testing.T) {
	simulate(t, func(f *fixture) {
		s, other := f.newScene(), f.newScene()
		shows := func(path, text string, want bool) {
			t.Helper()
			status, body := f.http(user, http.MethodGet, "/console/api/"+path, nil)
			answer, err := io.ReadAll(body)
			f.must(err)
			f.equal(path, outcomeOf(status), served)
			f.equal(text+" in "+string(answer), strings.Contains(string(answer), text), want)
		}
		f.grant(allow(index.OpDescribe, group(s)))
		shows("topics", `"total":0`, true)
		shows("groups", s.group, true)
		shows("groups", other.group, false)
		shows("groups?sort=lag", s.topic, false)
		shows("group?group="+s.group, s.topic, false)

		f.grant(allow(index.OpDescribe, group(s)), allow(index.OpDescribe, topic(s)))
		shows("topics", s.topic, true)
		shows("topics", other.topic, false)
		shows("groups", s.topic, true)
		shows("group?group="+s.group, s.topic, true)
		shows("topics/"+s.topic, "retention.ms", false)

		f.grant(allow(index.OpDescribe, broker.Cluster), allow(index.OpDescribe, topic(s)), allow(index.OpDescribeConfigs, topic(s)))
		shows("topics/"+s.topic, "retention.ms", true)
		shows("groups", other.group, true) // as in Kafka
		shows("groups", s.topic, false)
	})
}
