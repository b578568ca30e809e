import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Counts finished records. It starts the clock after the warm-up, and prints after the last one. */
final class Meter {
    final int warmup = number("WARMUP");
    final int total = warmup + number("RECORDS");
    final List<Long> latencies = new ArrayList<>();
    int count;
    private int first = -1;
    private long startNanos;
    private long startCpuNanos;

    static int number(String name) {
        return Integer.parseInt(System.getenv(name));
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private static String peakKib() {
        try {
            List<String> status = List.of(Files.readString(Path.of("/proc/self/status")).split("\\s+"));
            return status.get(status.indexOf("VmHWM:") + 1);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    void add(int records) {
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
            System.out.println((count - first) + " " + seconds + " " + cpu + " " + peakKib() + " " + p99);
        }
    }
}
