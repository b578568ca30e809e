//! Checks a peer's bytes before `kafka-protocol` decodes them, as that crate allocates whatever an
//! array's count asks for.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use super::place::Place;
use super::walk::{Visitor, WalkEvent};
use super::{Api, Layout};
use crate::error::{Error, Result};
use crate::wire::Limits;

/// Checks the body of a response, and gives the time for which the broker throttles us. Null bytes
/// that the walk has read as empty become so, as the typed decoder would refuse them.
pub(crate) fn check_response(
    api_key: i16,
    version: i16,
    body: &mut Bytes,
    limits: &Limits,
) -> Result<Duration> {
    let api = Api::from_key(api_key)
        .ok_or_else(|| Error::protocol(format!("no API has the key {api_key}")))?;
    let mut guard = Guard::new(body);
    api.response().walk(body, version, limits, &mut guard)?;
    let Guard { throttle, mended, .. } = guard;
    if let Some(mended) = mended {
        *body = mended.into();
    }
    Ok(throttle)
}

/// Checks data such as a subscription, given without the version in front of it. A version newer
/// than the table is read as the newest known, since versions of these only add fields at the end.
pub(crate) fn check_data(name: &str, version: i16, body: &[u8], limits: &Limits) -> Result<()> {
    let layout = Layout::from_name(name)
        .ok_or_else(|| Error::protocol(format!("no layout has the name {name}")))?;
    layout.walk(body, version.min(*layout.versions().end()), limits, &mut Guard::new(body))
}

pub(crate) fn api_name(api_key: i16) -> &'static str {
    Api::from_key(api_key).map_or("Unknown", Api::name)
}

struct Guard<'a> {
    body: &'a [u8],
    throttle: Duration,
    mended: Option<Vec<u8>>,
}

impl<'a> Guard<'a> {
    fn new(body: &'a [u8]) -> Self {
        Self { body, throttle: Duration::ZERO, mended: None }
    }

    fn mended(&mut self) -> &mut [u8] {
        self.mended.get_or_insert_with(|| self.body.to_vec())
    }
}

impl Visitor for Guard<'_> {
    const SKIPS_NUMBERS: bool = true;

    #[inline]
    fn visit(&mut self, place: &Place, range: Range<usize>, event: WalkEvent) {
        match (event, place) {
            (WalkEvent::Int(millis), Place::Field(Place::Root, "ThrottleTimeMs")) => {
                self.throttle = Duration::from_millis(millis.try_into().unwrap_or(0));
            }
            // A compact length is 0 for null and 1 for empty, and any other is -1 and 0.
            (WalkEvent::Length { bytes: 0, compact: true }, _)
                if self.body[range.start] & 1 == 0 =>
            {
                self.mended()[range.start] |= 1;
            }
            (WalkEvent::Length { bytes: 0, compact: false }, _) if self.body[range.start] != 0 => {
                self.mended()[range].fill(0);
            }
            _ => {}
        }
    }
}
