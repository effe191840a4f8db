//go:build e2e

package clients

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"varve/test/rig"
)

// output is what one of Kafka's tools printed.
type output struct {
	check
	text string
}

// kafka runs a command line, whose first word is the tool, against the cluster.
func (c check) kafka(line string) output {
	c.Helper()
	return c.kafkaReading("", line)
}

func (c check) kafkaReading(stdin, line string) output {
	c.Helper()
	return c.kafkaAt(cluster.KafkaAddr, stdin, line)
}

func (c check) kafkaAt(address, stdin, line string) output {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	words := strings.Fields(line)
	text, err := rig.KafkaTool(ctx, stdin, words[0], append(words[1:], "--bootstrap-server", address)...)
	c.must(err)
	return output{c, text}
}

// shows demands a match for each pattern, in which a space stands for any run of blanks.
// Several tools report a failure and still exit with status 0.
func (o output) shows(patterns ...string) {
	o.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, " ", `[ \t]+`)).MatchString(o.text) {
			o.Fatalf("nothing matches %q in:\n%s", pattern, o.text)
		}
	}
}

func (o output) lacks(word string) {
	o.Helper()
	if slices.Contains(strings.Fields(o.text), word) {
		o.Fatalf("%q is still in:\n%s", word, o.text)
	}
}

func (o output) is(want string) {
	o.Helper()
	if o.text != want {
		o.Fatalf("the tool printed:\n%swant:\n%s", o.text, want)
	}
}

func TestKafkaToolsManageTopicsAndSettings(t *testing.T) {
	t.Parallel()
	c := check{t}
	c.kafka("topics --create --topic managed --partitions 2 --replication-factor 3 --config retention.ms=86400000").
		shows(`^Created topic managed`)
	c.kafka("topics --alter --topic managed --partitions 3")
	c.kafka("topics --describe --topic managed").
		shows(`PartitionCount: 3 .*retention\.ms=86400000`, `Partition: 2 Leader: \d+ Replicas: \d+ Isr: \d+`)

	c.kafka("configs --alter --topic managed --add-config max.message.bytes=2048 --delete-config retention.ms").
		shows(`^Completed updating config for topic managed`)
	settings := c.kafka("configs --describe --topic managed")
	settings.shows(`^ max\.message\.bytes=2048 sensitive=false`)
	settings.lacks("retention.ms=86400000")
	c.kafka("configs --describe --entity-type brokers --all").shows(`^All configs for broker \d+`, `^ num\.partitions=1 `)

	c.kafka("topics --list").shows(`^managed$`)
	c.kafka("topics --delete --topic managed")
	c.kafka("topics --list").lacks("managed")
}

func TestKafkaToolsProduceConsumeAndManageAGroup(t *testing.T) {
	t.Parallel()
	c := check{t}
	const consume = "console-consumer --topic console --group readers --formatter-property print.key=true --max-messages "
	c.kafkaReading("a\tone\nb\ttwo\nc\tthree\nd\tfour\ne\tfive\n", "console-producer --topic console --reader-property parse.key=true")
	c.kafka("get-offsets --topic console").is("console:0:5\n")
	c.kafka("get-offsets --topic console --time earliest").is("console:0:0\n")

	c.kafka(consume + "3 --from-beginning").is("a\tone\nb\ttwo\nc\tthree\n")
	c.kafka("consumer-groups --describe --group readers").
		shows(`CURRENT-OFFSET LOG-END-OFFSET LAG`, `^readers console 0 3 5 2 `)
	c.kafka("consumer-groups --reset-offsets --group readers --topic console --shift-by -2 --execute").
		shows(`^readers console 0 1\b`)
	c.kafka(consume + "2 --command-property group.protocol=consumer").is("b\ttwo\nc\tthree\n")

	c.kafka("consumer-groups --list --state --type").shows(`^readers Consumer Empty\b`)
	c.kafka("consumer-groups --delete --group readers").shows(`'readers'.* was successful`)
	c.kafka("consumer-groups --list").lacks("readers")
}

func TestKafkaToolsMeasurePerformance(t *testing.T) {
	t.Parallel()
	c := check{t}
	const records = 20_000
	count := strconv.Itoa(records)
	c.must(cluster.CreateTopic(c.Context(), "perf", partitions))
	c.kafka("producer-perf-test --topic perf --record-size 1024 --throughput -1 --num-records " + count).
		shows(`^` + count + ` records sent, .* 99\.9th`)
	stored, err := cluster.Records(c.Context(), "perf")
	c.must(err)
	if stored != records {
		c.Fatalf("the topic holds %d records, want %d", stored, records)
	}
	c.kafka("consumer-perf-test --topic perf --timeout " + strconv.FormatInt(patience.Milliseconds(), 10) + " --num-records " + count).
		shows(`, 19\.5313, [\d.]+, ` + count + `, `) // MiB, MiB/s, records
}
