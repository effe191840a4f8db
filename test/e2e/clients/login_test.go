//go:build e2e

package clients

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"varve/protocol/api"
	"varve/protocol/api/apiconnect"
	"varve/protocol/client"
	"varve/test/certs"
	"varve/test/issuer"
	"varve/test/rig"
)

const (
	adminPassword = "first-secret"
	alicePassword = "pässword,=x"
)

// secured is a frontend with TLS and every way to log in. Its super user is alice.
type secured struct {
	check
	frontend  *rig.Frontend
	authority *certs.Authority
	alice     certs.Pair
	issuer    *issuer.Issuer
}

func (c check) startFrontendWithAdmin(flags ...string) *rig.Frontend {
	f, err := processes.NewFrontend("file://"+c.TempDir(), append(flags, "--admin-password-file", c.writeFile("password", adminPassword+"\r\n"))...)
	c.must(err)
	c.must(f.Start())
	c.Cleanup(func() {
		if f.Kill(); c.Failed() {
			c.Log(ending(f.Log()))
		}
	})
	return f
}

func startSecured(t *testing.T) *secured {
	s := &secured{check: check{t}, authority: certs.New(t), issuer: issuer.New("")}
	provider := httptest.NewServer(s.issuer)
	t.Cleanup(provider.Close)
	s.issuer.URL, s.alice = provider.URL, s.authority.Client("alice")
	server := s.authority.Server()
	s.frontend = s.startFrontendWithAdmin("--tls-cert", server.CertFile, "--tls-key", server.KeyFile,
		"--tls-client-ca", s.authority.CertFile, "--tls-client-optional", "--super-users", "User:alice",
		"--oidc-issuer", provider.URL, "--oidc-audience", issuer.Audience)
	return s
}

// as gives a copy for a subtest.
func (s secured) as(t *testing.T) *secured {
	s.check = check{t}
	return &s
}

func (s *secured) run(stdin string, words ...string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Env = append(os.Environ(), "KAFKA_OPTS=-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+s.issuer.URL+"/token")
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", words[0], err, ending(string(out)))
	}
	return string(out)
}

func (s *secured) java(mechanism, user, password string, args ...string) string {
	s.Helper()
	const modules = "org.apache.kafka.common.security."
	jaas := fmt.Sprintf("LoginModule required username=%q password=%+q;\n", user, password)
	settings := "ssl.truststore.type=PEM\nssl.truststore.location=" + s.authority.CertFile + "\nsecurity.protocol=SASL_SSL\nsasl.mechanism=" + mechanism + "\n"
	switch mechanism {
	case "PLAIN":
		settings += "sasl.jaas.config=" + modules + "plain.Plain" + jaas
	case "OAUTHBEARER":
		settings += "sasl.jaas.config=" + modules + `oauthbearer.OAuthBearerLoginModule required clientId="alice" clientSecret="any";` +
			"\nsasl.login.callback.handler.class=" + modules + "oauthbearer.OAuthBearerLoginCallbackHandler" +
			"\nsasl.oauthbearer.token.endpoint.url=" + s.issuer.URL + "/token\n"
	default:
		settings += "sasl.jaas.config=" + modules + "scram.Scram" + jaas
	}
	args = append(args, "--bootstrap-server", s.frontend.KafkaAddr, "--command-config", s.writeFile("client.properties", settings))
	return s.run("", append([]string{s.tool("kafka")}, args...)...)
}

func (s *secured) librdkafka(mechanism string) []string {
	settings := []string{"bootstrap.servers=" + s.frontend.KafkaAddr, "ssl.ca.location=" + s.authority.CertFile}
	switch mechanism {
	case "certificate":
		return append(settings, "security.protocol=SSL", "ssl.certificate.location="+s.alice.CertFile, "ssl.key.location="+s.alice.KeyFile)
	case "OAUTHBEARER":
		settings = append(settings, "token="+s.issuer.Token("alice", time.Hour, nil))
	default:
		settings = append(settings, "sasl.username=alice", "sasl.password="+alicePassword)
	}
	return append(settings, "security.protocol=SASL_SSL", "sasl.mechanism="+mechanism)
}

func (s *secured) franz(mechanism string) *kgo.Client {
	pair := scram.Auth{User: "alice", Pass: alicePassword}
	for _, m := range []sasl.Mechanism{
		pair.AsSha256Mechanism(), pair.AsSha512Mechanism(), plain.Auth{User: pair.User, Pass: pair.Pass}.AsMechanism(),
		oauth.Auth{Token: s.issuer.Token("alice", time.Hour, nil)}.AsMechanism(),
	} {
		if m.Name() == mechanism {
			return s.client(&s.frontend.Endpoint, kgo.DialTLSConfig(s.authority.ClientConfig()), kgo.SASL(m))
		}
	}
	return s.client(&s.frontend.Endpoint, kgo.DialTLSConfig(s.authority.ClientConfig(s.alice)))
}

func (s *secured) checkOtherListeners() {
	password := &api.AuthenticateRequest{Credentials: &api.AuthenticateRequest_Password{Password: &api.Password{User: "admin", Password: adminPassword}}}
	for want, options := range map[string]client.Options{
		"alice": {TLS: s.authority.ClientConfig(s.alice)}, "admin": {TLS: s.authority.ClientConfig(), Credentials: password}, "": {TLS: s.authority.ClientConfig()},
	} {
		whoAmI := new(api.AuthenticateRequest)
		native := client.New(s.frontend.NativeAddr, options)
		answer, err := native.Call(s.Context(), &api.Call{Request: &api.Call_Authenticate{Authenticate: whoAmI}})
		if native.Close(); answer.GetAuthenticate().GetPrincipal() != want {
			s.Errorf("the native listener said %v, %v; want the user %q", answer, err, want)
		}
		if options.Credentials == nil {
			web := &http.Client{Transport: &http.Transport{TLSClientConfig: options.TLS, DisableKeepAlives: true}}
			if answer, err := apiconnect.NewVarveClient(web, "https://"+s.frontend.HTTPAddr).Authenticate(s.Context(), whoAmI); answer.GetPrincipal() != want {
				s.Errorf("the HTTP listener said %v, %v; want the user %q", answer, err, want)
			}
		}
	}
}

func TestClientsLogInOverTLSWithEachMechanism(t *testing.T) {
	shared := startSecured(t)
	shared.run("", binary, "user", "create", "alice", "-p", alicePassword,
		"--brokers", shared.frontend.KafkaAddr, "--tls-ca", shared.authority.CertFile, "--user", "admin", "--pass", adminPassword)
	for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN", "OAUTHBEARER", "certificate"} {
		t.Run(mechanism, func(t *testing.T) {
			s, topic, written := shared.as(t), "by-"+mechanism, int64(2)
			franz := s.franz(mechanism)
			_, err := kadm.NewClient(franz).CreateTopic(t.Context(), 1, -1, nil, topic)
			s.must(err)
			s.must(franz.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
			s.run("", append([]string{s.tool("python-clients"), s.source("log_in.py"), topic}, s.librdkafka(mechanism)...)...)
			if mechanism != "OAUTHBEARER" { // kcat cannot be handed a token
				s.run("hello\n", append([]string{s.tool("kcat"), "-P", "-t", topic}, strings.Fields("-X "+strings.Join(s.librdkafka(mechanism), " -X "))...)...)
				written++
			}
			if mechanism != "certificate" {
				output{s.check, s.java(mechanism, "alice", alicePassword, "get-offsets", "--topic", topic)}.shows(fmt.Sprintf("^%s:0:%d$", topic, written))
			}
		})
	}
	t.Run("kafka-configs", func(t *testing.T) {
		s := shared.as(t)
		s.java("PLAIN", "admin", adminPassword, "configs", "--alter", "--entity-type", "users", "--entity-name", "alice",
			"--add-config", "SCRAM-SHA-512=[iterations=8192,password=another]")
		output{s.check, s.java("SCRAM-SHA-512", "alice", "another", "topics", "--list")}.shows("^by-PLAIN$")
	})
	t.Run("native and HTTP", func(t *testing.T) { shared.as(t).checkOtherListeners() })
	if log := shared.frontend.Log(); strings.Contains(log, adminPassword) || strings.Contains(log, "eyJ") {
		t.Errorf("a password or token is in the log:\n%s", log)
	}
}

func TestFranzGoPassesItsSCRAMTests(t *testing.T) {
	c := check{t}
	f := c.startFrontendWithAdmin()
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-vet=off", "-run=^TestSCRAMAuth", kgoPackage)
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+f.KafkaAddr, "KGO_TEST_SCRAM_SEEDS="+f.KafkaAddr, "KGO_TEST_SCRAM=admin:"+adminPassword, "KGO_LOG_LEVEL=none")
	events, runErr := cmd.Output()
	verdicts, logs, err := readVerdicts(events)
	if c.must(err); runErr != nil || len(verdicts["pass"]) != 2 {
		t.Errorf("want two tests passed; got %v, %v\n%v", verdicts, runErr, logs)
	}
}
