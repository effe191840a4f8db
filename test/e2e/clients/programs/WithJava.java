package programs;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import sun.misc.Signal;

/** The commands of ../doc.go, with Apache Kafka's own client. */
public final class WithJava {
    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "produce" -> produce(args[1], args[2], args[3], Path.of(args[4]));
            case "consume" -> consume(args[1], args[2], args[3], args[4]);
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private static void produce(String address, String topic, String codec, Path file) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "compression.type", codec);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            var sent = new ArrayList<Future<?>>();
            for (String line : Files.readAllLines(file)) {
                String[] fields = line.split(":", 2);
                sent.add(producer.send(new ProducerRecord<>(topic, fields[0], fields[1])));
            }
            for (Future<?> acknowledgement : sent) {
                acknowledgement.get();
            }
        }
    }

    private static void consume(String address, String topic, String group, String protocol) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", address, "group.id", group, "group.protocol", protocol, "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            // After a shutdown hook the exit status would be 143, whether or not the consumer had closed cleanly.
            Signal.handle(new Signal("TERM"), signal -> consumer.wakeup());
            consumer.subscribe(List.of(topic));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println("record " + record.partition() + " " + record.key() + ":" + record.value());
                }
            }
        } catch (WakeupException stopped) {
            System.out.println("left");
        }
    }
}
