//! The proxy that a lesson's clients talk through, and which of their exchanges are worth showing.

use std::collections::HashSet;

use klamm::ErrorCode;
use klamm::wire::Value;
use klamm_proxy::{Exchange, Message, Proxy, Rule};

use crate::failure::Result;
use crate::globals::Globals;
use crate::traffic::{TrafficEvent, names};
use crate::ui;
use crate::upstream::{passage, upstream};

/// What a new cluster or topic says until it is ready.
const NOT_READY: [ErrorCode; 6] = [
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
];

pub(super) struct Wiretap {
    pub(super) proxy: Proxy,
    watched: &'static [&'static str],
    /// How many of the proxy's exchanges have been looked at, and which of those had no answer yet.
    looked_at: usize,
    unanswered: Vec<Exchange>,
    named_topics: HashSet<String>,
    losses: Vec<Rule>,
    /// The connection that was last told to wait for a transaction's end.
    waiting: Option<u64>,
}

impl Wiretap {
    pub(super) async fn start(globals: &Globals) -> Result<Self> {
        let proxy = upstream(globals).await?.on_problem(|it| ui::warning(it)).start().await?;
        let (unanswered, named_topics, losses) = Default::default();
        Ok(Self {
            proxy,
            watched: &[],
            looked_at: 0,
            unanswered,
            named_topics,
            losses,
            waiting: None,
        })
    }

    /// Applies to the requests that are made from now on.
    pub(super) fn watch(&mut self, apis: &'static [&'static str]) {
        self.unanswered.retain(|exchange| exchange.request().api() == "Metadata");
        self.watched = apis;
    }

    /// The broker acts on the next such request, and the connection breaks in place of its reply.
    pub(super) fn lose_reply(&mut self, api: &str) -> Rule {
        let rule = self.proxy.on(api).cut_reply();
        self.losses.push(rule.clone());
        rule
    }

    /// Each request of this client that the broker has accepted, with its answer.
    pub(super) fn accepted(&self, client: &str, api: &str) -> Vec<(Message, Message)> {
        let all = self.proxy.exchanges_of(api);
        let own = all.iter().filter(|exchange| exchange.request().client_id() == Some(client));
        let answered = own.filter_map(|it| Some((it.request().clone(), it.answer()?.clone())));
        answered.filter(|(_, answer)| answer.errors().is_empty()).collect()
    }

    /// The frames of the exchanges worth showing that have ended since the last call, in order.
    pub(super) fn news(&mut self) -> Vec<TrafficEvent> {
        let all = self.proxy.exchanges();
        self.unanswered.extend_from_slice(&all[self.looked_at..]);
        self.looked_at = all.len();
        let mut frames = Vec::new();
        for exchange in std::mem::take(&mut self.unanswered) {
            let request = exchange.request();
            match exchange.answer() {
                None => self.unanswered.push(exchange),
                Some(answer) if self.is_worth_showing(answer) => {
                    frames.push((request.instant(), passage(request)));
                    frames.push((answer.instant(), passage(answer).lost(self.is_lost(request))));
                }
                Some(_) => {}
            }
        }
        frames.sort_by_key(|(instant, _)| *instant);
        frames.into_iter().map(|(_, passage)| TrafficEvent::Frame(passage)).collect()
    }

    fn is_worth_showing(&mut self, answer: &Message) -> bool {
        let has_bytes = |field: &&Value| field.as_bytes().is_some_and(|bytes| !bytes.is_empty());
        match answer.api() {
            _ if answer.errors().iter().any(|code| NOT_READY.contains(code)) => false,
            // Later frames know a topic only by its id.
            "Metadata" => {
                let (topics, known) =
                    (names::list(answer.body(), "Topics"), self.named_topics.len());
                let names = topics.iter().filter_map(|topic| names::text(topic, "Name"));
                self.named_topics.extend(names.map(str::to_owned));
                self.named_topics.len() > known
            }
            api if !self.watched.contains(&api) => false,
            "Fetch" | "ShareFetch" => answer.body().find_all("Records").iter().any(has_bytes),
            "Heartbeat" => !answer.errors().is_empty(),
            // A client asks again and again until the markers are written. Once makes the point.
            _ if answer.errors().contains(&ErrorCode::CONCURRENT_TRANSACTIONS) => {
                self.waiting.replace(answer.connection()) != Some(answer.connection())
            }
            _ => true,
        }
    }

    fn is_lost(&self, request: &Message) -> bool {
        let key = |it: &Message| (it.connection(), it.frame().correlation_id());
        self.losses.iter().flat_map(Rule::exchanges).any(|lost| key(lost.request()) == key(request))
    }
}
