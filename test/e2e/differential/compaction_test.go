//go:build e2e

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// compactedTopics compares what is accepted. When records are compacted is each broker's own affair.
func compactedTopics(s *script) {
	const never = "min.compaction.lag.ms=9000000000000"
	keyless := batch.Build([]batch.Record{{Timestamp: past, Value: []byte("value")}}, batch.BuildOptions{})
	tombstone := batch.Build([]batch.Record{{Timestamp: past, Key: []byte{}}}, batch.BuildOptions{})
	var t topic
	for i, policy := range []string{"compact", "compact,delete", "delete,compact"} {
		s.step("create with %s", policy)
		t = s.create(string(rune('a'+i)), 1, "cleanup.policy="+policy, never)
		s.describeChanged(t)
		s.step("keys with %s", policy)
		for _, raw := range [][]byte{plain(past, past), keyless, gzipped(keyless), tombstone} {
			s.produce(t, 0, raw)
		}
		s.fetch(t, 0, 0)
		s.step("delete records with %s", policy)
		s.deleteRecords(t, 0, 1)
	}

	s.step("longest lag below the shortest")
	s.ask(alterRequest(t, kmsg.IncrementalAlterConfigOpSet, "max.compaction.lag.ms=1000"))
	s.tryCreate(spec(s.name("lags"), 1, "cleanup.policy=compact", "min.compaction.lag.ms=2000", "max.compaction.lag.ms=1000"))
	s.step("stop compacting")
	s.ask(alterRequest(t, kmsg.IncrementalAlterConfigOpSubtract, "cleanup.policy=compact"))
	s.describeChanged(t)
	s.produce(t, 0, keyless)
	s.step("compact again")
	s.ask(alterRequest(t, kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy=compact"))
	s.describeChanged(t)
	s.produce(t, 0, keyless)
}
