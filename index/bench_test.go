package index

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"varve/storage/journal"
	"varve/storage/segment"
)

const (
	benchPartitions = 10_000
	// Evenly spread over 10,000 partitions, a 256 MiB merge gives runs of 26 KiB.
	// They settle after one more merge, of eight.
	settledExtentSize = 8 * (256 << 20) / benchPartitions
	benchArchiveSize  = 32 << 20
)

// BenchmarkRetained measures an index that stands for much history. The larger
// takes about a minute and 3 GB of disk.
func BenchmarkRetained(b *testing.B) {
	for _, terabytes := range []int64{1, 10} {
		b.Run(fmt.Sprint(terabytes, "TB"), func(b *testing.B) {
			f := newFixture(b)
			topic := f.createTopic("t", benchPartitions)
			extents := f.fill(topic, terabytes*1e12)
			b.ReportMetric(float64(extents), "extents")
			b.ReportMetric(heapMiB(), "heap-MiB")
			f.measureLookups(b, topic)
			f.measureCheckpoint(b)
			start := time.Now()
			do(f, &DeleteTopic{topic.ID})
			b.ReportMetric(time.Since(start).Seconds(), "delete-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// fill commits settled segments of one extent for each of consecutive partitions.
func (f *fixture) fill(topic *Topic, size int64) (extents int) {
	rng := rand.New(rand.NewPCG(1, 0))
	var batches []Batch
	for size > 0 {
		batches = batches[:0]
		for room := int32(benchArchiveSize); room > 0; extents++ {
			b := plain(topic.Partition(int32(extents % benchPartitions)))
			b.Size = settledExtentSize*3/4 + rng.Int32N(settledExtentSize/2)
			b.Span, b.MaxTimestamp = b.Size>>10, timeOf(f.position)-rng.Int64N(30_000)
			batches, room, size = append(batches, b), room-b.Size, size-int64(b.Size)
		}
		f.uploads++
		f.enter(by(self, &Commit{Number: f.uploads, Batches: batches}), by(self, &Adopt{[]segment.ID{uploaded(self, f.uploads)}}))
		if f.uploads%4096 == 0 {
			must(f.t, f.save())
		}
	}
	must(f.t, f.save())
	return extents
}

func heapMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func (f *fixture) measureLookups(b *testing.B, topic *Topic) {
	rng := rand.New(rand.NewPCG(2, 0))
	for name, lookUp := range map[string]func(Partition, Bounds) error{
		"offset": func(p Partition, bounds Bounds) error {
			_, err := f.Locate(nil, p, Offset(rng.Int64N(int64(bounds.Next))), 1<<20, false)
			return err
		},
		"time": func(p Partition, _ Bounds) error {
			_, err := f.FindTime(p, 0, timeOf(journal.Position(rng.Uint64N(uint64(f.position)))))
			return err
		},
	} {
		times := make([]time.Duration, 10_000)
		for i := range times {
			p := topic.Partition(rng.Int32N(benchPartitions))
			bounds, err := f.Bounds(p)
			must(b, err)
			start := time.Now()
			must(b, lookUp(p, bounds))
			times[i] = time.Since(start)
		}
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1e6, name+"-p50-µs")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1e6, name+"-p99-µs")
	}
}

// measureCheckpoint compresses as the journal does.
func (f *fixture) measureCheckpoint(b *testing.B) {
	file, err := os.Create(filepath.Join(b.TempDir(), "checkpoint"))
	must(b, err)
	defer file.Close()
	start := time.Now()
	stream := s2.NewWriter(file, s2.WriterConcurrency(1), s2.WriterBlockSize(256<<10))
	must(b, f.Snapshot(nil)(b.Context(), stream))
	must(b, stream.Close())
	b.ReportMetric(time.Since(start).Seconds(), "checkpoint-s")
	size, err := file.Seek(0, io.SeekCurrent)
	must(b, err)
	b.ReportMetric(float64(size)/(1<<20), "checkpoint-MiB")

	start = time.Now()
	_, err = f.Restore(s2.NewReader(bufio.NewReader(io.NewSectionReader(file, 0, size))))
	must(b, err)
	b.ReportMetric(time.Since(start).Seconds(), "restore-s")
}

// BenchmarkApply commits segments with one batch for each of 1,000 partitions in
// turn, while the index is written behind.
func BenchmarkApply(b *testing.B) {
	f := newFixture(b)
	topic := f.createTopic("t", benchPartitions)
	batches, extents := make([]Batch, 1000), 0
	for b.Loop() {
		for i := range batches {
			batches[i] = Batch{Partition: topic.Partition(int32(extents % benchPartitions)), Size: 16 << 10, Span: 16, BaseSequence: int32(extents / benchPartitions * 16)}
			extents++
		}
		_, placed := f.commit(batches...)
		must(b, placed[0].Refusal.Err())
	}
	b.ReportMetric(float64(extents)/b.Elapsed().Seconds(), "extents/s")
}
