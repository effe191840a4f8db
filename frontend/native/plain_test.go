package native

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"varve/frontend/budget"
	"varve/frontend/listener"
	"varve/protocol/api"
	wire "varve/protocol/native"
)

func TestPipelinedFramesSplitAtEveryByteArriveExact(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		const payload = "\x00a\r\n\x00\n\xff"
		s, next := f.connect(), uint64(0)
		for cut := 1; ; cut, next = cut+1, next+2 {
			sent := encode(produce("t", payload), wire.Frame{Type: wire.ProduceTo, Topic: []byte("t")},
				consume("t", next), consume("t", next+1), consume("t", next+2), acknowledge("t", next))
			if cut == len(sent) {
				return
			}
			s.write(sent[:cut])
			synctest.Wait()
			s.write(sent[cut:])
			s.expect(produced(next), produced(next+1), consumed(next, payload), consumed(next+1, ""), nothingNew, wire.Frame{Type: wire.Acknowledged})
		}
	})
}

func TestAThousandPipelinedFramesTakeAHandfulOfCommits(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		s := f.connect()
		s.write(encode(produce("a", "first"), produce("b", "first")))
		s.expect(produced(0), produced(0))
		var produces, acknowledgements []byte
		for i := range uint64(1000) {
			topic := string(rune('a' + i%2))
			produces = produce(topic, strings.Repeat("x", 100)).Append(produces)
			acknowledgements = consume(topic, i/2+1).Append(acknowledgements)
			acknowledgements = acknowledge(topic, i/2+1).Append(acknowledgements)
		}
		before := f.store.creates.Load()
		s.write(produces)
		for i := range uint64(1000) {
			s.expect(produced(i/2 + 1))
		}
		between := f.store.creates.Load()
		s.write(acknowledgements)
		for i := range uint64(1000) {
			s.expect(consumed(i/2+1, strings.Repeat("x", 100)), wire.Frame{Type: wire.Acknowledged})
		}
		if after := f.store.creates.Load(); between-before > 5 || after-between > 5 {
			f.Errorf("the produces took %d writes, and the acknowledgements %d", between-before, after-between)
		}
	})
}

func TestARefusedFrameSparesItsNeighbours(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, map[string]string{"max.message.bytes": "1000"})
		s, half := f.connect(), strings.Repeat("x", 600)
		exchange := []wire.Frame{
			consume("t", 0), nothingNew,
			produce("t", half), produced(0),
			produce("t", half+half), refused(wire.Produced, api.Status_STATUS_TOO_LARGE),
			produce("", "x"), refused(wire.Produced, api.Status_STATUS_INVALID_TOPIC),
			produce("a\x00\n", "x"), refused(wire.Produced, api.Status_STATUS_INVALID_TOPIC),
			{Type: wire.ProduceTo, Topic: []byte("t"), Partition: math.MaxUint32}, refused(wire.Produced, api.Status_STATUS_UNKNOWN_PARTITION),
			produce("t", half), produced(1),
			consume("none", 0), refused(wire.Consumed, api.Status_STATUS_UNKNOWN_TOPIC),
			consume("", 0), refused(wire.Consumed, api.Status_STATUS_UNKNOWN_TOPIC),
			consume("t", 3), refused(wire.Consumed, api.Status_STATUS_OFFSET_OUT_OF_RANGE),
			consume("t", math.MaxUint64), refused(wire.Consumed, api.Status_STATUS_OFFSET_OUT_OF_RANGE),
			consume("t", 1), consumed(1, half),
			acknowledge("none", 0), refused(wire.Acknowledged, api.Status_STATUS_UNKNOWN_TOPIC),
			acknowledge("t", 2), refused(wire.Acknowledged, api.Status_STATUS_OFFSET_OUT_OF_RANGE),
			acknowledge("t", math.MaxUint64), refused(wire.Acknowledged, api.Status_STATUS_OFFSET_OUT_OF_RANGE),
			acknowledge("t", 1), {Type: wire.Acknowledged},
		}
		var sent []byte
		for i := 0; i < len(exchange); i += 2 {
			sent = exchange[i].Append(sent)
		}
		s.write(sent)
		for i := 1; i < len(exchange); i += 2 {
			s.expect(exchange[i])
		}
	})
}

func TestABadFrameIsRefusedAfterThoseBeforeIt(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		for i, c := range []struct {
			sent    string
			answers []wire.Frame
		}{
			{"GET / HTTP/1.1\r\n\r\n", nil},
			{"\x00\x00\x00\x0e\x00\x12", nil},
			{"\x16\x03\x01\x02\x00", nil},
			{string(encode(produced(0))), nil},
			{"\x10\x00\x00\x00\x09\x01\x00\x00\x00", nil},
			{"\x01\x00\x00\x00\x04", []wire.Frame{refused(wire.Produced, api.Status_STATUS_MALFORMED)}},
			{"\x01\x00\x00\x00\x0c\x00\x01\xff\xff\xff\xfft", []wire.Frame{refused(wire.Produced, api.Status_STATUS_MALFORMED)}},
			{"\x05\x00\x00\x00\x05", []wire.Frame{refused(wire.Acknowledged, api.Status_STATUS_MALFORMED)}},
			{"\x07\xff\xff\xff\xff", []wire.Frame{refused(wire.Produced, api.Status_STATUS_TOO_LARGE)}},
			{"\x03\x00\x01\x00\x0f", []wire.Frame{refused(wire.Consumed, api.Status_STATUS_TOO_LARGE)}},
		} {
			s := f.connect()
			s.write(append(encode(produce("t", "before")), append([]byte(c.sent), encode(produce("t", "after"))...)...))
			s.expect(produced(uint64(i)))
			s.expect(c.answers...)
			s.expectClosed()
		}
	})
}

func TestKafkaSeesTheNativeGroup(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		s := f.connect()
		s.write(encode(produce("t", "a"), produce("t", "b"), produce("t", "c"), acknowledge("t", 0), acknowledge("t", 1)))
		s.expect(produced(0), produced(1), produced(2), wire.Frame{Type: wire.Acknowledged}, wire.Frame{Type: wire.Acknowledged})
		admin := kadm.NewClient(f.kafka())
		groups, err := admin.ListGroups(f.Context())
		f.must(err)
		f.equal("groups", groups.Groups(), []string{"native"})
		offsets, err := admin.FetchOffsets(f.Context(), "native")
		f.must(err)
		f.equal("committed", offsets["t"][0].At, int64(2))
	})
}

func TestStalledClientsAreDroppedAndHoldNoBudget(t *testing.T) {
	simulate(t, listener.Config{Budget: budget.New(1 << 20), ProxyProtocol: true}, func(f *fixture) {
		connect := func() *socket {
			s := f.connect()
			s.write([]byte("PROXY TCP4 192.0.2.1 192.0.2.2 40000 7092\r\n"))
			return s
		}
		for range 20 {
			connect().write([]byte("\x01\x01\x00\x00\x00")) // 16 MiB, it says
		}
		s, began := connect(), time.Now()
		s.write(encode(produce("t", strings.Repeat("x", 500<<10))))
		s.expect(produced(0))
		f.equal("waited for the stalled ones", time.Since(began) > time.Second, false)
		time.Sleep(f.server.cfg.TransferTimeout + time.Second)
		f.equal("connections", f.server.conns.Connections(), 1)
		time.Sleep(f.server.cfg.IdleTimeout)
		f.equal("connections", f.server.conns.Connections(), 0)
	})
}

func TestProducesGoThroughASmallBudgetInOrder(t *testing.T) {
	simulate(t, listener.Config{Budget: budget.New(100 << 10)}, func(f *fixture) {
		s, value := f.connect(), func(i uint64) string { return strings.Repeat(strconv.FormatUint(i, 10), int(i*i*20)) }
		go func() {
			for i := range uint64(60) {
				_, _ = s.conn.Write(encode(produce("t", value(i)))) // The answers show a failure.
			}
		}()
		for i := range uint64(60) {
			s.expect(produced(i))
		}
		for i := range uint64(60) {
			s.write(encode(consume("t", i)))
			s.expect(consumed(i, value(i)))
		}
	})
}
