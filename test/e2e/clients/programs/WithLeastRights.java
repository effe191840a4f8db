package programs;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.AuthorizationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Plays the clients of the manual's table of grants, given an address and the users' one password. */
public record WithLeastRights(String address, String password) {
    public static void main(String[] args) throws Exception {
        var clients = new WithLeastRights(args[0], args[1]);
        clients.produce("shop", "orders");
        clients.consume("billing", "orders", "billing-classic", "classic");
        clients.consume("billing", "orders", "billing-consumer", "consumer");
        clients.copy();
        clients.produce("maker", "made-by-use");

        clients.produce("shop", "copies");
        clients.consume("billing", "copies", "billing-classic", "classic");
        clients.consume("billing", "orders", "copier", "consumer");
    }

    private Map<String, Object> settings(String user, Map<String, Object> more) {
        var all = new HashMap<>(more);
        all.putAll(Map.of(
                "bootstrap.servers", address, "security.protocol", "SASL_PLAINTEXT", "sasl.mechanism", "SCRAM-SHA-256",
                "sasl.jaas.config", "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"%s\" password=\"%s\";"
                        .formatted(user, password)));
        return all;
    }

    private KafkaProducer<String, String> producer(String user, Map<String, Object> more) {
        return new KafkaProducer<>(settings(user, more), new StringSerializer(), new StringSerializer());
    }

    private KafkaConsumer<String, String> consumer(String user, String group, String protocol) {
        Map<String, Object> more = Map.of(
                "group.id", group, "group.protocol", protocol, "auto.offset.reset", "earliest", "enable.auto.commit", false);
        return new KafkaConsumer<>(settings(user, more), new StringDeserializer(), new StringDeserializer());
    }

    private static ConsumerRecords<String, String> firstRecords(KafkaConsumer<String, String> consumer, String topic) {
        consumer.subscribe(List.of(topic));
        while (true) {
            var records = consumer.poll(Duration.ofSeconds(1));
            if (!records.isEmpty()) {
                return records;
            }
        }
    }

    private void produce(String user, String topic) throws InterruptedException {
        try (var producer = producer(user, Map.of())) {
            System.out.println(user + " wrote " + producer.send(new ProducerRecord<>(topic, "hello")).get());
        } catch (ExecutionException failure) {
            System.out.println(user + " may not write " + topic + ": " + failure.getCause().getClass().getSimpleName());
        }
    }

    private void consume(String user, String topic, String group, String protocol) {
        try (var consumer = consumer(user, group, protocol)) {
            var records = firstRecords(consumer, topic);
            consumer.commitSync();
            System.out.println(group + " read " + records.iterator().next().value());
        } catch (AuthorizationException refusal) {
            System.out.println(user + " may not read " + topic + " in " + group + ": " + refusal.getClass().getSimpleName());
        }
    }

    private void copy() {
        try (var consumer = consumer("copier", "copier", "classic");
                var producer = producer("copier", Map.of("transactional.id", "copier"))) {
            producer.initTransactions();
            var records = firstRecords(consumer, "orders");
            producer.beginTransaction();
            records.forEach(record -> producer.send(new ProducerRecord<>("copies", record.value())));
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
            System.out.println("copier committed " + records.count());
        }
    }
}
