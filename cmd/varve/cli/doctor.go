package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/frontend/diagnose"
)

const doctorHelp = `Check a cluster's set-up, and name the fix for each failure.

It tries the stores (access, permissions, latency, racing creates, lifecycle
rules, the clock), replays the journal, and greets each member at its address for
peers. Given --brokers or --advertise, it also connects as a Kafka client does, and
follows the advertised addresses. It exits with status 1 if a check fails.

Run it where a frontend runs, with the same variables. It writes and deletes a few
small probes, and changes nothing else.`

func newDoctorCommand(stores *storeFlags) *cobra.Command {
	cmd := page{"doctor", doctorHelp, `varve doctor --brokers 127.0.0.1:9092
varve doctor --bucket 's3://my-bucket/varve?region=eu-west-1' --advertise kafka.example.com:9092`}.command(cobra.NoArgs)
	stores.declare(cmd)
	advertise := cmd.Flags().StringArray("advertise", nil, "`host:port` that the frontends advertise, or several with commas (default: $VARVE_ADVERTISE)")
	readOnly := cmd.Flags().Bool("read-only", false, "check only what a read-only frontend needs, and write nothing (default: $VARVE_READ_ONLY)")
	format := choice(cmd, "format", "", "output `format`", "text", "json")
	c := connectionFlags(cmd)
	cmd.Flag("brokers").Usage = "`host:port` that Kafka clients connect to, or several with commas (default: $VARVE_BROKERS)"
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if text := os.Getenv("VARVE_READ_ONLY"); text != "" && !cmd.Flags().Changed("read-only") {
			if *readOnly, err = strconv.ParseBool(text); err != nil {
				return errors.New("VARVE_READ_ONLY: want true or false")
			}
		}
		if len(*advertise) == 0 {
			*advertise = strings.Fields(os.Getenv("VARVE_ADVERTISE"))
		}
		var checks []diagnose.Check
		doctor := diagnose.Doctor{
			DialPeer: func(ctx context.Context, address string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", address)
			},
			Show: func(check diagnose.Check) {
				if checks = append(checks, check); *format == "text" && cmd.Context().Err() == nil {
					printCheck(cmd, check)
				}
			},
		}
		if err := c.equip(cmd.Context(), &doctor, *advertise); err != nil {
			return err
		}
		return stores.with(cmd, *readOnly, func(s diagnose.Stores) error {
			doctor.Stores = s
			if err := doctor.Examine(cmd.Context()); err != nil {
				return err
			}
			err := (&session{cmd: cmd, asJSON: *format == "json"}).print(func(dst []byte) []byte { return appendFields(dst, checks, true) }, func(*bytes.Buffer) {})
			failed := slices.DeleteFunc(checks, func(check diagnose.Check) bool { return check.Status != diagnose.Failure })
			if err == nil && len(failed) > 0 {
				return fmt.Errorf("%s failed", plural(len(failed), "check"))
			}
			return err
		})
	}
	return cmd
}

func printCheck(cmd *cobra.Command, check diagnose.Check) {
	text := Printable(fmt.Sprintf("%-4s  %-21s  %s", check.Status, check.Name, check.Detail))
	if check.Fix != "" {
		text += "\n      Fix: " + Printable(check.Fix)
	}
	_, _ = fmt.Fprintln(cmd.OutOrStdout(), text)
}

// equip gives a doctor the Kafka addresses that the user named, and a way to ask them.
func (c *connection) equip(ctx context.Context, doctor *diagnose.Doctor, advertised []string) (err error) {
	if err := c.settle(); err != nil {
		return err
	}
	if brokers := os.Getenv("VARVE_BROKERS"); len(c.brokers) == 0 && brokers != "" {
		c.brokers = []string{brokers}
	}
	if c.brokers = append(c.brokers, advertised...); len(c.brokers) == 0 {
		return nil
	}
	if doctor.Addresses, err = c.seeds(); err != nil {
		return err
	}
	opts, err := c.clientOptions(ctx)
	doctor.AskKafka = func(ctx context.Context, address string) (id string, advertised []string, err error) {
		client, err := kgo.NewClient(append(slices.Clip(opts), kgo.SeedBrokers(address))...)
		if err != nil {
			return "", nil, err
		}
		defer client.Close()
		answer, err := describeCluster(ctx, client.SeedBrokers()[0])
		if dial, isNet := errors.AsType[*net.OpError](err); isNet && dial.Op == "dial" {
			return "", nil, dial
		} else if refusal := loginRefusal(err); refusal != nil {
			return "", nil, fmt.Errorf("%w: %w", diagnose.ErrTurnedAway, refusal)
		} else if err != nil {
			return "", nil, fmt.Errorf("%w: %w; %s", diagnose.ErrTurnedAway, err, c.tls.advice(err))
		} else if answer.ClusterID == nil {
			return "", nil, errors.New("it names no cluster; is it Varve?")
		}
		for _, b := range answer.Brokers {
			advertised = append(advertised, net.JoinHostPort(b.Host, fmt.Sprint(b.Port)))
		}
		return *answer.ClusterID, advertised, nil
	}
	return err
}
