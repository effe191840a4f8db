package kafka

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		bystander := f.connect()
		f.server.apis.find(kmsg.DeleteRecords).handle = func(*call) error { panic("a bug") }
		for _, frame := range []string{
			"GET / HTTP/1.1\r\n\r\n", "\xff\xff\xff\xff", "\x16\x03\x01\x02\x00",
			"\x00\x00\x00\x0e\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff\x7f\xff\xff\xff",
			string(new(client).frame(&kmsg.FetchRequest{Version: 3})),
			string(new(client).frame(&kmsg.VoteRequest{})),
			string(new(client).frame(&kmsg.DeleteRecordsRequest{})),
		} {
			c := f.connect()
			_, err := c.Write([]byte(frame))
			must(t, err)
			c.expectClosed()
		}
		bystander.create("t", 1)
	})
}

func TestStalledClientsAreDropped(t *testing.T) {
	simulate(t, Config{MaxConnections: 3}, func(t *testing.T, f *fixture) {
		_, halfway, deaf := f.connect(), f.connect(), f.connect()
		f.connect().expectClosed()
		_, err := halfway.Write(halfway.frame(produceRequest(9, topic{}, oneRecord()))[:30])
		must(t, err)
		deaf.send(&kmsg.ApiVersionsRequest{})
		time.Sleep(f.server.cfg.TransferTimeout + time.Second)
		equal(t, "connections", f.server.conns.Connections(), 1)
		time.Sleep(f.server.cfg.IdleTimeout)
		equal(t, "connections", f.server.conns.Connections(), 0)
	})
}

func TestShutdownAnswersWhatIsInFlight(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		producer, consumer, idle := f.connect(), f.connect(), f.connect()
		in := producer.create("t", 1)
		write, poll := produceRequest(9, in, oneRecord()), fetchRequest(12, in, 0)
		consumer.send(poll)
		synctest.Wait()
		resume := f.stallWrites()
		producer.send(write)
		synctest.Wait()

		began, done := time.Now(), make(chan error)
		go func() { done <- f.server.Shutdown(t.Context()) }()
		hasCode(t, fetched(consumer.receive(poll))[0].ErrorCode, nil)
		equal(t, "simulated time to end the poll", time.Since(began), 0)
		idle.expectClosed()
		resume()
		hasCode(t, produced(producer.receive(write))[0].ErrorCode, nil)
		must(t, <-done)
	})
}

func TestShutdownGivesUpWithItsContext(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		defer f.stallWrites()()
		c.send(produceRequest(9, in, oneRecord()))
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		equal(t, "timed out", errors.Is(f.server.Shutdown(ctx), context.DeadlineExceeded), true)
	})
}

func TestClosingDoesNotResetAnswers(t *testing.T) {
	f := start(t, Config{})
	socket, err := net.Dial("tcp", f.listenTCP())
	must(t, err)
	defer socket.Close()
	c := &client{Conn: socket, t: t}
	req := produceRequest(9, c.create("t", 1), oneRecord())
	_, err = c.Write(append(c.frame(req), make([]byte, 100<<10)...))
	must(t, err)
	hasCode(t, produced(c.receive(req))[0].ErrorCode, nil)
	c.expectClosed()
}

func TestEachListenerAdvertisesItsOwnBrokers(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		f.connect().create("t", 6)
		f.listen(Address{"a", 1}, Address{"b", 2}, Address{"c", 3})
		resp := f.connect().do(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse)
		led := map[int32]int{}
		for _, p := range resp.Topics[0].Partitions {
			led[p.Leader]++
		}
		equal(t, "brokers", len(resp.Brokers), 3)
		for _, b := range resp.Brokers {
			equal(t, "partitions led by "+b.Host, led[b.NodeID], 2)
		}
	})
}
