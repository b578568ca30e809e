//! Frames as the arrows of a sequence diagram.

use klamm::wire::Value;

use super::Passage;
use super::bytes::{ByteRun, Labels};
use super::names::Names;
use super::sightings::Sightings;
use super::summary::{self, duration};

/// Past either bound, further frames are only counted.
const MOST_ARROWS: usize = 2000;
const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Diagram {
    pub(crate) arrows: Vec<Arrow>,
    pub(crate) sightings: Sightings,
    pub(crate) left_out: u64,
    bytes: usize,
}

pub(crate) struct Arrow {
    pub(crate) client: String,
    pub(crate) role: Party,
    pub(crate) address: String,
    pub(crate) broker: Option<i32>,
    pub(crate) is_request: bool,
    pub(crate) is_lost: bool,
    pub(crate) api: String,
    pub(crate) version: i16,
    /// A reply's error codes, or why the frame cannot be decoded.
    pub(crate) errors: String,
    pub(crate) summary: String,
    pub(crate) latency: Option<String>,
    pub(crate) runs: Vec<ByteRun>,
}

/// The capacity in which a broker is asked. One broker can have them all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Party {
    Leader,
    TransactionCoordinator,
    GroupCoordinator,
    Any,
}

impl Party {
    fn of(opening: &Passage) -> Self {
        let api = opening.frame.api_name();
        let is_anonymous = |body: Value| body.get("TransactionalId").is_some_and(Value::is_null);
        match api {
            // A producer that is merely idempotent gets its id from any broker.
            "InitProducerId" if opening.body().is_ok_and(is_anonymous) => Self::Any,
            "Produce"
            | "Fetch"
            | "ListOffsets"
            | "OffsetForLeaderEpoch"
            | "DeleteRecords"
            | "DescribeProducers"
            | "WriteTxnMarkers"
            | "ShareFetch"
            | "ShareAcknowledge" => Self::Leader,
            "InitProducerId"
            | "AddPartitionsToTxn"
            | "AddOffsetsToTxn"
            | "EndTxn"
            | "DescribeTransactions" => Self::TransactionCoordinator,
            "Heartbeat" | "OffsetCommit" | "OffsetFetch" | "OffsetDelete" | "TxnOffsetCommit" => {
                Self::GroupCoordinator
            }
            _ if api.contains("Group") && api != "ListGroups" => Self::GroupCoordinator,
            _ => Self::Any,
        }
    }
}

impl Diagram {
    /// Adds a request, or a reply with its request. Gives the frame's fault, if it has one.
    pub(super) fn add(
        &mut self,
        passage: &Passage,
        request: Option<&Passage>,
        names: &Names,
    ) -> Option<String> {
        if self.arrows.len() == MOST_ARROWS || self.bytes > MOST_BYTES {
            self.left_out += 1;
            return None;
        }
        let (frame, api) = (&passage.frame, passage.frame.api_name());
        let (errors, summary) = match passage.body() {
            Ok(body) if frame.is_request() => (String::new(), summary::request(api, &body, names)),
            Ok(body) => {
                let asked = request.and_then(|request| request.body().ok()).unwrap_or_default();
                self.sightings.learn(api, &asked, &body, names);
                summary::outcome(api, &body, names)
            }
            Err(problem) => (problem, String::new()),
        };
        let mut labels = Labels::of_frame(frame);
        // By its runs, as those hold compressed records unpacked.
        self.bytes += labels.runs.iter().map(|run| run.hex.len() / 2).sum::<usize>();
        let (opening, fault) = (request.unwrap_or(passage), labels.fault.take());
        self.arrows.push(Arrow {
            client: opening.client().to_owned(),
            role: Party::of(opening),
            address: passage.address.clone(),
            broker: passage.broker(names),
            is_request: frame.is_request(),
            is_lost: passage.is_lost,
            api: passage.api(),
            version: frame.version(),
            errors,
            summary,
            latency: request.and_then(|request| passage.micros_since(request)).map(duration),
            runs: labels.abridged(),
        });
        fault
    }
}
