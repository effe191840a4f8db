// Package slowstore is a proxy that makes a local S3 server behave like a
// distant one, counts what it is asked, and breaks on demand.
//
// It shares a machine with what it measures, so it relays HTTP/1.1 itself and
// leaves bodies to the kernel's splice. Requests keep their Host and every
// signed header, so signatures stay valid.
package slowstore

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// Delay is a log-normal distribution. The zero Delay is none.
type Delay struct{ P50, P99 time.Duration }

func (d Delay) draw(rng *rand.Rand) time.Duration {
	if d.P50 == 0 {
		return 0
	}
	const z99 = 2.3263 // the standard normal's 99th percentile
	sigma := math.Log(float64(d.P99)/float64(d.P50)) / z99
	return time.Duration(float64(d.P50) * math.Exp(sigma*rng.NormFloat64()))
}

// Profile is a store's speed. The zero Profile adds nothing.
type Profile struct {
	Write, Read    Delay
	BytesPerSecond int64 // for each stream
}

// S3 is S3 Standard, with the delays that turbopuffer has published.
var S3 = Profile{
	Write:          Delay{P50: 100 * time.Millisecond, P99: 195 * time.Millisecond},
	Read:           Delay{P50: 63 * time.Millisecond, P99: 78 * time.Millisecond},
	BytesPerSecond: 80e6,
}

// Faults are the proxy's switches. They apply to requests that arrive while set.
type Faults struct {
	Down      bool // close the connection instead of answering
	BlackHole bool // neither forward nor answer, until the client gives up

	// IgnoreIfNoneMatch answers 200 to a create that lost. The header is signed,
	// so the store still sees it and keeps the first object.
	IgnoreIfNoneMatch bool

	Skew time.Duration // added to the Date of each reply
}

// Proxy is a running proxy.
type Proxy struct {
	upstream string
	profile  Profile
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex // guards all below
	rng    *rand.Rand
	faults Faults
	counts Counts
}

// Start listens on loopback in front of the plain-HTTP, path-style S3 server
// at upstream, a host:port.
func Start(upstream string, profile Profile, seed uint64) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the store proxy: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{
		upstream: upstream,
		profile:  profile,
		listener: listener,
		stop:     stop,
		rng:      rand.New(rand.NewPCG(seed, 0)),
		counts:   make(Counts),
	}
	p.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(ctx, conn) })
		}
	})
	return p, nil
}

// Addr is the host:port to use in place of the upstream's.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// SetFaults replaces all the switches.
func (p *Proxy) SetFaults(f Faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = f
}

// Faults returns the switches as they stand.
func (p *Proxy) Faults() Faults {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults
}

// Close drops every connection and waits for its goroutine.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close()
	p.running.Wait()
}

// plan gives the switches and the delay for one request.
func (p *Proxy) plan(kind Kind) (Faults, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if kind == Put || kind == Delete {
		return p.faults, p.profile.Write.draw(p.rng)
	}
	return p.faults, p.profile.Read.draw(p.rng)
}
