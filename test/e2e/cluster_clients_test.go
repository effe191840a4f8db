//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/test/rig"
)

// ask sends one request on the client's standing connection, past its caches.
func ask[Response kmsg.Response](w *world, client *kgo.Client, req kmsg.Request) Response {
	w.Helper()
	resp, err := client.SeedBrokers()[0].RetriableRequest(w.ctx, req)
	w.must(err)
	return resp.(Response)
}

func (w *world) client(e endpoint, opts ...kgo.Opt) *kgo.Client {
	w.Helper()
	client, err := e.Client(opts...)
	w.must(err)
	w.Cleanup(client.Close)
	return client
}

func (w *world) expectListed(client *kgo.Client, topic string, listed bool) {
	w.Helper()
	all := ask[*kmsg.MetadataResponse](w, client, kmsg.NewPtrMetadataRequest()).Topics
	if slices.ContainsFunc(all, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == topic }) != listed {
		w.Errorf("Metadata lags: %s should be listed: %v", topic, listed)
	}
}

func (w *world) expectEnd(client *kgo.Client, topic string, end int64) {
	w.Helper()
	latest := kmsg.NewListOffsetsRequestTopicPartition()
	latest.Timestamp = -1
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{latest}}}
	if got := ask[*kmsg.ListOffsetsResponse](w, client, req).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.Offset != end {
		w.Errorf("ListOffsets lags: %s ends at %d with error %d, want %d", topic, got.Offset, got.ErrorCode, end)
	}
}

func TestClusterShowsAWriteAtOnceThroughEveryFrontend(t *testing.T) {
	onJournals(t, func(c *busyCluster) {
		clients := make(map[*rig.Member]*kgo.Client)
		for _, m := range c.Members {
			clients[m] = c.client(m, kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))
		}
		for _, writer := range c.Members {
			for _, reader := range c.Others(writer) {
				// Pushed entries usually win the race with a client, so they are held
				// back for a moment: only a barrier gives the right answer.
				seen := func(write func() error, check func()) {
					if reader != c.Sequencer {
						time.AfterFunc(200*time.Millisecond, c.Mute(c.Sequencer, reader))
					}
					c.must(write())
					check()
				}
				topic, to, from := fmt.Sprintf("%s-to-%s", writer, reader), clients[writer], clients[reader]
				seen(func() error { return writer.CreateTopic(c.ctx, topic, 1) }, func() { c.expectListed(from, topic, true) })
				for end := range int64(2) {
					seen(func() error { return to.ProduceSync(c.ctx, &kgo.Record{Topic: topic}).FirstErr() },
						func() { c.expectEnd(from, topic, end+1) })
				}
				seen(func() error {
					_, err := kadm.NewClient(to).DeleteTopic(c.ctx, topic)
					return err
				}, func() { c.expectListed(from, topic, false) })
			}
		}
	})
}

func TestClusterShowsOneBrokerForEachAdvertisedAddress(t *testing.T) {
	onClusters(t, rig.ClusterConfig{Addresses: 3}, func(c *busyCluster) {
		for _, m := range c.Members {
			metadata := ask[*kmsg.MetadataResponse](c.world, c.client(m), kmsg.NewPtrMetadataRequest())
			leaders := make(map[int32]bool)
			for _, p := range metadata.Topics[0].Partitions {
				leaders[p.Leader] = true
			}
			var leading []string
			for _, b := range metadata.Brokers {
				if leaders[b.NodeID] {
					leading = append(leading, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
				}
			}
			if !slices.Equal(leading, c.Balancer.Addrs) {
				c.Errorf("%s spreads partitions over %v, want %v", m, leading, c.Balancer.Addrs)
			}
		}
		c.wipe(c.Sequencer)()
		c.recovers(1)
	})
}

func TestClusterLearnsClientsAddressesFromTheProxyProtocol(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.busyCluster("bucket", rig.ClusterConfig{})
	// refused sends a request and gives the client's address, once it is hung up on.
	refused := func(addr string, req []byte) string {
		conn, err := net.Dial("tcp", addr)
		w.must(err)
		defer conn.Close()
		w.must(conn.SetDeadline(time.Now().Add(patience)))
		_, err = conn.Write(req)
		w.must(err)
		if n, err := io.CopyN(io.Discard, conn, 1); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			w.Fatalf("%s gave %d bytes and %v, want it to hang up", addr, n, err)
		}
		return conn.LocalAddr().String()
	}
	request := new(kmsg.RequestFormatter).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 1)
	refused(c.Members[0].KafkaAddr, request)
	c.awaitLog(c.Members[0], "PROXY")

	request[4] = 0x7f // an API that does not exist, which is logged with its sender
	client := refused(c.KafkaAddr, request)
	w.await("the client's own address in a log", func() bool {
		return slices.ContainsFunc(c.Members, func(m *rig.Member) bool { return strings.Contains(m.Log(), client) })
	})
	c.verifyAll()
}
