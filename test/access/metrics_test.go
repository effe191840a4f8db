package access

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/frontend/web"
	"varve/index"
	"varve/storage/objstore"
)

// scraper adds a frontend whose HTTP listener exports its broker's metrics.
func (f *fixture) scraper(name string, cfg web.Config) func(who string) string {
	cfg.Metrics, cfg.Hosts = prometheus.NewRegistry(), []string{name}
	b := f.start(name, objstore.Options{}, func(c *node.Config) { c.Metrics = cfg.Metrics })
	cfg.Ready = b.Ready
	server, l, served := web.NewServer(cfg), f.network.Listen(name+":8093"), make(chan error)
	server.Open(b)
	go func() { served <- server.Serve(l) }()
	f.Cleanup(func() {
		server.Shutdown(f.Context())
		f.must(<-served)
	})
	return func(who string) string {
		client, err := b.Visit(f.Context())
		f.must(err)
		defer client.Close()
		_, err = client.GroupLags(f.Context(), nil) // for its barrier
		f.must(err)

		request, err := http.NewRequestWithContext(f.Context(), http.MethodGet, "http://"+name+":8093/metrics", nil)
		if f.must(err); who != nobody {
			request.SetBasicAuth(who, password)
		}
		reply, err := (&http.Transport{DialContext: f.network.DialClient, DisableKeepAlives: true}).RoundTrip(request)
		f.must(err)
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		f.must(err)
		f.equal("the status of a scrape", reply.StatusCode, http.StatusOK)
		return string(page)
	}
}

func TestMetricsNameOnlyWhatTheScraperMayDescribe(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		private, public := f.scraper("private", web.Config{}), f.scraper("public", web.Config{PublicMetrics: true})
		probes := f.scraper("probes", web.Config{PublicMetrics: true, ProbesOnly: true})
		check := func(what, page string, named bool) {
			f.Helper()
			f.equal(what+": the count, the group, the topic",
				[]bool{strings.Contains(page, `varve_groups{state="empty"} 1`), strings.Contains(page, s.group), strings.Contains(page, s.topic)},
				[]bool{true, named, named})
		}
		check("the administrator", private(admin), true)
		check("the administrator, in public", public(admin), true)
		check("a stranger", public(nobody), false)
		check("with probes only", probes(admin), false)

		ofGroup, ofTopic := allow(index.OpDescribe, group(s)), allow(index.OpDescribe, topic(s))
		f.grant(ofGroup)
		check("with the group alone", private(user), false)
		f.grant(ofTopic)
		check("with the topic alone", private(user), false)
		f.grant(ofGroup, ofTopic)
		check("with both", private(user), true)
	})
}

func TestMetricsNameABoundedNumberOfGroupsHoweverSpelt(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		commit := func(group string, offset int64) {
			request := kmsg.Request(s.commit()).(*kmsg.OffsetCommitRequest)
			request.Group, request.Topics[0].Partitions[0].Offset = group, offset
			f.admin.succeed(request)
		}
		commit(s.group, 1)
		for i := range 1000 {
			commit(fmt.Sprint("current-", i), 1)
		}
		commit("\xff", 0)
		commit(`"\xff"`, 0)
		commit("late\n\"", 0)

		page := f.scraper("second", web.Config{})(admin)
		f.equal("series", strings.Count(page, "\nvarve_group_lag_offsets{"), 1000)
		f.equal("series that lag", strings.Count(page, `,topic="`+s.topic+"\"} 1\n"), 3)
		f.equal("the rest are counted", strings.Contains(page, "\nvarve_group_lag_omitted_series 4\n"), true)
	})
}

func TestLagCountsOnlyOffsetsThatAreHeld(t *testing.T) {
	for committed, want := range map[int64]int64{0: 10, 5: 10, 12: 3, 15: 0, 99: 0} {
		if got := broker.Lag(committed, 5, 15); got != want {
			t.Errorf("from %d in [5, 15): lag %d, want %d", committed, got, want)
		}
	}
}
