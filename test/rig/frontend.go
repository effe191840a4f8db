package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
)

// Frontend is a `varve serve` that keeps its addresses and data directory
// across restarts. Its fields may be changed between runs. It is not safe for
// concurrent use.
type Frontend struct {
	*Process // the latest run
	Endpoint

	Bucket     string
	DataDir    string
	HTTPAddr   string
	NativeAddr string
	Flags      []string
	Env        []string // a later entry overrides an earlier one

	rig *Rig
	pid atomic.Int64 // of the latest run, for the relays
}

// NewFrontend prepares a frontend on a bucket URL, without starting it.
func (r *Rig) NewFrontend(bucket string, flags ...string) (*Frontend, error) {
	f := &Frontend{
		Bucket:  bucket,
		DataDir: filepath.Join(r.Dir, r.name("data")),
		Flags:   flags,
		Env:     StoreEnv(),
		rig:     r,
	}
	return f, r.addrs(&f.KafkaAddr, &f.HTTPAddr, &f.NativeAddr)
}

// Launch starts a run and does not wait for it.
func (f *Frontend) Launch() (err error) {
	args := []string{
		"serve", "--bucket", f.Bucket, "--data-dir", f.DataDir,
		"--kafka-listen", f.KafkaAddr, "--http-listen", f.HTTPAddr,
	}
	// No test dials the peer listener, so it takes any port.
	env := []string{"VARVE_NATIVE_LISTEN=" + f.NativeAddr, "VARVE_PEER_LISTEN=127.0.0.1:0"}
	if f.Process, err = f.rig.Run(f.rig.binary, append(args, f.Flags...), append(env, f.Env...)); err != nil {
		return err
	}
	f.pid.Store(int64(f.cmd.Process.Pid))
	return nil
}

// Start starts a run and waits until it is ready.
func (f *Frontend) Start() error {
	if err := f.Launch(); err != nil {
		return err
	}
	return f.AwaitReady()
}

// AwaitReady waits until /readyz answers 200.
func (f *Frontend) AwaitReady() error { return f.awaitOK("http://" + f.HTTPAddr + "/readyz") }

// Wipe kills the frontend and deletes its data directory.
func (f *Frontend) Wipe() error {
	f.Kill()
	return os.RemoveAll(f.DataDir)
}

// Get fetches a path, such as "/healthz", from the HTTP listener.
func (f *Frontend) Get(path string) ([]byte, error) { return get("http://" + f.HTTPAddr + path) }

// Metric scrapes /metrics and sums the series of that name, over all labels.
func (f *Frontend) Metric(name string) (float64, error) {
	page, err := f.Get("/metrics")
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(string(page)) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, fmt.Errorf("read the metric %s: %w", name, err)
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("%s exports no metric %s", f.name, name)
	}
	return sum, nil
}
