//! An open socket that carries Kafka frames.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::Instant;

use super::hook::{Direction, FrameEvent};
use super::network::Network;
use super::reader::{FrameReader, lost};
use super::socket::Socket;
use crate::config::Address;
use crate::error::{Error, Result};
use crate::wire::call::{Call, Sent, Versions, decode_checked, reply_body};
use crate::wire::layout;

pub(super) enum Transfer {
    Received(Bytes),
    /// Everything queued has been written.
    Flushed,
}

pub(super) struct Channel {
    pub(super) network: Arc<Network>,
    pub(super) address: Address,
    number: u64,
    reader: FrameReader<ReadHalf<Box<dyn Socket>>>,
    writer: WriteHalf<Box<dyn Socket>>,
    outbox: VecDeque<Bytes>,
    unflushed: bool,
    next_correlation_id: i32,
    /// The correlation ids of the requests whose replies are due.
    awaited: VecDeque<i32>,
    /// The latest request to which Kafka gives no reply.
    without_reply: Option<Sent>,
    /// The time of the quickest exchange so far.
    pub(super) round_trip: Duration,
}

impl Channel {
    pub(super) fn new(socket: Box<dyn Socket>, address: &Address, network: Arc<Network>) -> Self {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let (reader, writer) = tokio::io::split(socket);
        Self {
            address: address.clone(),
            number: OPENED.fetch_add(1, Ordering::Relaxed),
            reader: FrameReader::new(
                reader,
                network.config.limits.frame_bytes,
                network.frames.clone(),
            ),
            writer,
            outbox: VecDeque::new(),
            unflushed: false,
            next_correlation_id: 0,
            awaited: VecDeque::new(),
            without_reply: None,
            round_trip: Duration::MAX,
            network,
        }
    }

    /// Frames a request for [`transfer`](Self::transfer) to write.
    pub(super) fn queue(&mut self, call: Call) -> Sent {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.checked_add(1).unwrap_or(0);
        let Call { api_key, version, flexible_reply, .. } = call;
        let sent = Sent { api_key, version, correlation_id, flexible_reply };
        match flexible_reply {
            Some(_) => self.awaited.push_back(correlation_id),
            None => self.without_reply = Some(sent),
        }
        let head = call.head(correlation_id, &self.network.config.client_id);
        self.show(Direction::Request, sent, || {
            [&[head.slice(4..)], &call.body[..]].concat().concat().into()
        });
        for piece in std::iter::once(head).chain(call.body).filter(|piece| !piece.is_empty()) {
            self.network.meters.bytes_sent.add(piece.len());
            self.outbox.push_back(piece);
        }
        self.unflushed = true;
        sent
    }

    /// Reads and writes at once, as a broker whose replies are not read stops reading too.
    /// Dropping the future loses no bytes.
    pub(super) async fn transfer(&mut self) -> Result<Transfer> {
        loop {
            let frame = tokio::select! {
                biased;
                written = write_all(&mut self.writer, &mut self.outbox), if self.unflushed => {
                    written.map_err(lost)?;
                    self.unflushed = false;
                    return Ok(Transfer::Flushed);
                }
                frame = self.reader.next() => frame?,
            };
            // Azure Event Hubs answers a Produce with `acks=0`, whose caller has gone on by then.
            if let (Some(sent), Ok(correlation_id)) =
                (self.without_reply, (&frame[..]).try_get_i32())
                && self.awaited.front() != Some(&correlation_id)
            {
                let _ = self.open_reply(Sent { correlation_id, ..sent }, frame);
                continue;
            }
            self.awaited.pop_front();
            return Ok(Transfer::Received(frame));
        }
    }

    /// The body of a reply, not yet checked.
    pub(super) fn open_reply(&self, sent: Sent, frame: Bytes) -> Result<Bytes> {
        self.network.meters.bytes_received.add(4 + frame.len());
        self.show(Direction::Response, sent, || frame.clone());
        reply_body(frame, sent.correlation_id, sent.flexible_reply == Some(true))
    }

    /// Makes sure that a body is safe to decode, and gives the pause that it asks for.
    pub(super) fn check_reply(&self, sent: Sent, body: &mut Bytes) -> Result<Duration> {
        layout::check_response(sent.api_key, sent.version, body, &self.network.config.limits)
    }

    /// One request and its unchecked reply, with nothing else in flight.
    pub(super) async fn exchange(&mut self, call: Call) -> Result<(Sent, Bytes)> {
        let (sent, started) = (self.queue(call), Instant::now());
        loop {
            if let Transfer::Received(frame) = self.transfer().await? {
                self.round_trip = self.round_trip.min(started.elapsed());
                return Ok((sent, self.open_reply(sent, frame)?));
            }
        }
    }

    /// The same for a typed request, in the newest version from `oldest` on that the broker speaks.
    pub(super) async fn ask<R: Request>(
        &mut self,
        request: &R,
        versions: &Versions,
        oldest: i16,
    ) -> Result<R::Response> {
        let version = versions.choose::<R>(oldest..=i16::MAX)?;
        let (sent, mut body) = self.exchange(Call::new(request, version)?).await?;
        self.check_reply(sent, &mut body)?;
        decode_checked(body, version)
    }

    /// The refusal that the peer sent before the connection broke, if it sent one.
    pub(super) async fn last_words(&mut self) -> Option<Error> {
        self.reader.next().await.err().filter(|error| !error.is_transient())
    }

    /// For a channel with nothing in flight.
    pub(super) fn into_socket(self) -> Box<dyn Socket> {
        self.reader.into_inner().unsplit(self.writer)
    }

    fn show(&self, direction: Direction, sent: Sent, frame: impl FnOnce() -> Bytes) {
        if let Some(hook) = &self.network.hook {
            let event = FrameEvent {
                broker: &self.address.to_string(),
                connection: self.number,
                direction,
                api_key: sent.api_key,
                version: sent.version,
                correlation_id: sent.correlation_id,
                frame: frame(),
            };
            hook(&event.masked(&self.network.config.limits));
        }
    }
}

async fn write_all(
    writer: &mut (impl AsyncWrite + Unpin),
    outbox: &mut VecDeque<Bytes>,
) -> io::Result<()> {
    while !outbox.is_empty() {
        let mut slices = [IoSlice::new(&[]); 64];
        slices.iter_mut().zip(&*outbox).for_each(|(slice, piece)| *slice = IoSlice::new(piece));
        let count = slices.len().min(outbox.len());
        let mut written = writer.write_vectored(&slices[..count]).await?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        while let Some(piece) = outbox.front_mut() {
            if written < piece.len() {
                piece.advance(written);
                break;
            }
            written -= piece.len();
            outbox.pop_front();
        }
    }
    writer.flush().await
}
