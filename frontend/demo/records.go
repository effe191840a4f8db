package demo

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"varve/frontend/broker"
	"varve/protocol/batch"
)

func oneOf(words ...string) string { return words[rand.N(len(words))] }

func customer() []byte { return fmt.Appendf(nil, "customer-%03d", rand.N(200)) }

func several(count float64, one func() broker.NewRecord) []broker.NewRecord {
	records := make([]broker.NewRecord, int(count))
	for i := range records {
		records[i] = one()
		records[i].Partition = broker.AnyPartition
	}
	return records
}

func orders(load float64) []broker.NewRecord {
	return several(20*load, func() broker.NewRecord {
		return broker.NewRecord{
			Key: customer(),
			Value: fmt.Appendf(nil, `{"order":"%08x","item":%q,"quantity":%d,"total":%.2f,"paid":%t,"ship":{"to":%q,"by":%q}}`,
				rand.Uint32(), oneOf("core drill", "hand lens", "rock hammer", "sieve set", "field book"), 1+rand.N(5), 5+300*rand.Float64(),
				rand.N(10) > 0, oneOf("Uppsala", "Kyoto", "Zürich", "Ottawa", "Hobart"), oneOf("post", "courier")),
			Headers: []batch.Header{{Key: "content-type", Value: []byte("application/json")}, {Key: "trace-id", Value: fmt.Appendf(nil, "%016x", rand.Uint64())}},
		}
	})
}

// telemetry is binary, and each round is too large to travel in a journal entry.
func telemetry(load float64) []broker.NewRecord {
	return several(550+300*load, func() broker.NewRecord {
		readings := make([]byte, 0, 1024)
		for level := uint16(rand.N(4096)); len(readings) < cap(readings); level += uint16(rand.N(16)) {
			readings = binary.BigEndian.AppendUint16(readings, level)
		}
		return broker.NewRecord{Key: fmt.Appendf(nil, "sensor-%02d", rand.N(64)), Value: readings}
	})
}

func customers(load float64) []broker.NewRecord {
	return several(4*load, func() broker.NewRecord {
		return broker.NewRecord{Key: customer(), Value: []byte("plan=" + oneOf("free", "team", "business") + " region=" + oneOf("eu", "us", "apac"))}
	})
}
