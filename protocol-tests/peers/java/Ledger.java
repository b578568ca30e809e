import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The ledger of ../src/bin/ledger.rs in Kafka Streams. With the argument `cached`, its store has a record cache. */
public final class Ledger implements Processor<byte[], byte[], byte[], byte[]> {
    record Payment(String account, long cents) {}

    record Receipt(String account, long balance) {}

    private static final ObjectReader PAYMENTS = new ObjectMapper().readerFor(Payment.class);
    private static final ObjectWriter RECEIPTS = new ObjectMapper().writerFor(Receipt.class);
    private static final boolean RESTORES = System.getenv("WORK").equals("restore");
    private static final Meter METER = new Meter();
    private static final CountDownLatch DONE = new CountDownLatch(1);

    private ProcessorContext<byte[], byte[]> context;
    private KeyValueStore<String, String> balances;

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        this.context = context;
        balances = context.getStateStore("balances");
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        METER.add(RESTORES ? METER.total : 1);
        try {
            Payment payment = PAYMENTS.readValue(record.value());
            String before = balances.get(payment.account());
            long balance = (before == null ? 0 : Long.parseLong(before)) + payment.cents();
            balances.put(payment.account(), Long.toString(balance));
            context.forward(record.withValue(RECEIPTS.writeValueAsBytes(new Receipt(payment.account(), balance))));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        if (METER.count == METER.total) {
            DONE.countDown();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        boolean isOnDisk = System.getenv("STORE").equals("disk");
        var kind = isOnDisk ? Stores.persistentKeyValueStore("balances") : Stores.inMemoryKeyValueStore("balances");
        var store = Stores.keyValueStoreBuilder(kind, Serdes.String(), Serdes.String());
        Topology topology = new Topology()
                .addSource("payments", System.getenv("TOPIC"))
                .addProcessor("ledger", Ledger::new, "payments")
                .addStateStore(arguments.length > 0 ? store.withCachingEnabled() : store, "ledger")
                .addSink("receipts", System.getenv("OUTPUT"), "ledger");

        Properties config = new Properties();
        config.put("bootstrap.servers", System.getenv("BOOTSTRAP"));
        config.put("application.id", System.getenv("OUTPUT"));
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.ByteArraySerde.class);
        config.put("default.value.serde", Serdes.ByteArraySerde.class);
        config.put("state.dir", System.getenv("STORE_FOLDER"));
        config.put("producer.batch.size", 256 << 10);
        config.put("producer.send.buffer.bytes", -1);
        config.put("consumer.receive.buffer.bytes", -1);
        try (KafkaStreams streams = new KafkaStreams(topology, config)) {
            streams.setGlobalStateRestoreListener(new ClockStarter());
            streams.start();
            DONE.await();
        }
    }

    /** With no warm-up, the clock starts here. */
    private static final class ClockStarter implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition partition, String store, long start, long end) {
            METER.add(0);
        }

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long end, long count) {}

        @Override
        public void onRestoreEnd(TopicPartition partition, String store, long count) {}
    }
}
