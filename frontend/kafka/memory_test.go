package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/budget"
	"varve/protocol/batch"
)

func TestDeafConsumersMakeWayAndAllMemoryComesBack(t *testing.T) {
	memory := budget.New(8 << 20)
	simulate(t, Config{Budget: memory}, func(t *testing.T, f *fixture) {
		good := f.connect()
		in := good.create("t", 1)
		write := produceRequest(9, in, batch.Build([]batch.Record{{Value: make([]byte, 900<<10)}}, batch.BuildOptions{}))
		good.send(write)
		good.receive(write)
		read := fetchRequest(12, in, 0)
		for range 20 {
			deaf := f.connect()
			deaf.send(read)
		}
		synctest.Wait()
		if u := memory.Usage(); u.Answers > 4<<20 || u.Waiting == 0 {
			t.Fatalf("with 18 MiB asked for: %+v", u)
		}
		began := time.Now()
		good.send(read)
		got := good.receive(read).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
		if waited := time.Since(began); len(got) < 900<<10 || waited > 2*budget.Patience {
			t.Fatalf("got %d bytes after %s", len(got), waited)
		}
		time.Sleep(2 * f.server.cfg.IdleTimeout)
		u := memory.Usage()
		equal(t, "what is left", u, budget.Usage{Evictions: max(u.Evictions, 1)})
	})
}

func TestASessionIsForgottenIfThereIsNoMemoryToKeepIt(t *testing.T) {
	for partitions, kept := range map[int32]bool{100: true, 3000: false} {
		simulate(t, Config{Budget: budget.New(1 << 20)}, func(t *testing.T, f *fixture) {
			c := f.connect()
			full := fetchRequest(12, c.create("t", partitions), 0)
			full.SessionEpoch, full.MaxWaitMillis = opensSession, 0
			wanted := full.Topics[0].Partitions[0]
			for wanted.Partition = 1; wanted.Partition < partitions; wanted.Partition++ {
				full.Topics[0].Partitions = append(full.Topics[0].Partitions, wanted)
			}
			c.send(full)
			next := &kmsg.FetchRequest{Version: 12, SessionID: c.receive(full).(*kmsg.FetchResponse).SessionID, SessionEpoch: 1}
			c.send(next)
			equal(t, "the session goes on", c.receive(next).(*kmsg.FetchResponse).ErrorCode == 0, kept)
		})
	}
}
