//go:build e2e

package clients

import (
	"context"
	"strings"
	"testing"

	"varve/test/rig"
)

func TestJavaConsumersBackfillFromAReadOnlyFrontend(t *testing.T) {
	t.Parallel()
	c := check{t}
	const consume = "console-consumer --topic backfill --group backfill --max-messages "
	c.kafkaReading("one\ntwo\nthree\nfour\nfive\n", "console-producer --topic backfill")
	c.kafka(consume + "1 --from-beginning").is("one\n")

	reader, err := processes.NewFrontend(cluster.Members[0].Bucket, "--read-only")
	c.must(err)
	c.must(reader.Start())
	c.Cleanup(func() { reader.Kill() })
	onReader := func(line string) output { return c.kafkaAt(reader.KafkaAddr, "", line) }
	onReader(consume + "3 --from-beginning").is("one\ntwo\nthree\n")
	reader.Kill()
	c.must(reader.Start())
	onReader(consume + "2 --command-property group.protocol=consumer").is("four\nfive\n")
	onReader("consumer-groups --describe --group backfill").shows(`^backfill backfill 0 5 5 0 `)
	c.kafka("consumer-groups --describe --group backfill").shows(`^backfill backfill 0 1 5 4 `)

	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	_, err = rig.KafkaTool(ctx, "six\n", "console-producer", "--topic", "backfill", "--sync", "--bootstrap-server", reader.KafkaAddr)
	if err == nil || !strings.Contains(err.Error(), "this frontend is read-only") {
		c.Fatalf("a default producer was told: %v", err)
	}
}
