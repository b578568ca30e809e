//! Checks a peer's bytes before `kafka-protocol` decodes them, as that crate allocates whatever an
//! array's count asks for.

use std::ops::Range;
use std::time::Duration;

use super::place::Place;
use super::walk::{Visitor, WalkEvent};
use super::{Api, Layout};
use crate::error::{Error, Result};
use crate::wire::Limits;

/// Checks the body of a response, and gives the time for which the broker throttles us.
pub(crate) fn check_response(
    api_key: i16,
    version: i16,
    body: &[u8],
    limits: &Limits,
) -> Result<Duration> {
    let api = Api::from_key(api_key)
        .ok_or_else(|| Error::protocol(format!("no API has the key {api_key}")))?;
    let mut guard = Guard::default();
    api.response().walk(body, version, limits, &mut guard)?;
    Ok(guard.throttle)
}

/// Checks data such as a subscription, given without the version in front of it. A version newer
/// than the table is read as the newest known, since versions of these only add fields at the end.
pub(crate) fn check_data(name: &str, version: i16, body: &[u8], limits: &Limits) -> Result<()> {
    let layout = Layout::from_name(name)
        .ok_or_else(|| Error::protocol(format!("no layout has the name {name}")))?;
    layout.walk(body, version.min(*layout.versions().end()), limits, &mut Guard::default())
}

pub(crate) fn api_name(api_key: i16) -> &'static str {
    Api::from_key(api_key).map_or("Unknown", Api::name)
}

#[derive(Default)]
struct Guard {
    throttle: Duration,
}

impl Visitor for Guard {
    const SKIPS_NUMBERS: bool = true;

    #[inline]
    fn visit(&mut self, place: &Place, _: Range<usize>, event: WalkEvent) {
        if let (WalkEvent::Int(millis), Place::Field(Place::Root, "ThrottleTimeMs")) =
            (event, place)
        {
            self.throttle = Duration::from_millis(millis.try_into().unwrap_or(0));
        }
    }
}
