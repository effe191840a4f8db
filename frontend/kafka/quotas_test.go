package kafka

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

const (
	produceRate = "producer_byte_rate"
	fetchRate   = "consumer_byte_rate"
)

// quotaRequest is for an entity such as "user=ann client-id", where a bare type is its default.
func quotaRequest(version int16, entity string, ops ...kmsg.AlterClientQuotasRequestEntryOp) *kmsg.AlterClientQuotasRequest {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for part := range strings.FieldsSeq(entity) {
		kind, name, named := strings.Cut(part, "=")
		if entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind}); named {
			entry.Entity[len(entry.Entity)-1].Name = &name
		}
	}
	return &kmsg.AlterClientQuotasRequest{Version: version, Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
}

func rateOf(key string, rate float64) kmsg.AlterClientQuotasRequestEntryOp {
	return kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: rate, Remove: rate == -1}
}

func (c *client) alterQuota(req *kmsg.AlterClientQuotasRequest, want *kerr.Error) {
	c.t.Helper()
	hasCode(c.t, c.do(req).(*kmsg.AlterClientQuotasResponse).Entries[0].ErrorCode, want)
}

func checkClientQuotas(c *client, v int16, _ topic) {
	for i, entity := range []string{"user=ann client-id", "user=ann", "user", "client-id=web"} {
		c.alterQuota(quotaRequest(v, entity, rateOf(produceRate, float64(i+1))), nil)
	}
	dry := quotaRequest(v, "user=dry", rateOf(fetchRate, math.MaxInt64))
	dry.ValidateOnly = true
	c.alterQuota(dry, nil)
	type filter = []kmsg.DescribeClientQuotasRequestComponent
	describe := func(strict bool, components filter) string {
		resp := c.do(&kmsg.DescribeClientQuotasRequest{Version: v, Strict: strict, Components: components}).(*kmsg.DescribeClientQuotasResponse)
		got := fmt.Sprint(resp.ErrorCode, ":")
		for _, entry := range resp.Entries {
			got += fmt.Sprint(entry.Values[0].Value)
		}
		return got
	}
	ann := filter{{EntityType: "user", Match: new("ann")}}
	equal(c.t, "all", describe(false, nil), "0:1234")
	equal(c.t, "ann's", describe(false, ann), "0:12")
	equal(c.t, "ann's alone", describe(true, ann), "0:2")
	equal(c.t, "the default user", describe(false, filter{{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault}}), "0:3")
	equal(c.t, "any client id", describe(false, filter{{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny}}), "0:14")
	equal(c.t, "any address", describe(false, filter{{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny}}), "0:")
	equal(c.t, "a repeated type", describe(false, append(ann, ann...)), "42:")
	equal(c.t, "an unknown type", describe(false, filter{{EntityType: "team", Match: new("a")}}), "35:")
}

func TestBadQuotasAreRefused(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c, good := f.connect(), rateOf(produceRate, 1)
		for _, entity := range []string{"", "user=", "ip=192.0.2.1", "user user=ann", "client-id=" + strings.Repeat("a", 1025)} {
			c.alterQuota(quotaRequest(1, entity, good), kerr.InvalidRequest)
		}
		for _, op := range []kmsg.AlterClientQuotasRequestEntryOp{
			good, rateOf("request_percentage", 5), rateOf(fetchRate, 0), rateOf(fetchRate, 1.5), rateOf(fetchRate, math.NaN()), rateOf(fetchRate, math.Inf(1)),
		} {
			c.alterQuota(quotaRequest(1, "user", good, op), kerr.InvalidRequest)
		}
		equal(t, "quotas", len(c.do(new(kmsg.DescribeClientQuotasRequest)).(*kmsg.DescribeClientQuotasResponse).Entries), 0)
	})
}

func bigBatch() batch.Batch {
	return batch.Build([]batch.Record{{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 20_000)}}, batch.BuildOptions{})
}

// A quotaUser moves some bytes, and gives how many and the throttle time.
type quotaUser func(c *client, in topic) (bytes int, throttleMillis int32)

func produceSome(c *client, in topic) (int, int32) {
	b := bigBatch()
	resp := c.do(produceRequest(9, in, b)).(*kmsg.ProduceResponse)
	hasCode(c.t, produced(resp)[0].ErrorCode, nil)
	return len(b), resp.ThrottleMillis
}

func fetchSome(c *client, in topic) (int, int32) {
	resp := c.do(fetchRequest(12, in, 0)).(*kmsg.FetchResponse)
	hasCode(c.t, fetched(resp)[0].ErrorCode, nil)
	return len(fetched(resp)[0].RecordBatches), resp.ThrottleMillis
}

func TestAQuotaHoldsWhateverClientsDo(t *testing.T) {
	const rate, seconds, clients = 50_000, 120, 3
	for key, use := range map[string]quotaUser{produceRate: produceSome, fetchRate: fetchSome} {
		for _, manners := range []string{"pauses", "ignores", "reconnects"} {
			t.Run(key+" "+manners, func(t *testing.T) {
				simulate(t, Config{}, func(t *testing.T, f *fixture) {
					admin := f.connect()
					in := admin.create("t", 1)
					for range 20 {
						produceSome(admin, in)
					}
					admin.alterQuota(quotaRequest(1, "client-id=test", rateOf(key, rate)), nil)
					var moved [clients]int
					var throttled atomic.Bool
					var users sync.WaitGroup
					end := time.Now().Add(seconds * time.Second)
					for i := range moved {
						users.Go(func() {
							for c := f.connect(); time.Now().Before(end); {
								bytes, pause := use(c, in)
								moved[i] += bytes
								if throttled.CompareAndSwap(false, pause > 0); manners == "pauses" {
									time.Sleep(time.Duration(pause) * time.Millisecond)
								} else if manners == "reconnects" {
									_, c = c.Close(), f.connect()
								}
							}
						})
					}
					users.Wait()
					total := moved[0] + moved[1] + moved[2]
					if share := float64(total) / (rate * seconds); share < 0.95 || share > 1.05 || min(moved[0], moved[1], moved[2]) < total/10 || !throttled.Load() {
						t.Errorf("they moved %v, which is %.2f of the quota; throttled: %v", moved, share, throttled.Load())
					}
				})
			})
		}
	}
}

func TestProducersThatShareAQuotaTakeTurns(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		admin, size := f.connect(), len(bigBatch())
		in := admin.create("t", 1)
		admin.alterQuota(quotaRequest(1, "user", rateOf(produceRate, float64(size))), nil)
		start := time.Now()
		var producers sync.WaitGroup
		for range 8 {
			producers.Go(func() {
				for c := f.connect(); time.Since(start) < time.Minute; {
					_, pause := produceSome(c, in)
					time.Sleep(time.Duration(pause) * time.Millisecond)
				}
			})
		}
		defer producers.Wait()
		time.Sleep(time.Second / 2)
		for second := int64(0); second < 60; second++ {
			// One is saved up, and one is served before it is made up for.
			if batches := admin.listOffset(1, in, -1).Offset; batches < second+1 || batches > second+2 {
				t.Fatalf("at a batch a second, there are %d after %d s", batches, second)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestAProduceThatNeverArrivesCostsNoQuota(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c, quitter := f.connect(), f.connect()
		in := c.create("t", 1)
		c.alterQuota(quotaRequest(1, "user", rateOf(produceRate, 1000)), nil)
		_, err := quitter.Write(new(kmsg.RequestFormatter).AppendRequest(nil, produceRequest(9, in, bigBatch()), 1)[:2000])
		must(t, err)
		time.Sleep(time.Second)
		req := produceRequest(9, in, oneRecord())
		c.send(req)
		time.Sleep(time.Second)
		start := time.Now()
		must(t, quitter.Close())
		equal(t, "the pause", c.receive(req).(*kmsg.ProduceResponse).ThrottleMillis, 0)
		equal(t, "the next in line went on", time.Since(start) < 2*time.Second, true)
	})
}

func TestWhoSharesAQuota(t *testing.T) {
	for entity, shared := range map[string]bool{"user": true, "user=ANONYMOUS": true, "client-id": false, "user client-id": false} {
		simulate(t, Config{}, func(t *testing.T, f *fixture) {
			c := f.connect()
			in := c.create("t", 1)
			c.alterQuota(quotaRequest(1, entity, rateOf(produceRate, 1000)), nil)
			produceSome(c, in)
			start, req := time.Now(), produceRequest(9, in, oneRecord())
			c.sent++
			_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(strings.Repeat("other", 6000))).AppendRequest(nil, req, c.sent))
			must(t, err)
			c.receive(req)
			equal(t, "another client id waited under "+entity, time.Since(start) > 15*time.Second, shared)
		})
	}
}

func TestADeepDebtEndsWithItsQuota(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		admin, c := f.connect(), f.connect()
		in := c.create("t", 1)
		admin.alterQuota(quotaRequest(1, "user", rateOf(produceRate, 1), rateOf(fetchRate, 1)), nil)
		produceSome(c, in)
		first, _ := fetchSome(c, in)
		second, pause := fetchSome(c, in)
		equal(t, "bytes of two fetches, and the pause", [3]int{first, second, int(pause)}, [3]int{len(bigBatch()), 0, 20_000})

		start, req := time.Now(), produceRequest(9, in, oneRecord())
		c.send(req)
		time.Sleep(time.Minute)
		equal(t, "records while it waits", admin.listOffset(1, in, -1).Offset, 1)
		admin.alterQuota(quotaRequest(1, "user", rateOf(produceRate, -1), rateOf(fetchRate, 1e6)), nil)
		c.receive(req)
		third, _ := fetchSome(c, in)
		equal(t, "served again at once", third > first && time.Since(start) < time.Minute+3*time.Second, true)
	})
}
