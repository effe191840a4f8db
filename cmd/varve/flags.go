package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"

	"varve/frontend/kafka"
	"varve/frontend/node"
	"varve/index"
)

const defaultHTTPListen = "127.0.0.1:8092"

// serveOptions holds the flags of `varve serve`.
type serveOptions struct {
	flags *pflag.FlagSet

	bucket, journal string
	readOnly, demo  bool

	kafkaListen, advertise []string
	httpListen             string
	nativeListen           string
	httpHosts              []string
	httpProbesOnly         bool
	allowAnonymous         bool
	tls                    tlsOptions
	auth                   authOptions

	peerListen, peerAdvertise string

	node       node.Config
	autoCreate bool
	kafka      kafka.Config

	memoryLimit     int64
	drainDelay      time.Duration
	shutdownTimeout time.Duration
	logLevel        levelFlag
	pprof           bool
}

func declareFlags(f *pflag.FlagSet) *serveOptions {
	o := &serveOptions{
		flags: f,
		node: node.Config{
			CacheSize: node.DefaultCacheSize, MergeInterval: node.DefaultMergeInterval,
			DeleteGrace: node.DefaultDeleteGrace, OffsetsRetention: node.DefaultOffsetsRetention, DefaultPartitions: 1,
		},
		kafka:           kafka.Config{MaxConnections: 10_000, IdleTimeout: 10 * time.Minute},
		memoryLimit:     440 << 20, // with the executable and the mapped index, 512 MiB in all
		shutdownTimeout: 25 * time.Second,
	}
	f.SortFlags = false
	f.StringVar(&o.bucket, "bucket", defaultBucket, "`URL` of the bucket that holds all state")
	f.StringVar(&o.journal, "journal", "", "`URL` of a faster store for the journal: etcd, or a second bucket (default: the bucket)")
	f.StringVar(&o.node.DataDir, "data-dir", "./varve-data/local", "`directory` for the disposable local tier")
	f.BoolVar(&o.readOnly, "read-only", false, "serve consumers straight from the stores, never writing to them or joining the cluster; groups and offsets stay in --data-dir")
	f.BoolVar(&o.demo, "demo", false, "make sample traffic and a lagging group to look at in the console, in a temporary bucket that is deleted on exit")

	f.StringArrayVar(&o.kafkaListen, "kafka-listen", []string{"127.0.0.1:9092"}, "`host:port` for Kafka clients; may repeat")
	f.StringArrayVar(&o.advertise, "advertise", nil,
		"`host:port` that Kafka clients are told, or several with commas; one flag for each --kafka-listen (default: the listener, on loopback)")
	f.StringVar(&o.nativeListen, "native-listen", "127.0.0.1:7092", "`host:port` for clients of the native protocol")
	f.BoolVar(&o.allowAnonymous, "allow-anonymous", false, "allow a client listener beyond loopback without authentication, for as long as the cluster has no users")
	f.BoolVar(&o.kafka.ProxyProtocol, "proxy-protocol", false, "require a PROXY header, version 1 or 2, on Kafka and native connections, and allow one on HTTP")
	f.StringVar(&o.httpListen, "http-listen", defaultHTTPListen, "`host:port` for the console, HTTP and gRPC clients, /healthz, /readyz and /metrics")
	f.StringArrayVar(&o.httpHosts, "http-hosts", nil, "more `names` that HTTP requests may have as their Host, with commas; *.example.com and * are wildcards")
	f.BoolVar(&o.httpProbesOnly, "http-probes-only", false, "serve no records or topics over HTTP, so that probes and metrics can be open to anyone")
	o.tls.declare(f)
	o.auth.declare(f)
	f.StringVar(&o.peerListen, "peer-listen", "127.0.0.1:6092", "`host:port` for other frontends")
	f.StringVar(&o.peerAdvertise, "peer-advertise", "", "`host:port` that other frontends dial (default: the peer listener or, for a wildcard, a routable local address)")
	f.Var(within(&o.kafka.MaxConnections, counts, 1, 1<<20), "max-connections", "most Kafka connections open at once, and as many native ones")
	f.Var(within(&o.kafka.IdleTimeout, durations, time.Second, 365*day), "idle-timeout", "close a Kafka or native connection that sends no request for this long")

	f.BoolVar(&o.autoCreate, "auto-create-topics", true, "create a topic on first use")
	f.Var(within(&o.node.DefaultPartitions, counts, 1, index.MaxPartitions), "default-partitions", "partitions of a topic that is made without a count")
	f.Var(within(&o.node.CacheSize, sizes, 1<<20, 1<<50), "cache-size", "most segment bytes kept on local disk")
	f.Var(within(&o.node.MergeInterval, durations, 10*time.Millisecond, day), "merge-interval", "how old fresh data gets before it is merged; also paces retention")
	f.Var(within(&o.node.DeleteGrace, durations, 10*time.Millisecond, 365*day), "delete-grace", "how long a dead object stays in the bucket")
	f.Var(within(&o.node.OffsetsRetention, durations, time.Second, 3650*day), "offsets-retention", "how long a group's committed offsets are kept once no member uses them")

	f.Var(within(&o.memoryLimit, sizes, 64<<20, 1<<40), "memory-limit", "soft limit for garbage collection, unless GOMEMLIMIT is set; it also sizes the memory for clients")
	f.Var(within(&o.drainDelay, durations, 0, time.Hour), "drain-delay",
		"how long SIGTERM serves on, unready, while the balancer notices (default: 0 on loopback, "+balancerDelay.String()+" beyond)")
	f.Lookup("drain-delay").DefValue = ""
	f.Var(within(&o.shutdownTimeout, durations, time.Second, time.Hour), "shutdown-timeout", "how long SIGTERM then waits for requests in flight")
	f.Var(&o.logLevel, "log-level", "debug, info, warn or error")
	f.BoolVar(&o.pprof, "pprof", false, "serve /debug/pprof/ on the HTTP listener")
	return o
}

// check refuses what no flag's parser can see by itself.
func (o *serveOptions) check() error {
	if o.node.DataDir == "" {
		return errors.New("--data-dir is empty; name a directory")
	}
	return o.tls.check(o.kafkaListen)
}

type levelFlag struct{ zapcore.Level }

func (*levelFlag) Type() string { return "level" }

func (l *levelFlag) Set(text string) error {
	if l.Level.Set(text) != nil || l.Level > zapcore.ErrorLevel {
		return errors.New("want debug, info, warn or error")
	}
	return nil
}
