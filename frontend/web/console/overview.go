package console

import (
	"context"
	"slices"
	"time"

	"varve/frontend/broker"
	"varve/frontend/pulse"
	"varve/frontend/service"
)

// Prices in US dollars are those of S3 Standard in us-east-1.
const (
	pricePerGiBMonth       = 0.023
	pricePerThousandWrites = 0.005
	pricePerThousandReads  = 0.0004
	month                  = 730 * time.Hour
)

// recentSamples make the figures for "now".
const recentSamples = 5

// rates are for each second.
type rates struct {
	Produced float64 `json:"produced"`
	Fetched  float64 `json:"fetched"`
	Writes   float64 `json:"writes"`
	Reads    float64 `json:"reads"`
	// Zero if nothing was acknowledged.
	MedianMillis float64 `json:"p50"`
	TailMillis   float64 `json:"p99"`
}

func ratesOf(samples []pulse.Sample) rates {
	var sum pulse.Sample
	for i := range samples {
		sum.Add(&samples[i])
	}
	seconds := float64(max(len(samples), 1)) * pulse.Step.Seconds()
	return rates{
		float64(sum.ProducedBytes) / seconds, float64(sum.FetchedBytes) / seconds, float64(sum.BucketWrites) / seconds, float64(sum.BucketReads) / seconds,
		sum.Acknowledged.Quantile(0.5).Seconds() * 1000, sum.Acknowledged.Quantile(0.99).Seconds() * 1000,
	}
}

func recent(samples []pulse.Sample) rates { return ratesOf(samples[:min(len(samples), recentSamples)]) }

type frontendRow struct {
	Node        string `json:"node"`
	Host        string `json:"host"`
	Address     string `json:"address"`
	Sequencer   bool   `json:"sequencer"`
	Silent      bool   `json:"silent"`
	Uptime      int64  `json:"uptime"`
	Connections int64  `json:"connections"`
	Cached      int64  `json:"cached"`
	Now         rates  `json:"now"`
}

// charge is one line of the monthly bill.
type charge struct {
	Price   float64 `json:"price"`
	Dollars float64 `json:"dollars"`
}

type overview struct {
	Frontends []frontendRow     `json:"frontends"`
	Whole     bool              `json:"whole"`
	ReadOnly  bool              `json:"readOnly"`
	Stored    int64             `json:"stored"`
	Unmerged  int64             `json:"unmerged"`
	Now       rates             `json:"now"`
	Step      float64           `json:"step"`    // seconds
	History   []rates           `json:"history"` // newest first
	Cost      map[string]charge `json:"cost"`
}

// Overview is the frontends, their traffic and its cost.
func Overview(ctx context.Context, c *broker.Client, _ Query) (any, error) {
	found, err := c.Overview(ctx)
	if err != nil {
		return nil, service.Unavailable(err)
	}
	samples := found.Frontends.Sum()
	mean, thousands := ratesOf(samples), month.Seconds()/1000
	o := overview{
		Whole: found.Whole, ReadOnly: found.ReadOnly, Stored: found.Usage.Bytes, Unmerged: found.Usage.UnmergedBytes,
		Now: recent(samples), Step: pulse.Step.Seconds(), History: []rates{},
		Cost: map[string]charge{
			"storage": {pricePerGiBMonth, pricePerGiBMonth * float64(found.Usage.Bytes) / (1 << 30)},
			"writes":  {pricePerThousandWrites, pricePerThousandWrites * mean.Writes * thousands},
			"reads":   {pricePerThousandReads, pricePerThousandReads * mean.Reads * thousands},
		},
	}
	for one := range slices.Chunk(samples, 1) {
		o.History = append(o.History, ratesOf(one))
	}
	for _, r := range found.Frontends {
		o.Frontends = append(o.Frontends, frontendRow{
			r.Node, r.Host, r.PeerAddress, r.Sequencer, r.Silent, r.UptimeSeconds, r.Connections, r.CachedBytes, recent(r.Samples),
		})
	}
	return o, nil
}
