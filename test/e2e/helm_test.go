//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.yaml.in/yaml/v3"

	"varve/test/certs"
	"varve/test/rig"
)

const (
	chart       = "../../deploy/helm/varve"
	serviceHost = "varve.streams.svc.cluster.local"
	leastValues = "image.repository=example/varve,image.tag=1,bucket=s3://b/p,"
	withAdmin   = "auth.admin.existingSecret=admin,"
	allValues   = withAdmin + "auth.admin.user=root,auth.admin.passwordKey=word,auth.superUsers={alice,bob}," +
		"auth.oidc.issuer=https://127.0.0.1:1,auth.oidc.audience=varve,auth.oidc.userClaim=email,auth.oidc.jwksURL=https://127.0.0.1:1/keys," +
		"tls.existingSecret=tls,tls.clientCertificates=optional,external.enabled=true,external.advertise={a.example:9092,b.example:9092,b.example:9093}," +
		"autoscaling.enabled=true,memoryMiB=4096,cacheSizeGiB=20,drainDelaySeconds=30,cpu.limit=2,httpHosts={varve.example},image.pullSecrets={pull}," +
		`metrics.serviceMonitor.enabled=true,metrics.serviceMonitor.basicAuthSecret=scraper,serviceAccount.annotations.eks\.amazonaws\.com/role-arn=role,` +
		"extraArgs={--merge-interval=1m},extraEnv[0].name=VARVE_DELETE_GRACE,extraEnv[0].value=1h,nodeSelector.disk=fast"
)

// manifest is the part of a Kubernetes object that the tests read.
type manifest struct {
	Kind     string
	Metadata struct {
		Name        string
		Annotations map[string]string
	}
	Spec struct {
		Replicas *int
		Ports    []struct {
			Target string `yaml:"targetPort"`
		}
		Template struct{ Spec podSpec }
	}
}

type podSpec struct {
	Links      *bool          `yaml:"enableServiceLinks"`
	Grace      int            `yaml:"terminationGracePeriodSeconds"`
	Security   map[string]any `yaml:"securityContext"`
	Containers []container
	Volumes    []struct {
		Name     string
		EmptyDir map[string]string `yaml:"emptyDir"`
		Secret   struct {
			Name  string `yaml:"secretName"`
			Items []struct{ Key, Path string }
		}
	}
}

type container struct {
	Args    []string
	Env     []struct{ Name, Value string }
	EnvFrom []map[string]struct{ Name string } `yaml:"envFrom"`
	Ports   []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Readiness probe          `yaml:"readinessProbe"`
	Liveness  probe          `yaml:"livenessProbe"`
	Security  map[string]any `yaml:"securityContext"`
	Resources struct{ Limits map[string]string }
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

func (w *world) helm(args ...string) (string, error) {
	cmd := exec.CommandContext(w.ctx, w.tool("helm"), append(args, "--namespace", "streams")...)
	cmd.Env = []string{"HOME=" + w.rig.Dir}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// renderChart lints the chart with some values, and gives its objects by kind and name.
func (w *world) renderChart(values string, flags ...string) map[string]manifest {
	w.Helper()
	flags = append(flags, chart, "--set", leastValues+values)
	if out, err := w.helm(append([]string{"lint", "--strict"}, flags...)...); err != nil {
		w.Fatal(out)
	}
	out, err := w.helm(append([]string{"template", "varve"}, flags...)...)
	if err != nil {
		w.Fatal(out)
	}
	objects := map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(out)); ; {
		var m manifest
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return objects
		} else if w.must(err); m.Kind != "" {
			objects[m.Kind+"/"+m.Metadata.Name] = m
		}
	}
}

func TestHelmDefaultsAreSafeAndSizesAgree(t *testing.T) {
	w := newWorld(t)
	least := w.renderChart(withAdmin)
	all := w.renderChart(allValues, "--set-file", "metrics.prometheusRule.rules="+alertsFile+",metrics.dashboard.json="+dashboardFile)
	pod, large := least["Deployment/varve"].Spec.Template.Spec, all["Deployment/varve"].Spec.Template.Spec
	c := pod.Containers[0]
	sizes := func(p podSpec) string {
		flags := slices.DeleteFunc(slices.Clone(p.Containers[0].Args), func(arg string) bool {
			return !slices.Contains([]string{"--memory-limit", "--cache-size", "--drain-delay", "--shutdown-timeout"}, strings.Split(arg, "=")[0])
		})
		return fmt.Sprint(flags, " ", p.Containers[0].Resources.Limits["memory"], " ", p.Volumes[0].EmptyDir["sizeLimit"], " ", p.Grace)
	}
	for _, check := range []struct {
		got  any
		want string
	}{
		{slices.Sorted(maps.Keys(least)), "[Deployment/varve PodDisruptionBudget/varve Service/varve ServiceAccount/varve]"},
		{slices.Sorted(maps.Keys(all)), "[ConfigMap/varve-dashboard Deployment/varve HorizontalPodAutoscaler/varve PodDisruptionBudget/varve " +
			"PrometheusRule/varve Service/varve Service/varve-external ServiceAccount/varve ServiceMonitor/varve]"},
		{[]any{*pod.Links, pod.Security["runAsNonRoot"], c.Security["readOnlyRootFilesystem"], c.Security["allowPrivilegeEscalation"]}, "[false true true false]"},
		{[]bool{slices.Contains(c.Args, "--allow-anonymous"), slices.Contains(c.Args, "--public-metrics")}, "[false false]"},
		{sizes(pod), "[--memory-limit=440MiB --cache-size=4GiB --drain-delay=10s --shutdown-timeout=25s] 1024Mi 7Gi 50"},
		{sizes(large), "[--memory-limit=3512MiB --cache-size=20GiB --drain-delay=30s --shutdown-timeout=25s] 4096Mi 23Gi 70"},
		{[]any{*least["Deployment/varve"].Spec.Replicas, all["Deployment/varve"].Spec.Replicas}, "[3 <nil>]"},
		{all["Service/varve-external"].Spec.Ports, "[{kafka-external} {kafka-external}]"},
		{all["ServiceAccount/varve"].Metadata.Annotations, "map[eks.amazonaws.com/role-arn:role]"},
	} {
		if got := fmt.Sprint(check.got); got != check.want {
			t.Errorf("got  %s\nwant %s", got, check.want)
		}
	}
}

func TestHelmRefusesValuesThatCannotWork(t *testing.T) {
	w := newWorld(t)
	for values, want := range map[string]string{
		"":                                                     "say who may connect",
		withAdmin + "image.repository=":                        "image.repository",
		withAdmin + "bucket=":                                  "set bucket",
		withAdmin + "bucket=file:///data/bucket":               "bucket",
		withAdmin + "replicaCount=2":                           "replicaCount",
		withAdmin + "memoryMiB=512":                            "memoryMiB",
		withAdmin + "cacheSizeGiB=4Gi":                         "cacheSizeGiB",
		withAdmin + "disruptionBudget.maxUnavailable=0":        "maxUnavailable",
		withAdmin + "auth.allowAnonymous=true":                 "has no effect",
		withAdmin + "auth.oidc.issuer=https://127.0.0.1:1":     "issuer and audience",
		withAdmin + "tls.clientCertificates=required":          "needs tls.existingSecret",
		withAdmin + "external.enabled=true":                    "external.advertise",
		withAdmin + "external.advertise={no-port}":             "advertise",
		withAdmin + "metrics.serviceMonitor.enabled=true":      "could not log in",
		withAdmin + "metrics.prometheusRule.rules=alerts.yaml": "--set-file",
		allValues + ",autoscaling.minReplicas=9":               "above autoscaling.maxReplicas",
	} {
		if out, err := w.helm("template", "varve", chart, "--set", leastValues+values); err == nil || !strings.Contains(out, want) {
			t.Errorf("with %s, want a refusal that mentions %q, got %v: %.300s", values, want, err, out)
		}
	}
}

// runPod plays the kubelet: it mounts folders, fills in variables and runs the
// binary, on loopback. It gives the address of each named port, once the probes pass.
func (w *world) runPod(pod podSpec, secrets map[string]map[string]string) map[string]string {
	c, ports := pod.Containers[0], map[string]string{}
	var moves []string
	for _, port := range c.Ports {
		ports[port.Name] = w.freeAddr()
		moves = append(moves, fmt.Sprint("listen=:", port.Number), "listen="+ports[port.Name])
	}
	moves = append(moves, "$(POD_IP)]:6092", strings.Replace(ports["peer"], ":", "]:", 1))
	for i, mount := range c.Mounts {
		dir, volume := w.TempDir(), pod.Volumes[i]
		if volume.Name != mount.Name {
			w.Fatalf("the mount %s does not match the volume %s", mount.Name, volume.Name)
		}
		files := secrets[volume.Secret.Name]
		if len(volume.Secret.Items) > 0 {
			files = map[string]string{volume.Secret.Items[0].Path: files[volume.Secret.Items[0].Key]}
		}
		for name, content := range files {
			w.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o444))
		}
		moves = append(moves, "="+mount.Path, "="+dir)
	}
	var args, env []string
	for _, arg := range c.Args {
		if args = append(args, strings.NewReplacer(moves...).Replace(arg)); strings.Contains(args[len(args)-1], "listen=:") {
			w.Fatalf("the container does not declare the port of %s", arg)
		}
	}
	for name, value := range secrets[c.EnvFrom[0]["secretRef"].Name] {
		env = append(env, name+"="+value)
	}
	for _, v := range c.Env {
		env = append(env, v.Name+"="+v.Value)
	}
	_, err := w.rig.Run(binary, args, env)
	w.must(err)
	for _, p := range []probe{c.Liveness, c.Readiness} {
		w.await(p.Get.Path, answersOK("http://"+ports[p.Get.Port]+p.Get.Path))
	}
	return ports
}

func TestHelmPodsServeClients(t *testing.T) {
	for name, c := range map[string]struct {
		values, user string
		secure       bool
	}{
		"anonymous":  {values: "auth.allowAnonymous=true,metrics.serviceMonitor.enabled=true"},
		"password":   {values: withAdmin + "metrics.public=true,metrics.serviceMonitor.enabled=true", user: "admin"},
		"everything": {values: allValues, user: "root", secure: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, authority := newWorld(t), certs.New(t)
			pair := authority.Server(serviceHost)
			secrets := map[string]map[string]string{
				"store": {}, "admin": {"password": "a-long-password", "word": "a-long-password"},
				"tls": {"tls.crt": w.fileText(pair.CertFile), "tls.key": w.fileText(pair.KeyFile), "ca.crt": w.fileText(authority.CertFile)},
			}
			for _, variable := range rig.StoreEnv() {
				name, value, _ := strings.Cut(variable, "=")
				secrets["store"][name] = value
			}
			objects := w.renderChart(c.values+",credentials.existingSecret=store", "--set-literal", "bucket="+w.bucketURL("s3"))
			ports := w.runPod(objects["Deployment/varve"].Spec.Template.Spec, secrets)

			// The Service's name leads to the pod, and no other name anywhere.
			service := map[string]string{serviceHost + ":9092": ports["kafka"], serviceHost + ":8092": ports["http"]}
			dial := func(ctx context.Context, network, address string) (net.Conn, error) {
				if service[address] == "" {
					return nil, fmt.Errorf("%s is not the Service", address)
				}
				conn, err := new(net.Dialer).DialContext(ctx, network, service[address])
				if err == nil && c.secure {
					config := authority.ClientConfig()
					config.ServerName = serviceHost
					conn = tls.Client(conn, config)
				}
				return conn, err
			}
			options := []kgo.Opt{kgo.SeedBrokers(serviceHost + ":9092"), kgo.Dialer(dial), kgo.AllowAutoTopicCreation()}
			if c.user != "" {
				options = append(options, kgo.SASL(scram.Auth{User: c.user, Pass: "a-long-password"}.AsSha256Mechanism()))
			}
			kafka, err := kgo.NewClient(options...)
			w.must(err)
			defer kafka.Close()
			w.must(kafka.ProduceSync(w.ctx, &kgo.Record{Topic: "greetings"}).FirstErr())

			scrape, err := http.NewRequestWithContext(w.ctx, http.MethodGet, "http://"+serviceHost+":8092/metrics", nil)
			if w.must(err); c.secure {
				scrape.SetBasicAuth(c.user, "a-long-password")
			}
			reply, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(scrape)
			w.must(err)
			if w.must(reply.Body.Close()); reply.StatusCode != http.StatusOK {
				t.Errorf("a scrape got %s", reply.Status)
			}
		})
	}
}
