//go:build e2e

package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/certs"
	"varve/test/rig"
)

// The rig reads metrics in plain, so the HTTP listener is left out.
func TestTLSPassesThroughTheBalancer(t *testing.T) {
	w, ca := newWorld(t), certs.New(t)
	pair := ca.Server()
	c, err := w.rig.StartCluster(w.ctx, rig.ClusterConfig{Direct: true, Flags: []string{"--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile, "--tls-except=http"}})
	w.must(err)
	c.Options = []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig())}
	w.must(c.CreateTopic(w.ctx, "t", 1))
	producer, err := c.Client()
	w.must(err)
	defer producer.Close()
	const size = 900_000
	w.must(producer.ProduceSync(w.ctx, &kgo.Record{Topic: "t", Value: make([]byte, size)}).FirstErr())
	w.must(c.Consume(w.ctx, "t", 1, func(r *kgo.Record) error {
		if len(r.Value) != size {
			t.Errorf("read %d bytes", len(r.Value))
		}
		return nil
	}))
}
