//! The one error type of the library.

mod action;
mod code;
mod kind;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use action::Action;
pub use code::ErrorCode;
pub use kind::{ErrorKind, Recovery};

/// The result of everything in this library that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of the application, as its callbacks return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A failure, with what to do next and where it happened. Cloning is cheap.
///
/// Its message is complete by itself. Where another error caused it, such as one of a socket or of a
/// handler, [`source`](std::error::Error::source) gives that one too.
#[doc(alias("KafkaException", "KafkaError"))]
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    recovery: Recovery,
    /// Whoever set the recovery knew more than the table of actions does.
    recovery_is_final: bool,
    /// Retried whatever its kind and code.
    is_passing: bool,
    message: String,
    maybe_written: bool,
    code: Option<ErrorCode>,
    broker: Option<String>,
    api: Option<&'static str>,
    partition: Option<(String, i32)>,
    offset: Option<i64>,
    bytes: Option<Arc<[u8]>>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    cause_is_applications: bool,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What to do next.
    pub fn recovery(&self) -> Recovery {
        self.0.recovery
    }

    /// Whether the operation may have taken effect all the same: the record may be in the log, or
    /// the transaction may have committed. `false` means that it certainly did not.
    pub fn maybe_written(&self) -> bool {
        self.0.maybe_written
    }

    /// The code that the broker answered with.
    pub fn code(&self) -> Option<ErrorCode> {
        self.0.code
    }

    /// The address of the broker involved.
    pub fn broker(&self) -> Option<&str> {
        self.0.broker.as_deref()
    }

    /// The name of the request involved, such as `Produce`.
    pub fn api(&self) -> Option<&str> {
        self.0.api
    }

    /// The topic and partition involved.
    pub fn topic_partition(&self) -> Option<(&str, i32)> {
        self.0.partition.as_ref().map(|(topic, partition)| (topic.as_str(), *partition))
    }

    /// The offset involved.
    pub fn offset(&self) -> Option<i64> {
        self.0.offset
    }

    /// The key or the value that could not be [decoded](ErrorKind::Undecodable). The message leaves it
    /// out, as it may be private.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.0.bytes.as_deref()
    }

    /// The application's own error, where [`kind`](Self::kind) is [`ErrorKind::Application`].
    pub fn application_error(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.cause.as_deref().filter(|_| self.0.cause_is_applications)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            recovery: kind.usual_recovery(),
            recovery_is_final: false,
            is_passing: false,
            message: message.into(),
            maybe_written: false,
            code: None,
            broker: None,
            api: None,
            partition: None,
            offset: None,
            bytes: None,
            cause: None,
            cause_is_applications: false,
        }))
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Protocol, message)
    }

    pub(crate) fn timeout(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Timeout, message)
    }

    /// A deadline passed. The last failure before it, if any, is the best account of why.
    pub(crate) fn gave_up(limit: Duration, last: Option<Self>) -> Self {
        match last {
            Some(last) => last.context(format!("gave up after {limit:?}")).timed_out(),
            None => Self::timeout(format!("gave up after {limit:?} without an answer")),
        }
    }

    /// It has lasted too long. A failed login keeps its kind, which says more than the time does.
    pub(crate) fn timed_out(self) -> Self {
        let is_login = self.kind() == ErrorKind::Authentication;
        let kind = if is_login { ErrorKind::Authentication } else { ErrorKind::Timeout };
        self.with_kind(kind).with_recovery(Recovery::Retry)
    }

    /// Makes it as transient as a lost connection, such as a login that fails after others worked.
    pub(crate) fn passing(self) -> Self {
        self.with_recovery(Recovery::Retry).edit(|details| details.is_passing = true)
    }

    pub(crate) fn closed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Closed, message)
    }

    pub(crate) fn application(doing: impl fmt::Display, cause: BoxError) -> Self {
        Self::new(ErrorKind::Application, format!("{doing}: {cause}"))
            .with_source(cause)
            .edit(|details| details.cause_is_applications = true)
    }

    /// A broker's refusal, with the explanation that some replies carry.
    pub(crate) fn refused(code: ErrorCode, explanation: Option<&str>) -> Self {
        let message = match explanation {
            Some(text) if !text.is_empty() => format!("{code}: {text}"),
            _ => code.to_string(),
        };
        Self::new(ErrorKind::of(code), message)
            .edit(|details| details.code = Some(code))
            .follow_table()
    }

    /// Turns the error code of a reply into a result.
    pub(crate) fn check(code: i16) -> Result<()> {
        Self::check_explained(code, None)
    }

    pub(crate) fn check_explained(code: i16, explanation: Option<&str>) -> Result<()> {
        match ErrorCode::new(code) {
            ErrorCode::NONE => Ok(()),
            code => Err(Self::refused(code, explanation)),
        }
    }

    pub(crate) fn is(&self, code: ErrorCode) -> bool {
        self.0.code == Some(code)
    }

    /// What the client does about it.
    pub(crate) fn action(&self) -> Action {
        let is_lost = matches!(self.0.kind, ErrorKind::Connection | ErrorKind::Timeout);
        match self.0.code.map(|code| Action::of(self.0.api, code)) {
            _ if self.0.is_passing && self.0.recovery != Recovery::Fix => Action::FindBroker,
            Some(action) if action.is_retry() && self.0.recovery == Recovery::Fix => Action::Fail,
            Some(action) => action,
            None if is_lost => Action::FindBroker,
            None => Action::Fail,
        }
    }

    /// Whether sending the same request again can help.
    pub(crate) fn is_transient(&self) -> bool {
        self.action().is_retry()
    }

    /// Whether the partition's leader may be another broker by now.
    pub(crate) fn needs_metadata(&self) -> bool {
        matches!(self.action(), Action::RefreshMetadata | Action::FindBroker)
    }

    /// Whether the coordinator may be another broker by now.
    pub(crate) fn needs_coordinator(&self) -> bool {
        matches!(self.action(), Action::FindCoordinator | Action::FindBroker)
    }

    /// Whether the request may have acted, or may still be on its way to act later.
    pub(crate) fn went_unanswered(&self) -> bool {
        self.maybe_written() || self.is(ErrorCode::REQUEST_TIMED_OUT)
    }

    /// Puts what was being done in front of the message.
    pub(crate) fn context(self, doing: impl fmt::Display) -> Self {
        self.edit(|details| details.message = format!("{doing}: {}", details.message))
    }

    /// Puts a likely cause or a remedy after the message.
    pub(crate) fn hint(self, hint: impl fmt::Display) -> Self {
        self.edit(|details| details.message = format!("{}; {hint}", details.message))
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        self.edit(|details| details.kind = kind)
    }

    pub(crate) fn with_recovery(self, recovery: Recovery) -> Self {
        self.edit(|details| (details.recovery, details.recovery_is_final) = (recovery, true))
    }

    pub(crate) fn with_maybe_written(self, maybe_written: bool) -> Self {
        self.edit(|details| details.maybe_written = maybe_written)
    }

    pub(crate) fn with_broker(self, address: impl fmt::Display) -> Self {
        self.edit(|details| details.broker = Some(address.to_string()))
    }

    pub(crate) fn with_api(self, api: &'static str) -> Self {
        self.edit(|details| details.api = Some(api)).follow_table()
    }

    /// Keeps the cause for `source()`. The message stays as it is, and should tell the cause too.
    pub(crate) fn with_source(self, cause: impl Into<BoxError>) -> Self {
        let cause = Some(cause.into().into());
        self.edit(|details| (details.cause, details.cause_is_applications) = (cause, false))
    }

    pub(crate) fn with_partition(self, topic: &str, partition: i32) -> Self {
        self.edit(|details| details.partition = Some((topic.to_owned(), partition)))
    }

    pub(crate) fn with_offset(self, offset: i64) -> Self {
        self.edit(|details| details.offset = Some(offset))
    }

    pub(crate) fn with_bytes(self, bytes: &[u8]) -> Self {
        self.edit(|details| details.bytes = Some(bytes.into()))
    }

    /// The first error of this kind in a chain of causes.
    pub(crate) fn find<'a>(
        error: &'a (dyn std::error::Error + 'static),
        kind: ErrorKind,
    ) -> Option<&'a Self> {
        let chain = std::iter::successors(Some(error), |error| error.source());
        chain.filter_map(|error| error.downcast_ref::<Self>()).find(|error| error.kind() == kind)
    }

    fn follow_table(self) -> Self {
        let Some(code) = self.0.code.filter(|_| !self.0.recovery_is_final) else { return self };
        let recovery = match Action::of(self.0.api, code).is_retry() {
            true => Recovery::Retry,
            false => ErrorKind::of(code).usual_recovery(),
        };
        self.edit(|details| details.recovery = recovery)
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place: Vec<String> = [
            self.topic_partition()
                .map(|(topic, partition)| format!("partition {topic}-{partition}")),
            self.offset().map(|offset| format!("offset {offset}")),
            self.api().map(|api| format!("{api} request")),
            self.broker().map(|broker| format!("broker {broker}")),
        ]
        .into_iter()
        .flatten()
        .collect();
        f.write_str(&self.0.message)?;
        if !place.is_empty() {
            write!(f, " ({})", place.join(", "))?;
        }
        Ok(())
    }
}

// `main` and `unwrap` print this form, so it reads as a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} [{:?}, {:?}", self.kind(), self.recovery())?;
        f.write_str(if self.maybe_written() { ", maybe written]" } else { "]" })
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.cause.as_deref()?)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn the_source_is_the_cause_and_only_a_callbacks_is_the_applications() {
        let reset = || io::Error::from(io::ErrorKind::ConnectionReset);
        let of_socket = Error::new(ErrorKind::Connection, "lost").with_source(reset()).context("a");
        let of_handler = Error::application("handling", reset().into());
        for error in [&of_socket, &of_handler] {
            assert!(error.source().unwrap().is::<io::Error>());
        }
        assert!(
            of_socket.application_error().is_none() && of_handler.application_error().is_some()
        );
    }

    #[test]
    fn the_recovery_follows_the_api_unless_it_was_set() {
        let error = Error::refused(ErrorCode::UNKNOWN_SERVER_ERROR, None);
        assert_eq!(error.clone().with_api("Produce").recovery(), Recovery::Fix);
        assert_eq!(error.clone().with_api("Fetch").recovery(), Recovery::Retry);
        assert!(!error.with_recovery(Recovery::Fix).with_api("Fetch").is_transient());
    }
}
