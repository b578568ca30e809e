//! The rules of a connection: when a request may go out, which one a reply belongs to, how long it
//! may take, and when a quiet connection is doubted or closed.

use std::collections::VecDeque;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use tokio::time::Instant;

use super::login::SaslSession;
use crate::config::ClientConfig;
use crate::error::{Error, Result};
use crate::task::earliest;
use crate::wire::call::{Call, Sent};
use crate::wire::layout::api_name;

/// A NAT or a load balancer may drop a quiet connection and tell nobody. One that has been quiet for
/// this long must answer a probe before it gets a request.
const TRUST: Duration = Duration::from_secs(10);
/// The same for JoinGroup and SyncGroup. Their silence is normal, and a whole group waits for them.
const TRUST_FOR_A_JOIN: Duration = Duration::from_secs(1);
/// By default a broker closes a connection that has been quiet this long, even one that it has muted.
const LONGEST_THROTTLE: Duration = Duration::from_secs(600);

/// `R` is where a request's reply goes.
pub(super) struct Pipeline<R> {
    max_idle: Duration,
    unsent: VecDeque<Submission<R>>,
    /// A broker answers in order, so the next reply belongs to the first of these that gets one.
    in_flight: VecDeque<SentRequest<R>>,
    throttled_until: Instant,
    quiet_since: Instant,
    session: Option<SaslSession>,
    /// However short a session is, one request goes out after each renewal.
    is_just_renewed: bool,
}

#[derive(Debug)]
pub(super) struct Submission<R> {
    pub(super) call: Call,
    /// It only starts when the request is sent.
    pub(super) timeout: Duration,
    pub(super) reply: R,
}

pub(super) struct SentRequest<R> {
    pub(super) sent: Sent,
    /// Later than it was, by the time for which the broker has muted the connection since.
    pub(super) started: Instant,
    pub(super) timeout: Duration,
    pub(super) reply: R,
}

#[derive(Debug)]
pub(super) enum Duty<R> {
    /// `handle_sent` must follow.
    Send(Submission<R>),
    /// Ask for ApiVersions. `handle_activity` must follow.
    Probe,
    /// Log in again. `handle_renewal` must follow.
    Reauthenticate,
    CloseIdle,
}

impl<R> Pipeline<R> {
    pub(super) fn new(now: Instant, config: &ClientConfig) -> Self {
        Self {
            max_idle: config.connections_max_idle,
            unsent: VecDeque::new(),
            in_flight: VecDeque::new(),
            throttled_until: now,
            quiet_since: now,
            session: None,
            is_just_renewed: false,
        }
    }

    pub(super) fn handle_connected(&mut self, now: Instant, session: Option<SaslSession>) {
        (self.quiet_since, self.session) = (now, session);
    }

    pub(super) fn handle_renewal(&mut self, now: Instant, session: Option<SaslSession>) {
        self.handle_connected(now, session);
        self.is_just_renewed = true;
    }

    pub(super) fn handle_submitted(&mut self, request: Submission<R>) {
        self.unsent.push_back(request);
    }

    pub(super) fn handle_sent(&mut self, request: SentRequest<R>) {
        self.in_flight.push_back(request);
    }

    /// Everything sent has been written. Gives the requests that get no reply, which are done now.
    pub(super) fn handle_flushed(&mut self, now: Instant) -> Vec<R> {
        self.quiet_since = self.quiet_since.max(now);
        let next = || {
            let index = self.in_flight.iter().position(|it| it.sent.flexible_reply.is_none())?;
            self.in_flight.remove(index).map(|request| request.reply)
        };
        std::iter::from_fn(next).collect()
    }

    /// Gives the request that a reply belongs to. `handle_activity` must follow.
    pub(super) fn handle_reply(&mut self) -> Result<SentRequest<R>> {
        let due = self.in_flight.iter().position(|request| request.sent.flexible_reply.is_some());
        let request = due.and_then(|index| self.in_flight.remove(index));
        request.ok_or_else(|| Error::protocol("the broker sent a reply to no request"))
    }

    /// The broker has answered, with this throttle time. For that long it reads nothing more from the
    /// connection (KIP-219), which is no fault of the requests that are waiting there.
    pub(super) fn handle_activity(&mut self, now: Instant, throttle: Duration) {
        let throttle = throttle.min(LONGEST_THROTTLE);
        self.in_flight.iter_mut().for_each(|request| request.started += throttle);
        self.throttled_until = self.throttled_until.max(now + throttle);
        self.quiet_since = self.throttled_until;
    }

    /// The oldest request's reply holds up all later ones, so its timeout ends the connection.
    pub(super) fn handle_alarm(&self, now: Instant) -> Result<()> {
        match self.in_flight.front() {
            Some(SentRequest { sent, started, timeout, .. }) if *started + *timeout <= now => {
                let api = api_name(sent.api_key);
                Err(Error::timeout(format!("no reply to {api} within {timeout:?}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn poll_duty(&mut self, now: Instant) -> Option<Duty<R>> {
        if now < self.throttled_until {
            return None;
        }
        let quiet = if self.in_flight.is_empty() { Some(now - self.quiet_since) } else { None };
        let Some(next) = self.unsent.front() else {
            return (quiet? >= self.max_idle).then_some(Duty::CloseIdle);
        };
        if let Some(session) = self.session.filter(|it| it.stale_at <= now && !self.is_just_renewed)
        {
            return (quiet.is_some() && session.renewable_at <= now)
                .then_some(Duty::Reauthenticate);
        }
        let joins =
            [ApiKey::JoinGroup as i16, ApiKey::SyncGroup as i16].contains(&next.call.api_key);
        let trust = if joins { TRUST_FOR_A_JOIN } else { TRUST };
        if quiet.is_some_and(|quiet| quiet >= trust) {
            return Some(Duty::Probe);
        }
        self.is_just_renewed = false;
        self.unsent.pop_front().map(Duty::Send)
    }

    /// For when `poll_duty` has nothing at this time.
    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let next = match self.in_flight.front() {
            Some(oldest) => Some(oldest.started + oldest.timeout),
            None if self.unsent.is_empty() => Some(self.quiet_since + self.max_idle),
            None => self.session.map(|session| session.renewable_at).filter(|time| *time > now),
        };
        earliest([next, self.throttled_until(now)])
    }

    pub(super) fn throttled_until(&self, now: Instant) -> Option<Instant> {
        Some(self.throttled_until).filter(|until| *until > now)
    }

    /// The requests in flight, any of which the broker may have acted on, and those never sent.
    pub(super) fn into_requests(self) -> (impl Iterator<Item = R>, impl Iterator<Item = R>) {
        (self.in_flight.into_iter().map(|it| it.reply), self.unsent.into_iter().map(|it| it.reply))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const TIMEOUT: Duration = Duration::from_secs(30);

    fn submit(pipeline: &mut Pipeline<u32>, api: ApiKey, number: u32) {
        let (api_key, flexible_reply) = (api as i16, Some(false));
        let call = Call { api_key, version: 0, flexible: false, flexible_reply, body: Vec::new() };
        pipeline.handle_submitted(Submission { call, timeout: TIMEOUT, reply: number });
    }

    fn send(pipeline: &mut Pipeline<u32>, now: Instant, number: u32) {
        let sent = Sent { api_key: 0, version: 0, correlation_id: 0, flexible_reply: Some(false) };
        pipeline.handle_sent(SentRequest { sent, started: now, timeout: TIMEOUT, reply: number });
    }

    /// The broker takes a moment for each request, and then mutes the connection for up to 5 minutes.
    #[test]
    fn however_a_broker_throttles_requests_keep_their_order_and_none_times_out() {
        for seed in 0..200 {
            let (mut random, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
            let mut pipeline = Pipeline::new(now, &ClientConfig::default());
            let (mut submitted, mut answered, mut in_flight, mut muted_until) = (0, 0, 0, now);
            while answered < 30 {
                while submitted - answered < 5 && (submitted == answered || random.bool()) {
                    submit(&mut pipeline, ApiKey::Produce, submitted);
                    submitted += 1;
                }
                while let Some(duty) = pipeline.poll_duty(now) {
                    let Duty::Send(request) = duty else { panic!("seed {seed}: {duty:?}") };
                    assert!(now >= muted_until, "seed {seed}");
                    send(&mut pipeline, now, request.reply);
                    in_flight += 1;
                }
                let answer = (in_flight > 0).then(|| now.max(muted_until) + SECOND);
                now = earliest([answer, pipeline.wake_at(now)]).unwrap();
                pipeline.handle_alarm(now).unwrap();
                if answer == Some(now) {
                    assert_eq!(pipeline.handle_reply().unwrap().reply, answered, "seed {seed}");
                    let throttle = SECOND * random.choice([0, 0, 1, 40, 300]).unwrap();
                    pipeline.handle_activity(now, throttle);
                    (answered, in_flight, muted_until) =
                        (answered + 1, in_flight - 1, now + throttle);
                }
            }
        }
    }

    #[test]
    fn a_broker_that_stays_silent_after_its_throttle_time_is_given_up() {
        let start = Instant::now();
        for (throttle, counted) in [(100 * SECOND, 100 * SECOND), (Duration::MAX, LONGEST_THROTTLE)]
        {
            let mut pipeline = Pipeline::new(start, &ClientConfig::default());
            send(&mut pipeline, start, 0);
            pipeline.handle_activity(start, throttle);
            assert!(pipeline.handle_alarm(start + counted + TIMEOUT - SECOND).is_ok());
            assert!(pipeline.handle_alarm(start + counted + TIMEOUT).is_err());
        }
    }

    #[test]
    fn a_quiet_connection_is_probed_and_sooner_before_a_join() {
        let (start, produce, join) = (Instant::now(), ApiKey::Produce, ApiKey::JoinGroup);
        for (quiet, api, probes) in
            [(9, produce, false), (10, produce, true), (0, join, false), (1, join, true)]
        {
            let mut pipeline = Pipeline::new(start, &ClientConfig::default());
            let now = start + quiet * SECOND;
            submit(&mut pipeline, api, 0);
            if probes {
                assert!(matches!(pipeline.poll_duty(now), Some(Duty::Probe)));
                pipeline.handle_activity(now, Duration::ZERO);
            }
            assert!(matches!(pipeline.poll_duty(now), Some(Duty::Send(_))));
        }
    }

    #[test]
    fn a_connection_that_awaits_a_reply_or_is_muted_is_not_idle() {
        let (start, config) = (Instant::now(), ClientConfig::default());
        let (mut pipeline, idle) = (Pipeline::new(start, &config), config.connections_max_idle);
        send(&mut pipeline, start, 0);
        assert!(pipeline.poll_duty(start + idle).is_none());
        pipeline.handle_reply().unwrap();
        pipeline.handle_activity(start + idle, idle);
        assert!(pipeline.poll_duty(start + 2 * idle).is_none());
        assert_eq!(pipeline.wake_at(start + 2 * idle), Some(start + 3 * idle));
        assert!(matches!(pipeline.poll_duty(start + 3 * idle), Some(Duty::CloseIdle)));
    }
}
