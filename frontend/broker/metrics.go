package broker

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"varve/index"
)

const (
	// maxLagSeries bounds the pairs of a group and a topic that a scrape names.
	maxLagSeries = 1000
	// censusRest is how many times its own duration a census stays in use, so that
	// no rate of scrapes takes more than that fraction of one processor.
	censusRest = 50
)

var (
	groupsDesc = prometheus.NewDesc("varve_groups",
		"Consumer groups: active ones have members, and empty ones none.", []string{"state"}, nil)
	worstLagDesc = prometheus.NewDesc("varve_group_lag_max_offsets",
		"The lag of the group that is furthest behind, over all its partitions.", []string{"state"}, nil)
	omittedLagsDesc = prometheus.NewDesc("varve_group_lag_omitted_series",
		"Pairs of a group and a topic that are not in varve_group_lag_offsets because others lag more.", nil, nil)
	lagDesc = prometheus.NewDesc("varve_group_lag_offsets",
		"Offsets of a topic after those that a group has committed.", []string{"group", "topic"}, nil)
)

// groupMetrics collects what can be said of groups without a name.
type groupMetrics struct {
	broker *Broker

	mu      sync.Mutex // guards the rest, and is held while a census is taken
	last    *census
	expires time.Time
}

// census is the lag of every group. It never changes once taken.
type census struct {
	active, empty groupTally
	worst         []topicLag // at most maxLagSeries
	pairs         int        // before that cut
}

type groupTally struct{ groups, worstLag int64 }

type topicLag struct {
	group, topic string
	lag          int64
}

func (b *Broker) registerMetrics(registry prometheus.Registerer) {
	b.groupMetrics = &groupMetrics{broker: b}
	if registry == nil {
		return
	}
	registry.MustRegister(b.groupMetrics)
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "varve_ready", Help: "1 while the frontend is current with the journal and can serve clients, otherwise 0.",
	}, func() float64 {
		if b.Ready() != nil {
			return 0
		}
		return 1
	})
}

func (m *groupMetrics) Describe(to chan<- *prometheus.Desc) {
	to <- groupsDesc
	to <- worstLagDesc
	to <- omittedLagsDesc
}

func (m *groupMetrics) Collect(to chan<- prometheus.Metric) {
	c := m.census()
	for state, tally := range map[string]groupTally{"active": c.active, "empty": c.empty} {
		to <- gauge(groupsDesc, tally.groups, state)
		to <- gauge(worstLagDesc, tally.worstLag, state)
	}
	to <- gauge(omittedLagsDesc, int64(c.pairs-len(c.worst)))
}

func gauge(desc *prometheus.Desc, value int64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func (m *groupMetrics) census() *census {
	m.mu.Lock()
	defer m.mu.Unlock()
	if began := time.Now(); !began.Before(m.expires) {
		m.last = m.broker.takeCensus()
		m.expires = began.Add(censusRest * time.Since(began))
	}
	return m.last
}

func (b *Broker) takeCensus() *census {
	c, groups := new(census), b.cfg.Coordinator.Index()
	for _, name := range groups.GroupNames() {
		var total int64
		byTopic := map[string]int64{}
		for p := range b.partitionLags(name) {
			total += p.Lag
			byTopic[p.Topic] += p.Lag
		}
		tally := &c.empty
		if g := groups.Group(name); g != nil && len(g.Members) > 0 {
			tally = &c.active
		}
		tally.groups, tally.worstLag = tally.groups+1, max(tally.worstLag, total)
		for topic, lag := range byTopic {
			c.worst = append(c.worst, topicLag{name, topic, lag})
		}
		if c.pairs += len(byTopic); len(c.worst) > 2*maxLagSeries {
			c.keepWorst()
		}
	}
	c.keepWorst()
	return c
}

func (c *census) keepWorst() {
	slices.SortFunc(c.worst, func(a, b topicLag) int {
		return cmp.Or(cmp.Compare(b.lag, a.lag), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	c.worst = c.worst[:min(len(c.worst), maxLagSeries)]
}

// NamedMetrics collects the series that name groups and topics, for those that the
// client may describe. It needs no barrier, so an Onlooker may ask.
func (c *Client) NamedMetrics() prometheus.Collector { return namedMetrics{c} }

type namedMetrics struct{ *Client }

func (namedMetrics) Describe(to chan<- *prometheus.Desc) { to <- lagDesc }

func (c namedMetrics) Collect(to chan<- prometheus.Metric) {
	for _, l := range c.groupMetrics.census().worst {
		if c.May(index.OpDescribe, OfGroup(l.group)) && c.May(index.OpDescribe, OfTopic(l.topic)) {
			to <- gauge(lagDesc, l.lag, groupLabel(l.group), l.topic)
		}
	}
}

// groupLabel quotes a name that is not UTF-8, as a label must be, and one that
// could be mistaken for such a quotation.
func groupLabel(name string) string {
	if !utf8.ValidString(name) || name != "" && name[0] == '"' {
		return strconv.Quote(name)
	}
	return name
}
