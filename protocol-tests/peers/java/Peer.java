import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** Runs one job of the comparison with the Java client. See ../src/lib.rs for the job and the output. */
public final class Peer {
    private static final int BATCH_BYTES = 256 << 10;
    private static final int BUFFER_BYTES = Meter.number("BUFFER_BYTES");
    private static final boolean IS_TUNED = Meter.number("TUNED") == 1;
    private static final boolean HAS_KEYS = Meter.number("KEYS") == 1;
    private static final byte[] SOURCE = "checkout".getBytes(StandardCharsets.UTF_8);
    private static final int POLL_RECORDS = 10_000;
    private static final int SHARE_RECORDS = 500;
    private static final int RECORDS_PER_TICK = 10;
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private final String topic = System.getenv("TOPIC");
    private final String output = System.getenv("OUTPUT");
    private final int partitions = Meter.number("PARTITIONS");
    private final Meter meter = new Meter();
    private final int warmup = meter.warmup;
    private final int total = meter.total;
    private final int perTransaction = Meter.number("PER_TRANSACTION");
    private final List<byte[]> values = new ArrayList<>();
    private final List<byte[]> keys = new ArrayList<>();
    private final List<byte[]> requestIds = new ArrayList<>();

    private Peer() throws IOException {
        byte[] all = Files.readAllBytes(Path.of(System.getenv("VALUES")));
        for (int start = 0; start < all.length; start += Meter.number("SIZE")) {
            values.add(Arrays.copyOfRange(all, start, start + Meter.number("SIZE")));
            keys.add(Arrays.copyOfRange(all, start + 10, start + 26));
            requestIds.add(Arrays.copyOfRange(all, start + 26, start + 42));
        }
    }

    public static void main(String[] arguments) throws IOException {
        Peer peer = new Peer();
        switch (System.getenv("WORK")) {
            case "produce" -> peer.produce();
            case "latency" -> peer.latency();
            case "transactions" -> peer.transactions();
            case "consume" -> peer.consume();
            case "share" -> peer.share("record_limit");
            case "share-batches" -> peer.share("batch_optimized");
            default -> peer.pipeline();
        }
        System.exit(0);
    }

    private static Map<String, Object> clientConfig() {
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", System.getenv("BOOTSTRAP")));
        if (!System.getenv("AUTHORITY").isEmpty()) {
            config.putAll(Map.of(
                    "security.protocol", "SASL_SSL",
                    "ssl.truststore.type", "PEM",
                    "ssl.truststore.location", System.getenv("AUTHORITY"),
                    "sasl.mechanism", "SCRAM-SHA-256",
                    "sasl.jaas.config", "org.apache.kafka.common.security.scram.ScramLoginModule required"
                            + " username=\"alice\" password=\"alice-secret\";"));
        }
        return config;
    }

    private KafkaProducer<byte[], byte[]> producer(boolean transactional) {
        var config = clientConfig();
        config.put("compression.type", System.getenv("CODEC"));
        if (IS_TUNED) {
            config.putAll(Map.of(
                    "batch.size", BATCH_BYTES,
                    "buffer.memory", BUFFER_BYTES,
                    "send.buffer.bytes", -1,
                    "linger.ms", Meter.number("LINGER_MS")));
        }
        if (transactional) {
            config.put("transactional.id", output);
        }
        var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        if (transactional) {
            producer.initTransactions();
        }
        return producer;
    }

    private KafkaConsumer<ByteBuffer, ByteBuffer> consumer(int pollRecords) {
        var config = clientConfig();
        config.putAll(Map.of(
                "group.id", output,
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "isolation.level", "read_committed"));
        if (IS_TUNED) {
            config.putAll(Map.of("receive.buffer.bytes", -1, "fetch.max.bytes", BUFFER_BYTES));
        }
        if (IS_TUNED || System.getenv("WORK").equals("pipeline")) {
            config.put("max.poll.records", pollRecords);
        }
        return new KafkaConsumer<>(config, new ByteBufferDeserializer(), new ByteBufferDeserializer());
    }

    private ProducerRecord<byte[], byte[]> record(int index) {
        int which = index % values.size();
        if (!HAS_KEYS) {
            return new ProducerRecord<>(topic, index % partitions, null, values.get(which));
        }
        var record = new ProducerRecord<>(topic, keys.get(which), values.get(which));
        record.headers().add("source", SOURCE).add("request-id", requestIds.get(which));
        return record;
    }

    private void produce() {
        var producer = producer(false);
        for (int end : List.of(warmup, total)) {
            for (int index = meter.count; index < end; index++) {
                producer.send(record(index));
            }
            producer.flush();
            meter.add(end - meter.count);
        }
    }

    private void latency() {
        var producer = producer(false);
        meter.add(warmup);
        long start = System.nanoTime();
        for (int index = 0; index < total; index++) {
            if (index % RECORDS_PER_TICK == 0) {
                LockSupport.parkNanos(start + index / RECORDS_PER_TICK * 1_000_000L - System.nanoTime());
            }
            long sent = System.nanoTime();
            producer.send(record(index), (metadata, error) -> meter.latencies.add(System.nanoTime() - sent));
        }
        producer.flush();
        meter.add(total - warmup);
    }

    private void transactions() {
        var producer = producer(true);
        while (meter.count < total) {
            producer.beginTransaction();
            for (int index = meter.count; index < meter.count + perTransaction; index++) {
                producer.send(record(index));
            }
            producer.commitTransaction();
            meter.add(perTransaction);
        }
    }

    /** Each poll accepts the records of the one before. */
    private void share(String mode) {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", System.getenv("BOOTSTRAP"),
                "group.id", output,
                "receive.buffer.bytes", -1,
                "max.poll.records", SHARE_RECORDS,
                "share.acquire.mode", mode);
        try (var consumer = new KafkaShareConsumer<>(config, new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (meter.count < total) {
                int count = 0;
                for (var record : consumer.poll(PATIENCE)) {
                    count += record.value() == null ? 0 : 1;
                }
                meter.add(count);
            }
        }
    }

    private void consume() {
        var consumer = consumer(POLL_RECORDS);
        consumer.assign(IntStream.range(0, partitions).mapToObj(index -> new TopicPartition(topic, index)).toList());
        while (meter.count < total) {
            int seen = 0;
            for (var record : consumer.poll(PATIENCE)) {
                seen += record.value() == null ? 0 : 1;
            }
            meter.add(seen);
        }
    }

    private void pipeline() {
        var producer = producer(true);
        var consumer = consumer(perTransaction);
        consumer.subscribe(List.of(topic));
        while (meter.count < total) {
            var records = consumer.poll(PATIENCE);
            producer.beginTransaction();
            for (var record : records) {
                byte[] value = new byte[record.value().remaining()];
                record.value().get(value);
                producer.send(new ProducerRecord<>(output, record.partition(), null, value));
            }
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
            meter.add(records.count());
        }
    }
}
