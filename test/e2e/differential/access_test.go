//go:build e2e

package differential

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	plainsasl "github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/sync/errgroup"

	"varve/test/rig"
)

const (
	admin    = "admin"
	user     = "ann"
	password = "a-password-for-tests"
)

// guardedSettings turn on SASL and the StandardAuthorizer. The anonymous user is
// Kafka itself, on its controller's listener.
var guardedSettings = []string{
	"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"super.users=User:" + admin + ";User:ANONYMOUS",
	"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
	"inter.broker.listener.name=PLAINTEXT",
	"sasl.enabled.mechanisms=PLAIN",
	"sasl.mechanism.inter.broker.protocol=PLAIN",
	"listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required" +
		` username="` + admin + `" password="` + password + `" user_` + admin + `="` + password + `" user_` + user + `="` + password + `";`,
}

// guardedScenarios share their brokers' ACLs, and so run one at a time.
var guardedScenarios = []scenario{{"acls", aclRequests}, {"rights", rights}}

func TestDifferentialAccess(t *testing.T) {
	listed := readListed(t)
	kafka, varve := startGuarded(t)
	shared := newStage(t, kafka, varve)
	shared.user = admin
	for _, scenario := range guardedScenarios {
		t.Run(scenario.name, func(t *testing.T) { shared.playBoth(t, scenario, kafka, varve, listed[scenario.name]) })
	}
}

func mechanism(isKafka bool, name string) sasl.Mechanism {
	if isKafka {
		return plainsasl.Auth{User: name, Pass: password}.AsMechanism()
	}
	return scram.Auth{User: name, Pass: password}.AsSha256Mechanism()
}

func startGuarded(t *testing.T) (kafka, varve string) {
	r, passwordFile := newRig(t), filepath.Join(t.TempDir(), "password")
	var both errgroup.Group
	both.Go(func() error {
		reference, err := r.StartReference(slices.Concat(referenceSettings, guardedSettings), nil, kgo.SASL(mechanism(true, admin)))
		if err == nil {
			kafka = reference.Addr
		}
		return err
	})
	both.Go(func() error {
		if err := os.WriteFile(passwordFile, []byte(password), 0o600); err != nil {
			return err
		}
		cluster, err := r.StartCluster(t.Context(), rig.ClusterConfig{Direct: true, Flags: []string{"--public-metrics", "--admin-password-file", passwordFile}})
		if err != nil {
			return err
		}
		varve = cluster.KafkaAddr
		client, err := cluster.Client(kgo.SASL(mechanism(false, admin)))
		if err != nil {
			return err
		}
		defer client.Close()
		made, err := kadm.NewClient(client).AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}})
		return errors.Join(err, made.Error())
	})
	if err := both.Wait(); err != nil {
		t.Fatal(err)
	}
	return kafka, varve
}

// logIn is the first thing on each connection, if the script has a user.
func (s *script) logIn(c *conn) {
	exchange := func(req kmsg.Request) kmsg.Response {
		resp := req.ResponseKind()
		s.must(errors.Join(c.send(req), c.receive(resp)))
		return resp
	}
	chosen := mechanism(s.isKafka, s.user)
	exchange(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: chosen.Name()})
	session, message, err := chosen.Authenticate(context.Background(), s.addr)
	for done := false; err == nil && !done; {
		resp := exchange(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}).(*kmsg.SASLAuthenticateResponse)
		s.must(kerr.ErrorForCode(resp.ErrorCode))
		done, message, err = session.Challenge(resp.SASLAuthBytes)
	}
	s.must(err)
}

// as makes requests in a user's name.
func (s *script) as(name string, requests func()) {
	s.hangUp()
	defer func(was string) { s.hangUp(); s.user = was }(s.user)
	s.user = name
	requests()
}
