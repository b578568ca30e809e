//! Pairs requests with their replies, and shows them.

use std::collections::{HashSet, VecDeque};

use console::Style;
use klamm::wire::{Frame, Value};
use klamm_proxy::json::to_json;
use serde_json::json;

use super::bytes::{self, Labels};
use super::diagram::Diagram;
use super::expand::{UNREADABLE, expand};
use super::names::Names;
use super::summary::{self, duration, words};
use super::{Detail, Passage, TrafficEvent, View, tree};
use crate::failure::Result;
use crate::limits;
use crate::ui::{self, Stdout, safe};

/// Past either bound the oldest request is given up, so that memory stays flat.
const MOST_AWAITED: usize = 4096;
const MOST_AWAITED_BYTES: usize = 64 << 20;

pub(crate) enum Sink {
    Stdout(Stdout),
    Stderr,
    /// Frames are kept, to be drawn later. It goes with [`Detail::Bytes`].
    Diagram(Box<Diagram>),
}

pub(crate) struct Printer {
    view: View,
    detail: Detail,
    sink: Sink,
    names: Names,
    awaited: VecDeque<Passage>,
    awaited_bytes: usize,
    /// The open connections that have had their opening line.
    introduced: HashSet<u64>,
    problem: Option<String>,
}

/// A body, or why it cannot be decoded.
type Body = Result<Value, String>;

impl Printer {
    pub(crate) fn new(view: View, detail: Detail, sink: Sink) -> Self {
        let (names, awaited, introduced) = Default::default();
        Self { view, detail, sink, names, awaited, awaited_bytes: 0, introduced, problem: None }
    }

    /// One that prints nothing, and keeps the frames for [`take_diagram`](Self::take_diagram).
    pub(crate) fn drawing(view: View) -> Self {
        Self::new(view, Detail::Bytes, Sink::Diagram(Box::default()))
    }

    /// What has been drawn since the last call.
    pub(crate) fn take_diagram(&mut self) -> Diagram {
        let Sink::Diagram(diagram) = &mut self.sink else { return Diagram::default() };
        std::mem::take(diagram)
    }

    pub(crate) fn see(&mut self, event: TrafficEvent) -> Result {
        match event {
            TrafficEvent::Frame(passage) if passage.frame.is_request() => self.request(passage),
            TrafficEvent::Frame(passage) => self.response(&passage),
            TrafficEvent::Closed { time_us, connection } => {
                while let Some(index) = self.find(|request| request.connection == connection) {
                    self.give_up(index, "no reply before the connection closed")?;
                }
                if self.introduced.remove(&connection) {
                    self.aside(format!("{} c{connection} closed", clock(time_us)))?;
                }
                Ok(())
            }
        }
    }

    /// The request with this correlation id that has had no reply yet.
    pub(crate) fn awaited(&self, correlation_id: i32) -> Option<&Frame> {
        let mut frames = self.awaited.iter().map(|request| &request.frame);
        frames.find(|frame| frame.correlation_id() == correlation_id)
    }

    /// Why a frame that was shown since the last call could not be decoded.
    pub(crate) fn take_problem(&mut self) -> Option<String> {
        self.problem.take()
    }

    pub(crate) fn flush(&mut self) -> Result {
        if let Sink::Stdout(out) = &mut self.sink { out.flush() } else { Ok(()) }
    }

    /// Shows the requests that still wait, and flushes.
    pub(crate) fn finish(&mut self) -> Result {
        while !self.awaited.is_empty() {
            self.give_up(0, "no reply seen")?;
        }
        self.flush()
    }

    fn request(&mut self, request: Passage) -> Result {
        if self.shows_at_once() && self.view.admits(&request.frame) {
            self.frame(&request, None)?;
        }
        if !expects_reply(&request.frame) {
            let is_due = self.detail == Detail::Line && !self.view.errors;
            if is_due && self.view.admits(&request.frame) {
                self.exchange(&request, None, "no reply wanted".to_owned())?;
            }
            return Ok(());
        }
        self.awaited_bytes += request.frame.body().len();
        self.awaited.push_back(request);
        while self.awaited.len() > MOST_AWAITED
            || self.awaited_bytes > MOST_AWAITED_BYTES && self.awaited.len() > 1
        {
            self.give_up(0, "no reply yet")?;
        }
        Ok(())
    }

    fn response(&mut self, reply: &Passage) -> Result {
        let api = reply.frame.api_name();
        if matches!(api, "Metadata" | "DescribeTopicPartitions" | "CreateTopics")
            && let Ok(body) = reply.frame.decode(&limits::get())
        {
            self.names.learn(&body);
        }
        let key = |passage: &Passage| (passage.connection, passage.frame.correlation_id());
        let request = self.find(|request| key(request) == key(reply)).and_then(|at| self.take(at));
        if !self.view.admits(&request.as_ref().unwrap_or(reply).frame) {
            return Ok(());
        }
        if self.shows_at_once() {
            return self.frame(reply, request.as_ref());
        }
        let (errors, rest) = match self.decode(reply) {
            Ok(body) => summary::outcome(api, &body, &self.names),
            Err(problem) => (problem, String::new()),
        };
        if self.view.errors && errors.is_empty() {
            return Ok(());
        }
        match &request {
            Some(request) if self.detail == Detail::Line => {
                let outcome = words([
                    self.paint(Style::new().red(), &errors),
                    safe(&rest).into(),
                    self.paint(Style::new().yellow(), if reply.is_lost { "(lost)" } else { "" }),
                ]);
                self.exchange(request, Some(reply), outcome)
            }
            Some(request) => self.frame(request, None).and(self.frame(reply, Some(request))),
            None => self.frame(reply, None),
        }
    }

    /// Otherwise a request waits to see what becomes of it.
    fn shows_at_once(&self) -> bool {
        self.detail != Detail::Line && !self.view.errors
    }

    fn find(&self, test: impl Fn(&Passage) -> bool) -> Option<usize> {
        self.awaited.iter().position(test)
    }

    fn take(&mut self, index: usize) -> Option<Passage> {
        self.awaited.remove(index).inspect(|taken| self.awaited_bytes -= taken.frame.body().len())
    }

    fn give_up(&mut self, index: usize, outcome: &str) -> Result {
        match self.take(index).filter(|request| self.view.admits(&request.frame)) {
            Some(request) if self.detail == Detail::Line => {
                self.exchange(&request, None, self.paint(Style::new().yellow(), outcome))
            }
            Some(request) if self.view.errors => self.frame(&request, None),
            _ => Ok(()),
        }
    }

    fn exchange(&mut self, request: &Passage, reply: Option<&Passage>, outcome: String) -> Result {
        self.introduce(request)?;
        let asked = match self.decode(request) {
            Ok(body) => {
                safe(&summary::request(request.frame.api_name(), &body, &self.names)).into()
            }
            Err(problem) => self.paint(Style::new().red(), &problem),
        };
        let latency = reply.and_then(|reply| reply.micros_since(request)).map(duration);
        let place = format!("{} {:>6}", self.place(request), latency.unwrap_or_default());
        let place = self.paint(Style::new().dim(), &place);
        self.line(words([place, self.title(request), asked, "→".to_owned(), outcome]))
    }

    fn frame(&mut self, passage: &Passage, request: Option<&Passage>) -> Result {
        if let Sink::Diagram(diagram) = &mut self.sink {
            self.problem = diagram.add(passage, request, &self.names).or(self.problem.take());
            return Ok(());
        }
        let frame = &passage.frame;
        let latency = request.and_then(|request| passage.micros_since(request));
        let client_id = request.unwrap_or(passage).frame.client_id();
        let mut body = self.decode(passage);
        if let (Ok(body), true) = (&mut body, self.detail != Detail::Bytes) {
            expand(frame.api_name(), body);
            let bad_batch = body.find_all(UNREADABLE).first().and_then(|why| why.as_str());
            self.problem = bad_batch.map(str::to_owned).or(self.problem.take());
        }
        if self.detail == Detail::Json {
            return self.json(passage, client_id, latency, &body);
        }
        self.introduce(request.unwrap_or(passage))?;
        let about = words([
            format!("{} #{}", passage.direction(), frame.correlation_id()),
            frame.client_id().map_or(String::new(), |id| format!("from {}", safe(id))),
            latency.map_or(String::new(), |us| format!("after {}", duration(us))),
        ]);
        let place = self.paint(Style::new().dim(), self.place(passage).trim_end());
        self.line(words([place, self.title(passage), about]))?;
        let mut lines = Vec::new();
        match &body {
            Ok(body) if self.detail != Detail::Bytes => tree::fields(body, 2, &mut lines),
            // Whatever is sound of a body that cannot be decoded shows in its labels.
            _ => {
                let Labels { runs, fault } = Labels::of_frame(frame);
                (lines, self.problem) = (bytes::rows(&runs), self.problem.take().or(fault));
            }
        }
        lines.extend(body.err().map(|why| self.paint(Style::new().red(), &format!("  {why}"))));
        lines.into_iter().try_for_each(|line| self.line(line))
    }

    fn json(&mut self, at: &Passage, client: Option<&str>, us: Option<i64>, body: &Body) -> Result {
        let frame = &at.frame;
        let mut object = json!({
            "direction": at.direction(),
            "api": frame.api_name(),
            "api_key": frame.api_key(),
            "version": frame.version(),
            "correlation_id": frame.correlation_id(),
            "client_id": client,
            "time_us": at.time_us,
            "latency_us": us,
            "connection": at.time_us.map(|_| at.connection),
            "broker": at.broker(&self.names),
            "size": frame.header().len() + frame.body().len(),
            "body": null,
        });
        match body {
            Ok(body) => object["body"] = to_json(body),
            Err(problem) => object["undecoded"] = problem.as_str().into(),
        }
        if self.view.bytes {
            object["labels"] = json!(Labels::of_frame(frame).runs);
        }
        if at.is_lost {
            object["lost"] = true.into();
        }
        match &mut self.sink {
            Sink::Stdout(out) => out.json(&object),
            _ => self.line(ui::safe_json(&object.to_string())),
        }
    }

    fn decode(&mut self, passage: &Passage) -> Body {
        passage.body().inspect_err(|problem| self.problem = Some(problem.clone()))
    }

    /// Says once whose connection this is, which keeps that off every other line.
    fn introduce(&mut self, first: &Passage) -> Result {
        let Some(time_us) = first.time_us else { return Ok(()) };
        if self.view.by_client || !self.introduced.insert(first.connection) {
            return Ok(());
        }
        let (number, client) = (first.connection, first.client());
        self.aside(format!("{} c{number} is {client} to {}", clock(time_us), first.address))
    }

    fn place(&self, passage: &Passage) -> String {
        if self.view.by_client {
            return format!("  {:<9}", passage.client());
        }
        let Some(time_us) = passage.time_us else { return String::new() };
        let broker = passage.broker(&self.names).map_or("?".to_owned(), |id| id.to_string());
        format!("{} {:<6}", clock(time_us), format!("c{} b{broker}", passage.connection))
    }

    fn title(&self, passage: &Passage) -> String {
        format!("{} v{}", self.paint(Style::new().bold(), &passage.api()), passage.frame.version())
    }

    /// Makes the text safe for a terminal too.
    fn paint(&self, style: Style, text: &str) -> String {
        let style = if matches!(self.sink, Sink::Stderr) { style.for_stderr() } else { style };
        if text.is_empty() { String::new() } else { style.apply_to(safe(text)).to_string() }
    }

    fn aside(&mut self, text: String) -> Result {
        self.line(self.paint(Style::new().dim(), &text))
    }

    fn line(&mut self, line: String) -> Result {
        match &mut self.sink {
            Sink::Stdout(out) => return out.line(line),
            Sink::Stderr => ui::styled_note(&line),
            Sink::Diagram(_) => {}
        }
        Ok(())
    }
}

fn expects_reply(request: &Frame) -> bool {
    let acks = || request.decode_field("Acks", &limits::get()).ok().flatten();
    request.api_name() != "Produce" || acks() != Some(Value::Int(0))
}

/// The time of day in UTC.
fn clock(time_us: i64) -> String {
    let time = jiff::Timestamp::from_microsecond(time_us).unwrap_or_default();
    time.strftime("%H:%M:%S%.3f").to_string()
}
