//! The least that a client can cost: framing, the checksum and the socket, and nothing else. It has no
//! idempotence, no metadata and no retries, and it does not look into the batches that it fetches.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::{Buf, BufMut};
use peers::{BATCH_BYTES, Job, Meter, Outcome};

const IN_FLIGHT: usize = 5;
const FETCH_BYTES: i32 = 1 << 20;

fn main() -> Outcome {
    let job = Job::from_env();
    let (socket, meter) = (TcpStream::connect(&job.bootstrap)?, Meter::new(job));
    socket.set_nodelay(true)?;
    if job.work == "produce" { produce(job, socket, meter) } else { consume(job, socket, meter) }
}

fn produce(job: &Job, mut socket: TcpStream, mut meter: Meter) -> Outcome {
    let (mut request, mut reply, mut in_flight) = (Vec::new(), Vec::new(), 0);
    let mut partitions = (0..job.partitions as i32).cycle();
    for phase in job.phases() {
        let mut values = job.items(phase.clone()).map(|(_, value)| value).peekable();
        while values.peek().is_some() {
            frame(&mut request, &job.topic, partitions.next().unwrap(), &mut values);
            socket.write_all(&request)?;
            in_flight += 1;
            while in_flight >= IN_FLIGHT || (in_flight > 0 && values.peek().is_none()) {
                receive(&mut socket, &mut reply)?;
                in_flight -= 1;
            }
        }
        meter.add(phase.len());
    }
    Ok(())
}

fn consume(job: &Job, mut socket: TcpStream, mut meter: Meter) -> Outcome {
    let (mut offsets, mut buffer) = (vec![0; job.partitions], Vec::new());
    let mut partitions = (0..job.partitions).cycle();
    while meter.is_running() {
        let partition = partitions.next().unwrap();
        socket.write_all(&fetch(&job.topic, partition as i32, offsets[partition]))?;
        // The batches follow the fields of one partition that has no aborted transaction.
        let mut batches = &receive(&mut socket, &mut buffer)?[48 + job.topic.len()..];
        let int = |bytes: &[u8], place: usize| (&bytes[place..]).get_u32();
        while batches.len() >= 12
            && let Some(batch) = batches.split_off(..12 + int(batches, 8) as usize)
        {
            assert_eq!(crc32c::crc32c(&batch[21..]), int(batch, 17));
            offsets[partition] += i64::from(int(batch, 57));
            let is_marker = batch[22] & 0x20 != 0;
            if !is_marker {
                meter.add(int(batch, 57) as usize);
            }
        }
    }
    Ok(())
}

fn receive<'a>(socket: &mut TcpStream, buffer: &'a mut Vec<u8>) -> Outcome<&'a [u8]> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    buffer.resize(length.max(buffer.len()), 0);
    socket.read_exact(&mut buffer[..length])?;
    Ok(&buffer[..length])
}

/// A Fetch request of version 4 for one partition.
fn fetch(topic: &str, partition: i32, offset: i64) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_i32(53 + topic.len() as i32);
    out.put_slice(&[0, 1, 0, 4, 0, 0, 0, 0, 0xff, 0xff]); // API, version, correlation, client.
    out.put_slice(&[0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0]); // Replica, wait, least bytes.
    out.put_i32(FETCH_BYTES);
    out.put_slice(&[0, 0, 0, 0, 1]); // Isolation, topics.
    out.put_i16(topic.len() as i16);
    out.put_slice(topic.as_bytes());
    out.put_i32(1);
    out.put_i32(partition);
    out.put_i64(offset);
    out.put_i32(FETCH_BYTES);
    out
}

/// A Produce request of version 3 with one batch.
fn frame(
    out: &mut Vec<u8>,
    topic: &str,
    partition: i32,
    values: &mut impl Iterator<Item = &'static [u8]>,
) {
    out.clear();
    out.put_slice(&[0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0xff, 0xff]); // Length, API, version, correlation, client.
    out.put_slice(&[0xff, 0xff, 0xff, 0xff, 0, 0, 0x75, 0x30, 0, 0, 0, 1]); // Transaction, acks, timeout, topics.
    out.put_i16(topic.len() as i16);
    out.put_slice(topic.as_bytes());
    out.put_i32(1);
    out.put_i32(partition);
    let batch = out.len() + 4;
    out.resize(batch + 61, 0);
    let mut count = 0;
    while out.len() - batch < BATCH_BYTES
        && let Some(value) = values.next()
    {
        put_varint(out, 4 + varint_size(count) + varint_size(value.len()) + value.len());
        out.put_slice(&[0, 0]);
        put_varint(out, count);
        out.push(1);
        put_varint(out, value.len());
        out.put_slice(value);
        out.push(0);
        count += 1;
    }
    let size = out.len();
    let mut set = |place: usize, value: usize| {
        out[place..place + 4].copy_from_slice(&(value as u32).to_be_bytes())
    };
    set(0, size - 4);
    set(batch - 4, size - batch);
    set(batch + 8, size - batch - 12);
    set(batch + 23, count - 1);
    set(batch + 57, count);
    out[batch + 16] = 2;
    out[batch + 27..batch + 57].fill(0xff); // No times, and no producer.
    let crc = crc32c::crc32c(&out[batch + 21..]);
    out[batch + 17..batch + 21].copy_from_slice(&crc.to_be_bytes());
}

fn varint_size(value: usize) -> usize {
    ((value << 1 | 1).ilog2() / 7 + 1) as usize
}

fn put_varint(out: &mut Vec<u8>, value: usize) {
    let mut zigzag = value << 1;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
