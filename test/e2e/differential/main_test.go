//go:build e2e

package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"varve/test/rig"
)

var (
	seed    = flag.Uint64("seed", 1, "seeds the random scenarios")
	running = flag.String("kafka", "", "a Kafka that is already running with referenceSettings, to save starting one")
)

// referenceSettings stop Kafka from doing things in its own time.
var referenceSettings = []string{
	"log.retention.ms=-1",
	"group.consumer.assignment.interval.ms=0",
	"group.consumer.assignor.offload.enable=false",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms=500",
}

// alone is the scenario with large batches. Others' batches would be uploaded
// with them, and a fetch does not wait for the bucket once it has something to say.
const alone = "batch"

type scenario struct {
	name string
	play func(*script)
}

var scenarios = []scenario{
	{"quotas", quotaRequests},
	{"versions", apiVersions},
	{"batch", oddBatches},
	{"produce", produceRequests},
	{"sequence", sequences},
	{"time", timestamps},
	{"fetch", fetches},
	{"session", fetchSessions},
	{"list-offsets", listOffsetsRequests},
	{"delete-records", deleteRecordsRequests},
	{"random-log", randomLog},
	{"metadata", metadataRequests},
	{"create-topics", createTopicsRequests},
	{"delete-topics", deleteTopicsRequests},
	{"partitions", createPartitionsRequests},
	{"configs", configs},
	{"describe", descriptions},
	{"coordinator", coordinators},
	{"offsets", committedOffsets},
	{"join", refusedJoins},
	{"classic", classicGroup},
	{"static", staticMembers},
	{"consumer", consumerGroup},
	{"migration", migration},
	{"random-offsets", randomOffsets},
	{"transactions", transactionRequests},
	{"txn-old", transactionsBeforeKIP890},
	{"txn-new", transactionsWithKIP890},
	{"compact", compactedTopics},
}

func TestDifferential(t *testing.T) {
	listed := readListed(t)
	kafka, varve := startBoth(t)
	shared := newStage(t, kafka, varve)
	for _, scenario := range guardedScenarios {
		delete(listed, scenario.name)
	}
	for _, scenario := range scenarios {
		own := listed[scenario.name]
		delete(listed, scenario.name)
		t.Run(scenario.name, func(t *testing.T) {
			if scenario.name != alone {
				t.Parallel()
			}
			shared.playBoth(t, scenario, kafka, varve, own)
		})
	}
	for name := range listed {
		t.Errorf("%s lists the scenario %q, which does not exist", manual, name)
	}
}

func newStage(t *testing.T, kafka, varve string) stage {
	return stage{run: fmt.Sprintf("r%08x", rand.Uint32()), now: time.Now().UnixMilli(), versions: commonVersions(t, kafka, varve)}
}

func (st stage) playBoth(t *testing.T, sc scenario, kafka, varve string, listed []listing) {
	reference, ours := st.script(sc.name, kafka), st.script(sc.name, varve)
	reference.isKafka = true
	var both sync.WaitGroup
	both.Go(func() { reference.run(sc.play) })
	both.Go(func() { ours.run(sc.play) })
	both.Wait()
	if reference.err != nil || ours.err != nil {
		t.Errorf("the scenario was cut short\nKafka: %v\nVarve: %v", reference.err, ours.err)
	}
	judge(t, compare(reference, ours), listed)
}

func newRig(t *testing.T) *rig.Rig {
	binary, err := rig.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return rig.ForTest(t, binary)
}

func startBoth(t *testing.T) (kafka, varve string) {
	r := newRig(t)
	var both errgroup.Group
	if kafka = *running; kafka == "" {
		both.Go(func() error {
			reference, err := r.StartReference(referenceSettings, nil)
			if err == nil {
				kafka = reference.Addr
			}
			return err
		})
	}
	both.Go(func() error {
		cluster, err := r.StartCluster(t.Context(), rig.ClusterConfig{Direct: true, Flags: []string{"--merge-interval", "1h"}})
		if err == nil {
			varve = cluster.KafkaAddr
		}
		return err
	})
	if err := both.Wait(); err != nil {
		t.Fatal(err)
	}
	return kafka, varve
}

// judge holds one scenario's differences against its part of the manual.
func judge(t *testing.T, found []difference, listed []listing) {
	for _, d := range found {
		if !slices.ContainsFunc(listed, func(l listing) bool { return l.covers(d) }) {
			t.Errorf("%q is not listed in %s as Kafka %q, Varve %q (seed %d)\n%s",
				d.step, manual, d.kafka, d.varve, *seed, strings.Join(d.lines[:min(len(d.lines), 8)], "\n"))
		}
	}
	for _, l := range listed {
		if !slices.ContainsFunc(found, l.covers) {
			t.Errorf("%s lists a difference in %q that does not occur", manual, l.steps)
		}
	}
}
