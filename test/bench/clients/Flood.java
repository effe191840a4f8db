import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Floods a topic with the Java client. libraries.go describes its input and output. */
public class Flood {
    public static void main(String[] args) throws Exception {
        byte[] all = Files.readAllBytes(Path.of(args[0]));
        int size = Integer.parseInt(args[1]);
        byte[][] payloads = new byte[all.length / size][];
        Arrays.setAll(payloads, i -> Arrays.copyOfRange(all, i * size, (i + 1) * size));
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = orders.readLine()) != null; ) {
            flood(line.split(" "), payloads);
        }
    }

    static void flood(String[] order, byte[][] payloads) throws Exception {
        String topic = order[1];
        long records = Long.parseLong(order[2]), nanos = Long.parseLong(order[3]) * 1_000_000;
        Properties settings = new Properties();
        settings.put("bootstrap.servers", order[0]);
        for (String setting : Arrays.copyOfRange(order, 4, order.length)) {
            String[] pair = setting.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        AtomicReference<Exception> failure = new AtomicReference<>();
        Callback done = (metadata, e) -> {
            if (e != null) failure.compareAndSet(null, e);
        };
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.send(new ProducerRecord<>(topic, payloads[0])).get();
            long began = System.nanoTime();
            int sent = 0;
            for (; sent < records && (sent % 64 != 0 || System.nanoTime() - began < nanos); sent++) {
                producer.send(new ProducerRecord<>(topic, payloads[sent % payloads.length]), done);
            }
            producer.flush();
            if (failure.get() != null) throw failure.get();
            System.out.println(sent + " " + (System.nanoTime() - began));
        }
    }
}
