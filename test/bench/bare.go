package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

const (
	bareObjectSize = 8 * mib
	bareStreams    = 4
)

// bareRates is what the store gives a program that does nothing else.
type bareRates struct {
	upload, download float64 // MB/s
	cpuPerGiB        float64 // the uploader's seconds
}

func reportBare(s *session) error {
	bare, err := s.bareRates()
	if err != nil {
		return err
	}
	s.report("upload, 8 MiB objects, 4 at a time", bare.upload, "MB/s", noTarget)
	s.report("download, the same", bare.download, "MB/s", noTarget)
	s.report("uploader's CPU", bare.cpuPerGiB, "s/GiB", noTarget)
	return nil
}

// bareRates gives the middle one of three rounds, measured once for the whole run.
func (s *session) bareRates() (*bareRates, error) {
	if s.bare != nil {
		return s.bare, nil
	}
	rounds := make([]bareRates, 3)
	for i := range rounds {
		var err error
		if rounds[i], err = s.bareRound(i); err != nil {
			return nil, fmt.Errorf("bare transfer: %w", err)
		}
	}
	slices.SortFunc(rounds, func(a, b bareRates) int { return cmp.Compare(a.upload, b.upload) })
	s.bare = &rounds[1]
	return s.bare, nil
}

func (s *session) bareRound(round int) (bareRates, error) {
	objects := max(bareStreams, s.records(1)*recordSize/bareObjectSize)
	timeAll := func(transfer func(key string) error) (float64, error) {
		var streams errgroup.Group
		streams.SetLimit(bareStreams)
		began := time.Now()
		for i := range objects {
			streams.Go(func() error { return transfer(fmt.Sprintf("bare/%d-%d", round, i)) })
		}
		err := streams.Wait()
		return megabytesPerSecond(objects*bareObjectSize, time.Since(began)), err
	}

	var rates bareRates
	var err error
	cpuBefore := ownCPU()
	rates.upload, err = timeAll(func(key string) error { return s.barePut(key, s.payloads.Bytes[:bareObjectSize]) })
	if err != nil {
		return rates, err
	}
	rates.cpuPerGiB = (ownCPU() - cpuBefore).Seconds() * gib / float64(objects*bareObjectSize)
	rates.download, err = timeAll(s.bareGet)
	return rates, err
}

// barePut is the cheapest safe upload: an unsigned payload with a CRC32C.
func (s *session) barePut(key string, data []byte) error {
	_, err := minio.Core{Client: s.minio.Client}.PutObject(s.ctx, s.bucket.Name, key,
		bytes.NewReader(data), int64(len(data)), "", "", minio.PutObjectOptions{
			DisableContentSha256: true,
			UserMetadata:         map[string]string{minio.ChecksumCRC32C.Key(): minio.ChecksumCRC32C.ChecksumBytes(data).Encoded()},
		})
	return err
}

func (s *session) bareGet(key string) error {
	body, _, _, err := minio.Core{Client: s.minio.Client}.GetObject(s.ctx, s.bucket.Name, key, minio.GetObjectOptions{})
	if err != nil {
		return err
	}
	defer body.Close()
	// Hiding Discard's ReadFrom keeps it from reading 8 KiB at a time.
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, body, make([]byte, 256<<10))
	return err
}

// smallPutTime gives the median time of a lone 1 KiB PUT, in milliseconds.
func (s *session) smallPutTime() (float64, error) {
	times := make([]time.Duration, 300)
	for i := range times {
		began := time.Now()
		if err := s.barePut(fmt.Sprintf("bare/small-%d", i), s.payloads.At(i)); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	return percentile(times, 50), nil
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
