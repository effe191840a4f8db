package programs;

import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** Counts clicks by the region of their user and by minute, exactly once. Arguments: ADDRESS STATE_DIRECTORY. */
public final class WithStreams implements StateRestoreListener {
    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("state.dir", args[1]);
        settings.put("application.id", "clicks");
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // With no cache every click gives a count, so one that is lost or repeated shows.
        settings.put("statestore.cache.max.bytes", 0);
        // The next run then need not wait for this one's session to end.
        settings.put("group.instance.id", "only");

        var streams = new KafkaStreams(topology(), settings);
        streams.setGlobalStateRestoreListener(new WithStreams());
        streams.setStateListener((now, before) -> System.out.println("state " + now));
        streams.start();
    }

    private static Topology topology() {
        var builder = new StreamsBuilder();
        KTable<String, String> regions = builder.table("regions", Materialized.as("regions"));
        KStream<String, String> clicks = builder.stream("clicks");
        clicks.join(regions, (click, region) -> region)
                .groupBy((user, region) -> region, Grouped.as("by-region"))
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
                .count(Materialized.as("counts"))
                .toStream()
                .map((window, count) -> KeyValue.pair(window.key() + "@" + window.window().start(), count.toString()))
                .to("counts");
        return builder.build();
    }

    @Override
    public void onRestoreStart(TopicPartition changelog, String store, long from, long to) {}

    @Override
    public void onBatchRestored(TopicPartition changelog, String store, long to, long records) {}

    @Override
    public void onRestoreEnd(TopicPartition changelog, String store, long records) {
        System.out.println("restored " + store + " " + records);
    }
}
