// Package rig runs real processes on loopback for end-to-end tests and
// benchmarks: MinIO, etcd, frontends that can be stopped, killed, frozen and
// wiped, and a whole [Cluster] behind HAProxy.
package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Rig owns a temporary directory and every process started through it.
type Rig struct {
	Dir    string
	binary string

	mu        sync.Mutex // guards all below
	processes []*Process
	closers   []func()
	names     int
}

// Build compiles varve into dir and returns the binary's path.
func Build(dir string) (string, error) {
	binary := filepath.Join(dir, "varve")
	if out, err := exec.Command("go", "build", "-tags=grpcnotrace", "-o", binary, "varve/cmd/varve").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build varve: %w\n%s", err, out)
	}
	return binary, nil
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(gomod))), nil
})

// Tool returns the path of a program that test/install-tools.sh has installed.
func Tool(name string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, ".tools", "bin", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing, run test/install-tools.sh %[1]s: %w", name, err)
	}
	return path, nil
}

// New makes a rig whose frontends run the given binary. The caller closes it.
func New(binary string) (*Rig, error) {
	dir, err := os.MkdirTemp("", "varve-rig-")
	if err != nil {
		return nil, err
	}
	return &Rig{Dir: dir, binary: binary}, nil
}

// ForTest makes a rig that closes with the test, and prints its logs if the test failed.
func ForTest(t testing.TB, binary string) *Rig {
	t.Helper()
	r, err := New(binary)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.Logs())
		}
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// Logs returns the last lines of the latest processes.
func (r *Rig) Logs() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all strings.Builder
	for _, p := range r.processes[max(0, len(r.processes)-20):] {
		fmt.Fprintf(&all, "\n--- %s ---\n%s", p.name, p.tail())
	}
	return all.String()
}

// Close kills what is still running and removes the directory.
func (r *Rig) Close() error {
	r.mu.Lock()
	processes, closers := r.processes, r.closers
	r.mu.Unlock()
	for _, p := range slices.Backward(processes) {
		p.Kill()
	}
	for _, closer := range slices.Backward(closers) {
		closer()
	}
	return os.RemoveAll(r.Dir)
}

func (r *Rig) onClose(closer func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closers = append(r.closers, closer)
}

// name returns a name that is new in this rig.
func (r *Rig) name(kind string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names++
	return fmt.Sprintf("%s-%d", kind, r.names)
}

// Addr reserves a loopback host:port until Close, so that a process can be
// restarted on it. The port lies below the range that the kernel hands out, and
// holding its UDP twin keeps other rigs away while nothing listens.
func (r *Rig) Addr() (string, error) {
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(12000))
		twin, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		r.onClose(func() { _ = twin.Close() })
		if probe, err := net.Listen("tcp", addr); err == nil {
			return addr, probe.Close()
		}
	}
	return "", errors.New("found no free port on loopback")
}

// addrs fills each target with a new Addr.
func (r *Rig) addrs(targets ...*string) (err error) {
	for _, target := range targets {
		if *target, err = r.Addr(); err != nil {
			return err
		}
	}
	return nil
}
