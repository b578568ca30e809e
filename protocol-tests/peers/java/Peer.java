import java.io.IOException;
import java.nio.ByteBuffer;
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
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** Runs one job of the comparison with the Java client. See ../src/lib.rs for the job and the output. */
public final class Peer {
    private static final int BATCH_BYTES = 256 << 10;
    private static final int BUFFER_BYTES = number("BUFFER_BYTES");
    private static final int POLL_RECORDS = 10_000;
    private static final int RECORDS_PER_TICK = 10;
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private final String topic = System.getenv("TOPIC");
    private final String output = System.getenv("OUTPUT");
    private final int partitions = number("PARTITIONS");
    private final int warmup = number("WARMUP");
    private final int total = warmup + number("RECORDS");
    private final int perTransaction = number("PER_TRANSACTION");
    private final List<byte[]> values = new ArrayList<>();
    private final List<Long> latencies = new ArrayList<>();
    private int count;
    private int first = -1;
    private long startNanos;
    private long startCpuNanos;

    private Peer() throws IOException {
        byte[] all = Files.readAllBytes(Path.of(System.getenv("VALUES")));
        for (int start = 0; start < all.length; start += number("SIZE")) {
            values.add(Arrays.copyOfRange(all, start, start + number("SIZE")));
        }
    }

    public static void main(String[] arguments) throws IOException {
        Peer peer = new Peer();
        switch (System.getenv("WORK")) {
            case "produce" -> peer.produce();
            case "latency" -> peer.latency();
            case "transactions" -> peer.transactions();
            case "consume" -> peer.consume();
            default -> peer.pipeline();
        }
        System.exit(0);
    }

    private static int number(String name) {
        return Integer.parseInt(System.getenv(name));
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private void add(int records) throws IOException {
        count += records;
        if (first < 0 && count >= warmup) {
            first = count;
            startCpuNanos = cpuNanos();
            startNanos = System.nanoTime();
        } else if (count > total) {
            throw new IllegalStateException("too many records");
        } else if (count == total) {
            double seconds = (System.nanoTime() - startNanos) / 1e9;
            double cpu = (cpuNanos() - startCpuNanos) / 1e9;
            List<Long> measured = latencies.stream().skip(warmup).sorted().toList();
            long p99 = measured.isEmpty() ? 0 : measured.get(measured.size() * 99 / 100) / 1000;
            List<String> status = List.of(Files.readString(Path.of("/proc/self/status")).split("\\s+"));
            String peak = status.get(status.indexOf("VmHWM:") + 1);
            System.out.println((count - first) + " " + seconds + " " + cpu + " " + peak + " " + p99);
        }
    }

    private KafkaProducer<byte[], byte[]> producer(boolean transactional) {
        Map<String, Object> config = new HashMap<>(Map.of(
                "bootstrap.servers", System.getenv("BOOTSTRAP"),
                "batch.size", BATCH_BYTES,
                "buffer.memory", BUFFER_BYTES,
                "send.buffer.bytes", -1,
                "linger.ms", number("LINGER_MS"),
                "compression.type", System.getenv("CODEC")));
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
        Map<String, Object> config = Map.of(
                "bootstrap.servers", System.getenv("BOOTSTRAP"),
                "group.id", output,
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "isolation.level", "read_committed",
                "receive.buffer.bytes", -1,
                "fetch.max.bytes", BUFFER_BYTES,
                "max.poll.records", pollRecords);
        return new KafkaConsumer<>(config, new ByteBufferDeserializer(), new ByteBufferDeserializer());
    }

    private ProducerRecord<byte[], byte[]> record(int index) {
        return new ProducerRecord<>(topic, index % partitions, null, values.get(index % values.size()));
    }

    private void produce() throws IOException {
        var producer = producer(false);
        for (int end : List.of(warmup, total)) {
            for (int index = count; index < end; index++) {
                producer.send(record(index));
            }
            producer.flush();
            add(end - count);
        }
    }

    private void latency() throws IOException {
        var producer = producer(false);
        add(warmup);
        long start = System.nanoTime();
        for (int index = 0; index < total; index++) {
            if (index % RECORDS_PER_TICK == 0) {
                LockSupport.parkNanos(start + index / RECORDS_PER_TICK * 1_000_000L - System.nanoTime());
            }
            long sent = System.nanoTime();
            producer.send(record(index), (metadata, error) -> latencies.add(System.nanoTime() - sent));
        }
        producer.flush();
        add(total - warmup);
    }

    private void transactions() throws IOException {
        var producer = producer(true);
        while (count < total) {
            producer.beginTransaction();
            for (int index = count; index < count + perTransaction; index++) {
                producer.send(record(index));
            }
            producer.commitTransaction();
            add(perTransaction);
        }
    }

    private void consume() throws IOException {
        var consumer = consumer(POLL_RECORDS);
        consumer.assign(IntStream.range(0, partitions).mapToObj(index -> new TopicPartition(topic, index)).toList());
        while (count < total) {
            int seen = 0;
            for (var record : consumer.poll(PATIENCE)) {
                seen += record.value() == null ? 0 : 1;
            }
            add(seen);
        }
    }

    private void pipeline() throws IOException {
        var producer = producer(true);
        var consumer = consumer(perTransaction);
        consumer.subscribe(List.of(topic));
        while (count < total) {
            var records = consumer.poll(PATIENCE);
            producer.beginTransaction();
            for (var record : records) {
                byte[] value = new byte[record.value().remaining()];
                record.value().get(value);
                producer.send(new ProducerRecord<>(output, record.partition(), null, value));
            }
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
            add(records.count());
        }
    }
}
