package pulse

import (
	"math"
	"time"

	"varve/storage/codec"
)

// Bucket i of a histogram ends at firstBound × √2^i. The last, at 46 seconds, takes all beyond.
const (
	firstBound = 250 * time.Microsecond
	buckets    = 36
)

// Histogram counts durations.
type Histogram [buckets]uint32

func bucketOf(d time.Duration) int {
	return min(int(math.Ceil(2*math.Log2(float64(max(d, firstBound))/float64(firstBound)))), buckets-1)
}

func boundOf(bucket int) float64 { return float64(firstBound) * math.Exp2(float64(bucket)/2) }

// Quantile estimates the duration below which a share of them lie, or gives
// zero if there are none.
func (h *Histogram) Quantile(share float64) time.Duration {
	var rank float64
	for _, n := range h {
		rank += share * float64(n)
	}
	for i, n := range h {
		if n > 0 && rank <= float64(n) {
			return time.Duration(boundOf(i-1) + (boundOf(i)-boundOf(i-1))*rank/float64(n))
		}
		rank -= float64(n)
	}
	return 0
}

// Sample is what happened in one Step.
type Sample struct {
	ProducedBytes, FetchedBytes int64
	BucketWrites, BucketReads   int64 // requests
	Acknowledged                Histogram
}

// Add takes in another frontend's or another step's sample.
func (s *Sample) Add(other *Sample) {
	s.ProducedBytes += other.ProducedBytes
	s.FetchedBytes += other.FetchedBytes
	s.BucketWrites += other.BucketWrites
	s.BucketReads += other.BucketReads
	for i, n := range other.Acknowledged {
		s.Acknowledged[i] += n
	}
}

// Code implements codec.Value.
func (s *Sample) Code(c *codec.Codec) {
	for _, n := range []*int64{&s.ProducedBytes, &s.FetchedBytes, &s.BucketWrites, &s.BucketReads} {
		codec.Int(c, n)
	}
	for i := range s.Acknowledged {
		codec.Uint(c, &s.Acknowledged[i])
	}
}

// Report is one frontend's account of itself.
type Report struct {
	Node                     string
	Sequencer                bool
	Silent                   bool // it did not answer, so only Node is known
	Host, PeerAddress        string
	UptimeSeconds            int64
	Connections, CachedBytes int64
	Samples                  []Sample // newest first, so that frontends line up whatever their clocks say
}

// Code implements codec.Value.
func (r *Report) Code(c *codec.Codec) {
	codec.String(c, &r.Node)
	codec.Bool(c, &r.Sequencer)
	codec.Bool(c, &r.Silent)
	codec.String(c, &r.Host)
	codec.String(c, &r.PeerAddress)
	codec.Int(c, &r.UptimeSeconds)
	codec.Int(c, &r.Connections)
	codec.Int(c, &r.CachedBytes)
	codec.List(c, &r.Samples)
}

// Reports are those of several frontends.
type Reports []Report

// Code implements codec.Value.
func (r *Reports) Code(c *codec.Codec) { codec.List(c, (*[]Report)(r)) }

// Sum adds up the frontends' samples, newest first.
func (r Reports) Sum() (sum []Sample) {
	for _, report := range r {
		for i := range report.Samples {
			if i == len(sum) {
				sum = append(sum, Sample{})
			}
			sum[i].Add(&report.Samples[i])
		}
	}
	return sum
}
