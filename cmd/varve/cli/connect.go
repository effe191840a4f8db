package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	defaultBrokers = "127.0.0.1:9092"
	dialTimeout    = 3 * time.Second
	// greetTimeout outlasts the time for which a frontend that is not ready holds a new connection.
	greetTimeout = 6 * time.Second
	// retryTimeout outlasts a change of sequencer.
	retryTimeout = 15 * time.Second
)

// connection is how to reach a cluster. Every client is made by its open.
type connection struct {
	brokers  []string
	settings []string
	tls      tlsOptions
	sasl     saslOptions
	flags    *pflag.FlagSet // those that -X and a VARVE_* variable can set too
	dial     Dialer         // replaces the network
}

// rpkNames gives the flag behind each name that -X takes, beside brokers.
var rpkNames = map[string]string{
	"tls.enabled": "tls", "tls.ca": "tls-ca", "tls.cert": "tls-client-cert", "tls.key": "tls-client-key", "tls.insecure_skip_verify": "tls-insecure",
	"user": "user", "pass": "pass", "sasl.mechanism": "sasl-mechanism",
}

func connectionFlags(cmd *cobra.Command) *connection {
	c := &connection{flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd.Flags().StringSliceVar(&c.brokers, "brokers", nil, "`host:port` of the cluster, or several with commas (default: $VARVE_BROKERS, or "+defaultBrokers+")")
	cmd.Flags().StringArrayVarP(&c.settings, "config-opt", "X", nil, "a connection flag as rpk spells it: `name=value`, such as brokers=host:port")
	c.flags.SortFlags = false
	c.tls.declare(c.flags)
	c.sasl.cmd = cmd
	c.sasl.declare(c.flags)
	cmd.Flags().AddFlagSet(c.flags)
	return c
}

// settle applies -X, and then variables to the flags that are still unset. It
// quotes no value, since one may be a secret.
func (c *connection) settle() (err error) {
	for _, setting := range c.settings {
		switch name, value, assigns := strings.Cut(setting, "="); {
		case !assigns:
			return errors.New("-X wants name=value")
		case name == "brokers":
			c.brokers = []string{value}
		case rpkNames[name] == "":
			return fmt.Errorf("-X %q: want one of brokers, %s", name, strings.Join(slices.Sorted(maps.Keys(rpkNames)), ", "))
		case c.flags.Set(rpkNames[name], value) != nil:
			return fmt.Errorf("-X %s: not a value that --%s takes", name, rpkNames[name])
		}
	}
	c.flags.VisitAll(func(f *pflag.Flag) {
		if value := os.Getenv(VariableName(f)); !f.Changed && value != "" && f.Value.Set(value) != nil {
			err = fmt.Errorf("%s: not a value that --%s takes", VariableName(f), f.Name)
		}
	})
	return err
}

// VariableName is the environment variable that stands in for a flag.
func VariableName(f *pflag.Flag) string {
	return "VARVE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func (c *connection) seeds() ([]string, error) {
	list := cmp.Or(strings.Join(c.brokers, ","), os.Getenv("VARVE_BROKERS"), defaultBrokers)
	if strings.Contains(list, "@") {
		return nil, errors.New("a broker is host:port, with no user or password")
	}
	seeds := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for i, seed := range seeds {
		scheme, address, isURL := strings.Cut(strings.TrimSuffix(seed, "/"), "://")
		switch protocol := strings.TrimPrefix(strings.ToLower(scheme), "sasl_"); {
		case !isURL:
			address = scheme
		case protocol == "ssl":
			c.tls.enabled = true
		case protocol != "plaintext" && protocol != "kafka":
			return nil, fmt.Errorf("broker %q: want the host:port of a Kafka listener", seed)
		}
		seeds[i] = address
	}
	if len(seeds) == 0 {
		return nil, fmt.Errorf("brokers %q: want host:port", list)
	}
	return seeds, nil
}

// client is a connected Kafka client.
type client struct {
	*kgo.Client
	admin   *kadm.Client
	cluster *kmsg.MetadataResponse // without topics
}

// open gives a client once a broker has answered it. The caller closes it.
func (c *connection) open(ctx context.Context, opts ...kgo.Opt) (*client, error) {
	if err := c.settle(); err != nil {
		return nil, err
	}
	seeds, err := c.seeds()
	if err != nil {
		return nil, err
	}
	usual, err := c.clientOptions(ctx)
	if err != nil {
		return nil, err
	}
	kafka, err := kgo.NewClient(slices.Concat(usual, []kgo.Opt{kgo.SeedBrokers(seeds...)}, opts)...)
	if err != nil {
		return nil, err
	}
	cl := &client{Client: kafka, admin: kadm.NewClient(kafka)}
	if err := cl.greet(ctx, strings.Join(seeds, ","), c.tls.advice); err != nil {
		cl.Close()
		return nil, err
	}
	return cl, nil
}

// clientOptions gives all that a client needs but its seeds.
func (c *connection) clientOptions(ctx context.Context) (opts []kgo.Opt, err error) {
	dial := c.dial
	if dial == nil {
		if dial, err = c.tls.dialer(); err != nil {
			return nil, err
		}
	}
	opts, err = c.sasl.clientOptions(ctx)
	return append(opts, kgo.Dialer(dial), kgo.ClientID("varve"), kgo.RetryTimeout(retryTimeout), kgo.MetadataMinAge(100*time.Millisecond)), err
}

// greet fails at once where the client's own retries would only put off the news.
// It leaves a broker that answers in first place.
func (cl *client) greet(ctx context.Context, seeds string, advice func(error) string) (err error) {
	for _, seed := range cl.SeedBrokers() {
		if cl.cluster, err = describeCluster(ctx, seed); err == nil {
			break
		}
	}
	if refusal := loginRefusal(err); refusal != nil {
		return refusal
	} else if err != nil {
		return fmt.Errorf("no broker answers at %s: %w; %s", seeds, err, advice(err))
	}
	if cl.cluster.ClusterID == nil || len(cl.cluster.Brokers) == 0 {
		return fmt.Errorf("%s names no cluster or no brokers; is it Varve?", seeds)
	}
	for range cl.cluster.Brokers {
		first := cl.cluster.Brokers[0]
		if _, err = describeCluster(ctx, cl.broker(0)); err == nil {
			return nil
		}
		err = fmt.Errorf("%s answers, but sends clients to %s, which does not: %w; see its --advertise",
			seeds, net.JoinHostPort(first.Host, fmt.Sprint(first.Port)), err)
		cl.cluster.Brokers = append(cl.cluster.Brokers[1:], first)
	}
	return err
}

func describeCluster(ctx context.Context, b *kgo.Broker) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, b)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer in %v", greetTimeout)
	}
	return resp, err
}

// broker gives the cluster's brokers in turn. Any of them answers for any partition.
func (cl *client) broker(turn int) *kgo.Broker {
	return cl.Broker(int(cl.cluster.Brokers[turn%len(cl.cluster.Brokers)].NodeID))
}

// session is one run of a command that asks the cluster, and prints the answer.
type session struct {
	*client
	ctx    context.Context
	cmd    *cobra.Command
	asJSON bool
}

// runs makes cmd connect and then call run. Declare the command's own flags first.
func runs(cmd *cobra.Command, run func(s *session, args []string) error) *connection {
	format := choice(cmd, "format", "", "output `format`", "text", "json")
	c := connectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cl, err := c.open(cmd.Context())
		if err == nil {
			defer cl.Close()
			err = run(&session{cl, cmd.Context(), cmd, *format == "json"}, args)
		}
		return orInterrupted(cmd.Context(), err)
	}
	return c
}

// orInterrupted blames a signal for the failure that it caused.
func orInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return ErrInterrupted
	}
	return err
}
