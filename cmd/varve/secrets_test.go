package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"varve/cmd/varve/cli"
	"varve/protocol/api"
	"varve/protocol/client"
	"varve/test/certs"
)

// planted is in every secret of these tests, and must be in no output.
const planted = "hunter2hunter2"

func expectNoSecret(t *testing.T, where, output string, more ...string) {
	t.Helper()
	for _, secret := range append(more, planted) {
		if at := strings.Index(output, secret); at >= 0 {
			t.Errorf("%s shows a secret: %q", where, output[max(at-200, 0):at+len(secret)])
		}
	}
}

func mustNot(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// command runs the program with only the given variables, and those that keep it on loopback.
func command(ctx context.Context, dir string, variables []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "varve", args...)
	cmd.Dir, cmd.Env = dir, append([]string{
		"VARVE_KAFKA_LISTEN=127.0.0.1:0", "VARVE_NATIVE_LISTEN=127.0.0.1:0", "VARVE_HTTP_LISTEN=127.0.0.1:0", "VARVE_PEER_LISTEN=127.0.0.1:0",
		"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=aws-" + planted, "AWS_SESSION_TOKEN=session-" + planted, "AWS_EC2_METADATA_DISABLED=true",
	}, variables...)
	return cmd
}

func TestSecretsInTheWrongPlaceAreNotQuoted(t *testing.T) {
	dir := t.TempDir()
	refused := func(variables []string, args ...string) {
		ctx, cancel := context.WithTimeout(t.Context(), scriptPatience)
		defer cancel()
		// A bucket that cannot be opened stops a frontend that takes everything else.
		output, err := command(ctx, dir, append([]string{"VARVE_BUCKET=none://"}, variables...), args...).CombinedOutput()
		if where := fmt.Sprint(variables, args); err == nil || !bytes.Contains(output, []byte("varve: ")) {
			t.Errorf("%s gave %v and %q, want a refusal", where, err, output)
		} else {
			expectNoSecret(t, where, string(output))
		}
	}
	withUser, withQuery := "s3://key:"+planted+"@logs/a", "s3://logs?region=a&signature="+planted
	key := "-----BEGIN PRIVATE KEY-----\n" + planted + "\n-----END PRIVATE KEY-----\n"
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	declareFlags(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		refused(nil, "serve", "--"+f.Name+"="+withUser)
		refused([]string{cli.VariableName(f) + "=" + withQuery}, "serve")
	})
	for _, args := range [][]string{
		{withUser}, {"serve", withQuery}, {"serve", "-p" + planted}, {"serve", "--password=" + planted}, {"serve", "---token=" + planted},
		{"serve", "--log-level", "--pass=" + planted}, {"serve", "AWS_SECRET_ACCESS_KEY=" + planted}, {"serve", key},
		{"serve", "--tls-cert", key, "--tls-key", key}, {"serve", "--advertise", "a:1, ann:" + planted + "@b:2"},
		{"serve", "--admin-password-file", planted}, {"serve", "--oidc-audience=a", "--oidc-issuer=http://ann:" + planted + "@127.0.0.1:1"},
		{"serve", "--bucket=s3://logs/a&secret=" + planted}, {"serve", "--bucket=.", "--journal=etcd://root:" + planted + "@127.0.0.1:1/p"},
		{"health", "--http-listen=http://ann:" + planted + "@127.0.0.1:1"}, {"replay", "t", "--bucket", withUser},
		{"topic", "list", "--brokers=ann:" + planted + "@127.0.0.1:1"}, {"topic", "list", "-X", "sasl.password=" + planted},
		{"topic", "list", "-X", planted}, {"topic", "list", "--tls-client-cert", key}, {"topic", "list", "--token-file", planted},
	} {
		refused(nil, args...)
	}
}

func TestErrorsKeepWhatIsNoSecret(t *testing.T) {
	for _, word := range []string{"s3://logs?endpoint=http://h:9000&region=a", "@-2d:@-1d", "--add=producer_byte_rate=1", "--token-file", "a:1,b:2"} {
		if got := hideSecrets("bad: "+word, []string{word}, []string{"VARVE_X=" + word}); got != "bad: "+word {
			t.Errorf("%q became %q", word, got)
		}
	}
}

// exposed is a frontend with TLS, users and every diagnostic turned on.
type exposed struct {
	*testing.T
	Kafka, Native, HTTP string
	ca                  *certs.Authority
	dir                 string
	shown               bytes.Buffer // all that clients were told
}

const adminSecret = "admin-" + planted

// expose gives a function that stops the frontend and returns its log.
func expose(t *testing.T, ca *certs.Authority, pair certs.Pair, bucket string) (e *exposed, stop func() string) {
	e = &exposed{T: t, ca: ca, dir: t.TempDir()}
	cmd := command(t.Context(), e.dir, []string{"VARVE_ADMIN_PASSWORD=" + adminSecret, "VARVE_PASS=" + adminSecret},
		"serve", "--log-level=debug", "--pprof", "--bucket", bucket, "--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile)
	pipe, err := cmd.StderrPipe()
	mustNot(t, err)
	mustNot(t, cmd.Start())
	var log bytes.Buffer
	for lines := bufio.NewScanner(io.TeeReader(pipe, &log)); e.Kafka == ""; _ = json.Unmarshal(lines.Bytes(), e) {
		if !lines.Scan() {
			t.Fatalf("the frontend ended: %s", &log)
		}
	}
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(&log, pipe)
		close(copied)
	}()
	return e, func() string {
		mustNot(t, cmd.Process.Signal(syscall.SIGTERM))
		<-copied
		mustNot(t, cmd.Wait())
		return log.String()
	}
}

func (e *exposed) run(works bool, stdin string, args ...string) {
	e.Helper()
	cmd := command(e.Context(), e.dir, []string{"VARVE_BROKERS=" + e.Kafka, "VARVE_TLS_CA=" + e.ca.CertFile, "VARVE_USER=admin", "VARVE_PASS=" + adminSecret}, args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if e.shown.Write(output); (err == nil) != works {
		e.Errorf("%v gave %v: %s", args, err, output)
	}
}

func (e *exposed) request(status int, method, url, authorization, body string) {
	e.Helper()
	r, err := http.NewRequestWithContext(e.Context(), method, strings.Replace(url, "HOST", e.HTTP, 1), strings.NewReader(body))
	mustNot(e.T, err)
	r.Header.Set("Authorization", authorization)
	r.Header.Set("Content-Type", "application/json")
	reply, err := (&http.Transport{TLSClientConfig: e.ca.ClientConfig(), DisableKeepAlives: true, ForceAttemptHTTP2: true}).RoundTrip(r)
	mustNot(e.T, err)
	defer reply.Body.Close()
	if _ = reply.Write(&e.shown); reply.StatusCode != status || (reply.TLS != nil) != (reply.ProtoMajor == 2) {
		e.Errorf("%s gave %s over %s, want %d", url, reply.Status, reply.Proto, status)
	}
}

func (e *exposed) useHTTP(admin string) {
	for _, path := range []string{"/metrics", "/debug/pprof/", "/debug/pprof/goroutine?debug=2", "/debug/pprof/heap?debug=1"} {
		e.request(http.StatusOK, "GET", "https://HOST"+path, admin, "")
	}
	e.request(http.StatusNotFound, "GET", "https://HOST/debug/pprof/cmdline", admin, "")
	e.request(http.StatusForbidden, "GET", "http://HOST/metrics", admin, "")
	e.request(http.StatusUnauthorized, "GET", "https://HOST/v1/topics/t/events", "Bearer "+planted, "")
	e.request(http.StatusBadRequest, "POST", "https://HOST/v1/topics/t/records?access_token="+planted, admin, "")
	for _, body := range []string{`{"password":` + planted + `}`, `{"token":["` + planted + `"]}`, `{"password":"` + planted} {
		e.request(http.StatusBadRequest, "POST", "https://HOST/varve.v1.Varve/Authenticate", admin, body)
	}
}

func (e *exposed) useKafkaAndNative() {
	kafka, err := kgo.NewClient(kgo.SeedBrokers(e.Kafka), kgo.DialTLSConfig(e.ca.ClientConfig()), kgo.SASL(plain.Auth{User: "admin", Pass: adminSecret}.AsMechanism()))
	mustNot(e.T, err)
	defer kafka.Close()
	configs, err := (&kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker}, {ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "0"}, {ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
	}}).RequestWith(e.Context(), kafka.SeedBrokers()[0])
	mustNot(e.T, err)
	dirs, err := new(kmsg.DescribeLogDirsRequest).RequestWith(e.Context(), kafka.SeedBrokers()[0])
	mustNot(e.T, err)
	e.shown.Write(dirs.AppendTo(configs.AppendTo(nil)))

	for _, secret := range []string{adminSecret, planted} {
		native := client.New(e.Native, client.Options{TLS: e.ca.ClientConfig(), Credentials: &api.AuthenticateRequest{
			Credentials: &api.AuthenticateRequest_Password{Password: &api.Password{User: "admin", Password: secret}},
		}})
		_, err := native.Ping(e.Context(), new(api.PingRequest))
		if _, _ = fmt.Fprintln(&e.shown, err); (err == nil) != (secret == adminSecret) {
			e.Errorf("a native log-in gave %v", err)
		}
		native.Close()
	}
}

func TestAFrontendShowsAndStoresNoSecret(t *testing.T) {
	backend := s3mem.New()
	mustNot(t, backend.CreateBucket("logs"))
	store := httptest.NewServer(gofakes3.New(backend).Server())
	defer store.Close()
	ca := certs.New(t)
	pair := ca.Server()
	key, err := os.ReadFile(pair.KeyFile)
	mustNot(t, err)
	basic := base64.StdEncoding.EncodeToString([]byte("admin:" + adminSecret))
	others := []string{basic, strings.Split(string(key), "\n")[2]}

	e, stop := expose(t, ca, pair, "s3://logs?region=us-east-1&endpoint="+store.URL)
	e.run(true, "ann-"+planted, "user", "create", "ann", "--password-file=-")
	e.run(true, "", "user", "list")
	e.run(true, "", "cluster", "--user=ann", "--pass=ann-"+planted, "--sasl-mechanism=PLAIN")
	e.run(false, "", "cluster", "--user=ann", "--pass="+planted, "--sasl-mechanism=PLAIN")
	e.run(false, "", "cluster", "--user=ann", "--pass="+planted)
	e.run(true, "", "topic", "list", "--help")
	e.run(true, "", "serve", "--help")
	e.run(true, "", "health", "--http-listen", e.HTTP)
	e.useHTTP("Basic " + basic)
	e.useKafkaAndNative()
	mustNot(t, os.WriteFile(pair.KeyFile, slices.Concat(key[:len(key)-30], []byte("\n")), 0o600))
	time.Sleep(1100 * time.Millisecond) // the files are read at most once a second
	e.run(true, "", "cluster")

	log := stop()
	if !strings.Contains(log, "cut short") {
		t.Error("the damaged key was not reported")
	}
	expectNoSecret(t, "the log", log, others...)
	expectNoSecret(t, "an answer", e.shown.String(), others...)
	mustNot(t, filepath.WalkDir(e.dir, func(path string, _ fs.DirEntry, err error) error {
		stored, _ := os.ReadFile(path) // a directory has nothing
		expectNoSecret(t, path, string(stored), others...)
		return err
	}))
}
