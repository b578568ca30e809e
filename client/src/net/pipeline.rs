//! The task behind a connection: it keeps several requests in flight and pairs up their replies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::handshake::Established;
use super::link::{Link, Progress};
use super::session::Session;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{alarm, earliest};
use crate::wire::call::{Call, Sent, Versions};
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
    versions: Arc<Versions>,
    session: Option<Session>,
    /// A request that found the session stale. It and all later ones wait until those in flight are
    /// answered and the session is renewed.
    held: Option<Submission>,
    has_answered: bool,
}

impl Pipeline {
    pub(super) fn new(Established { link, versions, session }: Established) -> Self {
        Self {
            link,
            in_flight: VecDeque::new(),
            throttled_until: None,
            versions,
            session,
            held: None,
            has_answered: false,
        }
    }

    /// Runs until the connection fails, or nobody holds it any more.
    pub(super) async fn run(
        &mut self,
        submissions: &mut mpsc::UnboundedReceiver<Submission>,
    ) -> Result<()> {
        loop {
            let deadline = self.in_flight.front().map(|oldest| oldest.started + oldest.timeout);
            let is_open = self.throttled_until.is_none() && self.held.is_none();
            let renewal = self.renewal_time();
            tokio::select! {
                biased;
                submission = submissions.recv(), if is_open => {
                    let Some(submission) = submission else { return Ok(()) };
                    if self.session.is_some_and(|session| session.stale_at <= Instant::now()) {
                        self.held = Some(submission);
                    } else {
                        self.send(submission);
                    }
                }
                progress = self.link.progress() => match progress.map_err(|error| self.explain(error))? {
                    Progress::Received(frame) => self.receive(frame)?,
                    Progress::Flushed => self.finish_those_without_reply(),
                },
                () = alarm(earliest([deadline, self.throttled_until])) => self.check_time()?,
                () = alarm(renewal) => self.renew_session().await?,
            }
        }
    }

    /// Ends the requests in flight, any of which the broker may have acted on.
    pub(super) fn fail(self, error: &Error) {
        for request in self.in_flight {
            let _ = request.reply.send(Err(error.clone().with_maybe_written(true)));
        }
        if let Some(unsent) = self.held {
            let _ = unsent.reply.send(Err(error.clone()));
        }
    }

    fn send(&mut self, Submission { call, timeout, reply }: Submission) {
        let sent = self.link.queue(call);
        self.in_flight.push_back(InFlight { sent, started: Instant::now(), timeout, reply });
    }

    fn renewal_time(&self) -> Option<Instant> {
        let is_quiet = self.in_flight.is_empty() && self.throttled_until.is_none();
        self.session.filter(|_| is_quiet && self.held.is_some()).map(|session| session.renewable_at)
    }

    async fn renew_session(&mut self) -> Result<()> {
        let limit = self.link.network.config.connect_timeout;
        let renewed = timeout(limit, Session::start(&mut self.link, &self.versions)).await;
        let late = |_| Error::timeout(format!("waited {limit:?} for a new SASL login"));
        self.session = renewed.map_err(late)??;
        tracing::debug!("logged in again");
        if let Some(submission) = self.held.take() {
            self.send(submission);
        }
        Ok(())
    }

    /// A port with SASL answers ApiVersions, and hangs up at any other request before the login.
    fn explain(&self, error: Error) -> Error {
        if self.has_answered || self.link.network.sasl.is_some() || !error.is_transient() {
            return error;
        }
        error.hint("if that happens every time, does this port want SASL in security.protocol?")
    }

    fn receive(&mut self, frame: Bytes) -> Result<()> {
        self.has_answered = true;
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
