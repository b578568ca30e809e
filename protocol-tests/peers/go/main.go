// Command franz runs one job of the comparison with franz-go. The job and the line that it prints
// are described in ../src/lib.rs.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	batchBytes     = 256 << 10
	pollRecords    = 10_000
	recordsPerTick = 10
	shareRecords   = 500
)

var (
	ctx            = context.Background()
	topic, output  = os.Getenv("TOPIC"), os.Getenv("OUTPUT")
	brokers        = strings.Split(os.Getenv("BOOTSTRAP"), ",")
	partitions     = number("PARTITIONS")
	warmup         = number("WARMUP")
	total          = warmup + number("RECORDS")
	bufferBytes    = number("BUFFER_BYTES")
	perTransaction = number("PER_TRANSACTION")
	values         = slices.Collect(slices.Chunk(must(os.ReadFile(os.Getenv("VALUES"))), number("SIZE")))
	hasKeys        = number("KEYS") == 1
	source         = []byte("checkout")
	latencies      []time.Duration
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func number(name string) int { return must(strconv.Atoi(os.Getenv(name))) }

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

type meter struct {
	count, first int
	start        time.Time
	cpu          float64
}

func (m *meter) add(records int) {
	m.count += records
	if m.start.IsZero() && m.count >= warmup {
		m.first, m.start, m.cpu = m.count, time.Now(), cpuSeconds()
	} else if m.count > total {
		log.Fatal("too many records")
	} else if m.count == total {
		seconds, cpu, p99 := time.Since(m.start).Seconds(), cpuSeconds()-m.cpu, int64(0)
		if len(latencies) > warmup {
			measured := slices.Sorted(slices.Values(latencies[warmup:]))
			p99 = measured[len(measured)*99/100].Microseconds()
		}
		status := strings.Fields(string(must(os.ReadFile("/proc/self/status"))))
		fmt.Println(m.count-m.first, seconds, cpu, status[slices.Index(status, "VmHWM:")+1], p99)
	}
}

func options(more ...kgo.Opt) []kgo.Opt {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	more = append(more,
		kgo.SeedBrokers(brokers...),
		kgo.ProducerBatchCompression(codecs[os.Getenv("CODEC")]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)
	if !hasKeys {
		more = append(more, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	if authority := os.Getenv("AUTHORITY"); authority != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(authority)))
		login := scram.Auth{User: "alice", Pass: "alice-secret"}.AsSha256Mechanism()
		more = append(more, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(login))
	}
	if number("TUNED") == 0 {
		return more
	}
	return append(more,
		kgo.ProducerBatchMaxBytes(batchBytes),
		kgo.MaxBufferedBytes(bufferBytes),
		kgo.MaxBufferedRecords(10_000_000),
		kgo.ProducerLinger(time.Duration(number("LINGER_MS"))*time.Millisecond),
		kgo.FetchMaxBytes(int32(bufferBytes)),
	)
}

func record(index int) *kgo.Record {
	value := values[index%len(values)]
	if !hasKeys {
		return &kgo.Record{Topic: topic, Partition: int32(index % partitions), Value: value}
	}
	headers := []kgo.RecordHeader{{Key: "source", Value: source}, {Key: "request-id", Value: value[26:42]}}
	return &kgo.Record{Topic: topic, Key: value[10:26], Value: value, Headers: headers}
}

func delivered(_ *kgo.Record, err error) { check(err) }

func write(client *kgo.Client, from, to int) {
	for index := from; index < to; index++ {
		client.Produce(ctx, record(index), delivered)
	}
	check(client.Flush(ctx))
}

func produce(m *meter) {
	client := must(kgo.NewClient(options()...))
	for _, end := range []int{warmup, total} {
		write(client, m.count, end)
		m.add(end - m.count)
	}
}

func latency(m *meter) {
	client, start := must(kgo.NewClient(options()...)), time.Now()
	m.add(warmup)
	for index := range total {
		if index%recordsPerTick == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(index/recordsPerTick) * time.Millisecond)))
		}
		sent := time.Now()
		client.Produce(ctx, record(index), func(_ *kgo.Record, err error) {
			check(err)
			latencies = append(latencies, time.Since(sent))
		})
	}
	check(client.Flush(ctx))
	m.add(total - warmup)
}

func transactions(m *meter) {
	client := must(kgo.NewClient(options(kgo.TransactionalID(output))...))
	for m.count < total {
		check(client.BeginTransaction())
		write(client, m.count, m.count+perTransaction)
		check(client.EndTransaction(ctx, kgo.TryCommit))
		m.add(perTransaction)
	}
}

func consume(m *meter) {
	read(m, must(kgo.NewClient(options(kgo.ConsumeTopics(topic))...)))
}

// Each poll accepts the records of the one before.
func share(m *meter) {
	group := []kgo.Opt{kgo.ShareGroup(output), kgo.ConsumeTopics(topic), kgo.ShareMaxRecords(shareRecords)}
	if os.Getenv("WORK") == "share" {
		group = append(group, kgo.ShareMaxRecordsStrict())
	}
	client := must(kgo.NewClient(append(group, kgo.SeedBrokers(brokers...))...))
	read(m, client)
	client.Close()
}

func read(m *meter, client *kgo.Client) {
	for m.count < total {
		fetches, count := client.PollRecords(ctx, pollRecords), 0
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			if record.Value != nil {
				count++
			}
		})
		m.add(count)
	}
}

func pipeline(m *meter) {
	group := options(kgo.TransactionalID(output), kgo.ConsumerGroup(output), kgo.ConsumeTopics(topic))
	session := must(kgo.NewGroupTransactSession(group...))
	for m.count < total {
		fetches := session.PollRecords(ctx, perTransaction)
		check(fetches.Err())
		check(session.Begin())
		fetches.EachRecord(func(in *kgo.Record) {
			session.Produce(ctx, &kgo.Record{Topic: output, Partition: in.Partition, Value: in.Value}, delivered)
		})
		if must(session.End(ctx, kgo.TryCommit)) {
			m.add(fetches.NumRecords())
		}
	}
}

func main() {
	works := map[string]func(*meter){
		"produce": produce, "latency": latency, "transactions": transactions, "consume": consume, "pipeline": pipeline,
		"share": share, "share-batches": share,
	}
	works[os.Getenv("WORK")](&meter{})
}
