//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

// composeService is part of what `docker-compose config` renders.
type composeService struct {
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	Healthcheck         struct{ Test []string }
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
}

func (w *world) tool(name string) string {
	w.Helper()
	path, err := rig.Tool(name)
	w.must(err)
	return path
}

func (w *world) freeAddr() string {
	w.Helper()
	addr, err := w.rig.Addr()
	w.must(err)
	return addr
}

func (w *world) renderCompose(env ...string) map[string]composeService {
	w.Helper()
	cmd := exec.CommandContext(w.ctx, w.tool("docker-compose"), "-f", "../../deploy/compose.yaml", "config", "--format", "json")
	cmd.Env, cmd.Stderr = append([]string{"HOME=" + w.rig.Dir}, env...), w.Output()
	rendered, err := cmd.Output()
	w.must(err)
	var project struct{ Services map[string]composeService }
	w.must(json.Unmarshal(rendered, &project))
	return project.Services
}

// runService runs a service's arguments and environment as a plain process,
// after moving its addresses and directories by pairs of old and new.
func (w *world) runService(program string, args []string, s composeService, moves ...string) *rig.Process {
	w.Helper()
	move := strings.NewReplacer(append(moves, "/data", w.TempDir())...).Replace
	env := []string{"AWS_EC2_METADATA_DISABLED=true", "PATH=" + filepath.Dir(w.tool("minio")) + ":" + os.Getenv("PATH")}
	for name, value := range s.Environment {
		if name != "LB_DNS" {
			env = append(env, name+"="+move(value))
		}
	}
	moved := make([]string, len(args))
	for i, arg := range args {
		moved[i] = move(arg)
	}
	if all := strings.Join(append(moved, env...), " "); strings.Contains(all, "0.0.0.0") {
		w.Fatalf("an address was not moved to loopback: %s", all)
	}
	p, err := w.rig.Run(program, moved, env)
	w.must(err)
	return p
}

func answersOK(url string) func() bool {
	return func() bool {
		reply, err := http.Get(url)
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	}
}

func TestComposeChecksHealthAndPublishesOnLoopbackOnly(t *testing.T) {
	services := newWorld(t).renderCompose("MINIO_IMAGE=example/minio:1")
	if len(services) != 5 || services["minio"].Image != "example/minio:1" || len(services["haproxy"].Ports) == 0 {
		t.Errorf("rendered %+v", services)
	}
	for name, s := range services {
		if len(s.Healthcheck.Test) == 0 {
			t.Errorf("%s has no health check", name)
		}
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
	}
}

// The services run with no containers, so each gets loopback ports of its own.
func TestComposeServicesServeTheHostAndSiblings(t *testing.T) {
	w := newWorld(t)
	store, host, sibling, stats := w.freeAddr(), w.freeAddr(), w.freeAddr(), w.freeAddr()
	services := w.renderCompose("KAFKA_PORT=" + strings.TrimPrefix(host, "127.0.0.1:"))

	minio := services["minio"]
	w.runService(minio.Entrypoint[0], minio.Entrypoint[1:], minio, "0.0.0.0:9000", store)
	w.await("MinIO", answersOK("http://"+store+"/minio/health/cluster"))

	balancer := services["haproxy"]
	lbNative, lbWeb := w.freeAddr(), w.freeAddr()
	balancerMoves := []string{"0.0.0.0:7092", lbNative, "0.0.0.0:8092", lbWeb, "0.0.0.0:9092", host, "0.0.0.0:19092", sibling, "0.0.0.0:8404", stats}
	for _, n := range []string{"1", "2", "3"} {
		s, outer, inner, web := services["frontend-"+n], w.freeAddr(), w.freeAddr(), w.freeAddr()
		native := w.freeAddr()
		moves := []string{
			"0.0.0.0:7092", native, "minio:9000", store, "haproxy:19092", sibling,
			"0.0.0.0:9092", outer, "0.0.0.0:19092", inner, "0.0.0.0:8092", web, "0.0.0.0:6092", w.freeAddr(),
		}
		w.runService(binary, s.Command, s, moves...)
		w.await("frontend "+n, answersOK("http://"+web+"/readyz"))
		w.must(w.runService(binary, s.Healthcheck.Test[2:], s, moves...).Wait())

		balancerMoves = append(balancerMoves, "frontend-"+n+":9092", outer, "frontend-"+n+":19092", inner,
			"frontend-"+n+":7092", native, "frontend-"+n+":8092", web)
		port := "FRONTEND_" + n + "_HTTP_PORT"
		balancer.Environment[port] = strings.Replace(web, "127.0.0.1:", "", 1)
	}
	config, err := filepath.Abs("../../deploy/haproxy.cfg")
	w.must(err)
	w.runService(w.tool("haproxy"), []string{"-db", "-f", config}, balancer, balancerMoves...)
	w.await("HAProxy", answersOK("http://"+stats+"/readyz"))

	for want, addr := range []string{host, sibling} {
		client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.AllowAutoTopicCreation())
		w.must(err)
		w.Cleanup(client.Close)
		record, err := client.ProduceSync(w.ctx, &kgo.Record{Topic: "greetings"}).First()
		w.must(err)
		if brokers := client.DiscoveredBrokers(); record.Offset != int64(want) || len(brokers) != 1 {
			t.Errorf("through %s: offset %d, and %d brokers", addr, record.Offset, len(brokers))
		}
	}
	w.crossProtocols(host, lbNative, lbWeb)
}
