package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAnAdminClientManagesATopic(t *testing.T) {
	cl, err := kgo.NewClient(kgo.SeedBrokers(start(t, Config{}).listenTCP()))
	must(t, err)
	defer cl.Close()
	admin, ctx := kadm.NewClient(cl), t.Context()
	_, err = admin.CreateTopic(ctx, 1, 3, map[string]*string{"segment.bytes": new("50MiB"), "compression.type": new("LZ4")}, "t")
	must(t, err)
	grown, err := admin.UpdatePartitions(ctx, 3, "t")
	must(t, err)
	must(t, grown.Error())
	changed, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("1w")}}, "t")
	must(t, err)
	must(t, changed[0].Err)

	described, err := admin.DescribeTopicConfigs(ctx, "t")
	must(t, err)
	values := map[string]string{}
	for _, config := range described[0].Configs {
		values[config.Key] = config.MaybeValue()
	}
	equal(t, "settings", values["segment.bytes"]+" "+values["compression.type"]+" "+values["retention.ms"], "52428800 lz4 604800000")
	dirs, err := admin.DescribeBrokerLogDirs(ctx, nodeID(0), nil)
	must(t, err)
	equal(t, "partitions in the log directory", len(dirs[logDir].Topics["t"]), 3)
}
