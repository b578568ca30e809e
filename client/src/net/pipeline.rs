//! The task behind a connection: it keeps several requests in flight and pairs up their replies.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::link::{Link, Progress, Sent};
use crate::error::{Error, ErrorKind, Result};
use crate::task::{alarm, earliest};
use crate::wire::call::Call;
use crate::wire::layout::api_name;

pub(super) struct Submission {
    pub(super) call: Call,
    pub(super) timeout: Duration,
    pub(super) reply: oneshot::Sender<Result<Bytes>>,
}

struct InFlight {
    sent: Sent,
    started: Instant,
    timeout: Duration,
    reply: oneshot::Sender<Result<Bytes>>,
}

pub(super) struct Pipeline {
    link: Link,
    /// A broker answers in order, so the next reply belongs to the first of these that gets one.
    in_flight: VecDeque<InFlight>,
    throttled_until: Option<Instant>,
}

impl Pipeline {
    pub(super) fn new(link: Link) -> Self {
        Self { link, in_flight: VecDeque::new(), throttled_until: None }
    }

    /// Runs until the connection fails, or nobody holds it any more.
    pub(super) async fn run(
        &mut self,
        submissions: &mut mpsc::UnboundedReceiver<Submission>,
    ) -> Result<()> {
        loop {
            let deadline = self.in_flight.front().map(|oldest| oldest.started + oldest.timeout);
            tokio::select! {
                biased;
                submission = submissions.recv(), if self.throttled_until.is_none() => {
                    let Some(Submission { call, timeout, reply }) = submission else { return Ok(()) };
                    let sent = self.link.queue(call);
                    self.in_flight.push_back(InFlight { sent, started: Instant::now(), timeout, reply });
                }
                progress = self.link.progress() => match progress? {
                    Progress::Received(frame) => self.receive(frame)?,
                    Progress::Flushed => self.finish_those_without_reply(),
                },
                () = alarm(earliest([deadline, self.throttled_until])) => self.check_time()?,
            }
        }
    }

    /// Ends the requests in flight, any of which the broker may have acted on.
    pub(super) fn fail(self, error: &Error) {
        for request in self.in_flight {
            let _ = request.reply.send(Err(error.clone().with_maybe_written(true)));
        }
    }

    fn receive(&mut self, frame: Bytes) -> Result<()> {
        let due = self.in_flight.iter().position(|request| request.sent.flexible_reply.is_some());
        let Some(request) = due.and_then(|index| self.in_flight.remove(index)) else {
            return Err(Error::protocol("the broker sent a reply to no request"));
        };
        let checked = self.link.open_reply(request.sent, frame).and_then(|body| {
            let throttle = self.link.check_reply(request.sent, &body)?;
            self.account(&request, throttle);
            Ok(body)
        });
        let _ = request.reply.send(checked.clone().map_err(|error| error.with_maybe_written(true)));
        // The other requests did nothing wrong, and can be tried again on a new connection.
        checked.map(drop).map_err(|error| error.with_kind(ErrorKind::Connection))
    }

    fn account(&mut self, request: &InFlight, throttle: Duration) {
        let (network, now) = (&self.link.network, Instant::now());
        if ![ApiKey::Fetch as i16, ApiKey::JoinGroup as i16].contains(&request.sent.api_key) {
            network.meters.request_latency.record(now - request.started);
        }
        // The broker ignores this connection for that long, so a request would only time out (KIP-219).
        if !throttle.is_zero() {
            tracing::debug!(
                ?throttle,
                api = api_name(request.sent.api_key),
                "throttled by the broker"
            );
            network.meters.throttling.record(throttle);
            self.throttled_until = Some(now + throttle.min(network.config.request_timeout));
        }
    }

    fn finish_those_without_reply(&mut self) {
        for _ in 0..self.in_flight.len() {
            let Some(request) = self.in_flight.pop_front() else { break };
            if request.sent.flexible_reply.is_some() {
                self.in_flight.push_back(request);
            } else {
                let _ = request.reply.send(Ok(Bytes::new()));
            }
        }
    }

    fn check_time(&mut self) -> Result<()> {
        let now = Instant::now();
        self.throttled_until.take_if(|until| *until <= now);
        match self.in_flight.front() {
            // Its reply holds up all later ones, so the whole connection goes.
            Some(oldest) if oldest.started + oldest.timeout <= now => Err(Error::timeout(format!(
                "no reply to {} within {:?}",
                api_name(oldest.sent.api_key),
                oldest.timeout
            ))),
            _ => Ok(()),
        }
    }
}
