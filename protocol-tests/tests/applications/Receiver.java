import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.metrics.KafkaMetric;
import org.apache.kafka.common.metrics.MetricsReporter;
import org.apache.kafka.server.telemetry.ClientTelemetry;
import org.apache.kafka.server.telemetry.ClientTelemetryReceiver;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.MetricsData;

/** A broker's plug-in, which writes the name and the value of each pushed metric to a file. */
public class Receiver implements MetricsReporter, ClientTelemetry {
    private Path file;

    public void configure(Map<String, ?> settings) {
        file = Path.of((String) settings.get("receiver.file"));
    }

    public ClientTelemetryReceiver clientReceiver() {
        return (context, payload) -> {
            try {
                var lines = new StringBuilder();
                var scope = MetricsData.parseFrom(payload.data()).getResourceMetrics(0).getScopeMetrics(0);
                for (var metric : scope.getMetricsList()) {
                    var point = metric.hasSum() ? metric.getSum().getDataPoints(0) : metric.getGauge().getDataPoints(0);
                    var kind = metric.hasSum() ? metric.getSum().getAggregationTemporality() : "GAUGE";
                    lines.append(metric.getName() + " " + kind + " " + point.getAsDouble() + "\n");
                }
                Files.writeString(file, lines, StandardOpenOption.APPEND);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        };
    }

    public void init(List<KafkaMetric> metrics) {}

    public void metricChange(KafkaMetric metric) {}

    public void metricRemoval(KafkaMetric metric) {}

    public void close() {}
}
