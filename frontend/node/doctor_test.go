package node_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"varve/frontend/diagnose"
	"varve/storage/objstore"
	"varve/test/faulty"
)

// examine gives the checks that warn or fail, a line each.
func (c *cluster) examine(driver objstore.Driver, d diagnose.Doctor) string {
	c.t.Helper()
	var lines strings.Builder
	d.Stores, d.DialPeer = alone(objstore.New(driver, objstore.Options{})), c.network.Dialer("doctor")
	d.Show = func(check diagnose.Check) {
		if check.Status == diagnose.Failure || check.Status == diagnose.Warning {
			fmt.Fprintln(&lines, check)
		}
	}
	must(c.t, d.Examine(c.t.Context()))
	return lines.String()
}

func expectOnly(t *testing.T, lines string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Count(lines, "\n") != 1 || !strings.Contains(lines, part) {
			t.Fatalf("want one check with %q, got:\n%s", part, lines)
		}
	}
}

type heedless struct{ objstore.Driver }

func (d heedless) Create(ctx context.Context, key string, body objstore.Body) error {
	return d.Put(ctx, key, body)
}

type undeleting struct{ objstore.Driver }

func (undeleting) Delete(context.Context, []string) error { return errors.New("access denied") }

type ruled struct {
	objstore.Driver
	unread error
}

func (d ruled) Lifecycle(context.Context) ([]objstore.LifecycleRule, string, error) {
	return []objstore.LifecycleRule{{ID: "tidy", Enabled: true, Expires: true}}, "", d.unread
}

func TestDoctorNamesTheFixForAnUnfitStore(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		expectOnly(t, c.examine(c.bucket, diagnose.Doctor{}), "warn cluster")
		f := c.start()
		f.write(3, small, f.createTopic("t", 1)...)
		equal(t, "checks", c.examine(c.bucket, diagnose.Doctor{}), "")
		equal(t, "probes left", len(c.keys("probes/")), 0)

		skewed, down := faulty.Wrap(c.bucket, 1, faulty.Faults{}), faulty.Wrap(c.bucket, 1, faulty.Faults{})
		skewed.SetSkew(time.Hour)
		down.SetDown(true)
		slow := faulty.Wrap(c.bucket, 1, faulty.Faults{})
		slow.SetHook(func(call faulty.Call) {
			if call.Op == faulty.Put {
				time.Sleep(time.Second)
			}
		})
		for driver, want := range map[objstore.Driver][]string{
			heedless{c.bucket}:                {"FAIL bucket creates", "any topic", "--journal"},
			undeleting{c.bucket}:              {"FAIL bucket permissions", "access denied", "s3:DeleteObject"},
			ruled{c.bucket, nil}:              {"FAIL bucket lifecycle", `"tidy"`, "Remove the rule"},
			ruled{c.bucket, errors.New("no")}: {"warn bucket lifecycle", "s3:GetLifecycleConfiguration"},
			skewed:                            {"FAIL clock", "1h0m0s", "NTP"},
			down:                              {"FAIL bucket access", "reachable"},
			slow:                              {"warn bucket latency", "etcd"},
		} {
			expectOnly(t, c.examine(driver, diagnose.Doctor{}), want...)
		}
	})
}

func TestDoctorFindsAMissingEntry(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(3, small, p)
		key, _ := c.holder("journal/", p, 1)
		c.spoil(key, deleted)
		expectOnly(t, c.examine(c.bucket, diagnose.Doctor{}), "FAIL journal", key, "varve verify")
	})
}

func TestDoctorFindsAPeerAddressThatLeadsElsewhere(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		first, stranger := c.start(), c.elsewhere()
		p := first.createTopic("t", 1)
		stranger.network = c.network
		for _, wrong := range []string{"nowhere", stranger.start().address} {
			c.config.PeerAddress = wrong
			second := c.start()
			second.write(1, small, p...)
			expectOnly(t, c.examine(c.bucket, diagnose.Doctor{}), "FAIL peer "+wrong, "--peer-advertise")
			second.stop()
		}
	})
}

func TestDoctorFollowsOnlyWhatItsOwnClusterAdvertises(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		id := c.start().node.Broker.ClusterID()
		d := diagnose.Doctor{Addresses: []string{"ours"}, AskKafka: func(_ context.Context, address string) (string, []string, error) {
			switch address {
			case "ours":
				return id, []string{"ours", "theirs"}, nil
			case "theirs":
				return "another", []string{"beyond"}, nil
			}
			t.Errorf("dialled %s", address)
			return "", nil, errors.ErrUnsupported
		}}
		expectOnly(t, c.examine(c.bucket, d), "FAIL kafka theirs", "leads to cluster another", "Set --advertise")
	})
}
