package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"varve/cmd/varve/cli"
	"varve/frontend/kafka"
	"varve/frontend/listener"
	"varve/frontend/native"
	"varve/frontend/node"
	"varve/frontend/web"
)

const serveHelp = `Run a frontend. With no flags it keeps a bucket and its local tier under
./varve-data, and listens on loopback only.

A store's URL is one of:
  file:///dir, or a plain path
  s3://bucket/prefix?endpoint=URL&region=R
  minio://host:port/bucket/prefix?tls=false
  etcd://host:port,host:port/prefix?tls=true, for the journal only
Credentials come from the usual AWS_* variables, files or roles, and for etcd
from VARVE_ETCD_USERNAME with VARVE_ETCD_PASSWORD or VARVE_ETCD_PASSWORD_FILE.

Every flag has an environment variable: VARVE_DATA_DIR for --data-dir, and so on.
The command line wins. In a variable, spaces part the values of a flag that
repeats. Sizes look like 512MiB or 1g, and durations like 250ms or 7d.`

// webGrace is how long a scrape may delay the exit.
const webGrace = time.Second

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Run a frontend", Long: serveHelp, Args: cobra.NoArgs}
	options := declareFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := errors.Join(applyEnvironment(cmd.Flags()), options.check()); err != nil {
			return err
		}
		removeDemo, err := options.planDemo()
		if err != nil {
			return err
		}
		defer removeDemo()
		p := &process{
			serveOptions: options,
			out:          cmd.OutOrStdout(),
			log:          newLogger(cmd.ErrOrStderr(), options.logLevel.Level),
			registry:     prometheus.NewRegistry(),
		}
		return p.run(cmd.Context())
	}
	return cmd
}

// A process is one run of `varve serve`.
type process struct {
	*serveOptions
	out      io.Writer
	log      *zap.Logger
	registry *prometheus.Registry
	sockets  sockets
	site     *web.Server
	serving  atomic.Pointer[node.Node] // nil until start-up is over
}

// run serves until ctx ends. The HTTP listener is up from first to last, so
// that probes can watch a slow start or a slow stop.
func (p *process) run(ctx context.Context) error {
	plans, err := p.planKafka()
	if err != nil {
		return err
	}
	nativeAddress, err := p.planNative()
	if err != nil {
		return err
	}
	httpAddress, hosts, err := p.planHTTP(plans)
	if err != nil {
		return err
	}
	if p.drainDelay = p.drainDelayFor(plans, nativeAddress); !p.httpProbesOnly {
		p.drainDelay = max(p.drainDelay, p.drainDelayFor(nil, httpAddress))
	}
	if p.node.Auth, err = p.planAuth(plans); err != nil {
		return err
	}
	if err := p.tls.load(p.log, p.registry); err != nil {
		return err
	}
	defer p.sockets.close()
	if err := p.sockets.bind(p.serveOptions, plans, nativeAddress); err != nil {
		return err
	}
	limitMemory(p.memoryLimit)
	p.registry.MustRegister(newBuildInfo(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	tasks, ctx := errgroup.WithContext(ctx)
	p.kafka.Budget = newBudget(p.memoryLimit, p.registry)
	p.site = web.NewServer(web.Config{
		Ready: func() error { return p.ready(ctx) }, Metrics: p.registry, Log: p.log,
		Pprof: p.pprof, ProxyProtocol: p.kafka.ProxyProtocol, TLS: p.tls.configFor("http"),
		PublicMetrics: p.auth.publicMetrics || p.httpProbesOnly,
		Hosts:         hosts, ProbesOnly: p.httpProbesOnly, Budget: p.kafka.Budget,
	})
	tasks.Go(func() error { return p.site.Serve(p.sockets.http) })
	tasks.Go(func() error {
		releaseWhenIdle(ctx)
		return nil
	})
	tasks.Go(func() error {
		err := p.runNode(ctx)
		grace, cancel := context.WithTimeout(context.Background(), webGrace)
		defer cancel()
		p.site.Shutdown(grace)
		return err
	})
	return tasks.Wait()
}

func (p *process) ready(ctx context.Context) error {
	switch n := p.serving.Load(); {
	case ctx.Err() != nil:
		return web.ErrDraining
	case n == nil:
		return errors.New("starting: checking the store and loading the index")
	default:
		return n.Broker.Ready()
	}
}

// serveClients serves until ctx ends or the node or a listener fails, and then drains.
func (p *process) serveClients(ctx context.Context, n *node.Node, bucket fmt.Stringer) error {
	cfg := p.kafka
	cfg.Logger, cfg.Metrics = p.log, p.registry
	server, nativeServer := kafka.NewServer(n.Broker, cfg), native.NewServer(n.Broker, cfg)
	listeners, ctx := errgroup.WithContext(ctx)
	for i, socket := range p.sockets.kafka {
		l := listener.WithTLS(socket.Listener, p.tls.configFor("kafka", p.kafkaListen[i]))
		listeners.Go(func() error { return server.Serve(l, socket.advertise) })
	}
	listeners.Go(func() error { return nativeServer.Serve(listener.WithTLS(p.sockets.native, p.tls.configFor("native"))) })
	p.site.Open(n.Broker)
	p.serving.Store(n)
	// Connect waits, briefly, until a client would be served.
	if client, err := n.Broker.Connect(ctx); err == nil {
		client.Close()
	}
	p.announce(bucket)
	defer p.startDemo(ctx, n)()

	select {
	case <-ctx.Done():
	case <-n.Done(): // its Close gives the reason
	}
	p.log.Info("shutting down; a second signal exits at once", zap.Duration("drain_delay", p.drainDelay))
	select {
	case <-time.After(p.drainDelay):
	case <-n.Done():
	}
	drain, cancel := context.WithTimeout(context.Background(), p.shutdownTimeout)
	defer cancel()
	var stopping errgroup.Group
	stopping.Go(func() error { return server.Shutdown(drain) })
	stopping.Go(func() error { return nativeServer.Shutdown(drain) })
	stopping.Go(func() error { return p.site.Drain(drain) })
	if stopping.Wait() != nil {
		p.log.Warn("dropped requests that outlasted --shutdown-timeout; they were not acknowledged")
	}
	return listeners.Wait()
}

// announce logs the real addresses, and greets a person at a terminal.
func (p *process) announce(bucket fmt.Stringer) {
	var listening, advertised []string
	for _, socket := range p.sockets.kafka {
		listening = append(listening, socket.Addr().String())
		for _, address := range socket.advertise {
			advertised = append(advertised, address.String())
		}
	}
	kafkaAt, httpAt := strings.Join(listening, ","), p.sockets.http.Addr().String()
	p.log.Info("serving", zap.String("kafka", kafkaAt), zap.String("advertise", strings.Join(advertised, ",")),
		zap.Stringer("native", p.sockets.native.Addr()), zap.String("http", httpAt), zap.String("peer", p.sockets.peerAddress), zap.Stringer("bucket", bucket),
		zap.Bool("read_only", p.readOnly), zap.String("version", version()))
	brokers, scheme := advertised[0], "http://"
	if p.tls.covers("kafka", p.kafkaListen[0]) {
		brokers += " --tls"
	}
	if p.tls.covers("http") {
		scheme = "https://"
	}
	if cli.IsTerminal(p.out) && p.readOnly {
		_, _ = fmt.Fprintf(p.out, readOnlyBanner, kafkaAt, bucket, brokers)
	} else if cli.IsTerminal(p.out) {
		_, _ = fmt.Fprintf(p.out, banner, kafkaAt, scheme+httpAt, bucket, brokers, p.sockets.native.Addr())
	}
}

const banner = `
  Varve is ready.

    Kafka    %[1]s
    Native   %[5]s
    HTTP     %[2]s
    Console  %[2]s/console/
    Bucket   %s

  Try it:

    echo hello | varve produce greetings --brokers %[4]s
    varve consume greetings -o :end --brokers %[4]s

`
