//! The `-o` flag: where reading starts and stops.

use klamm::Offset;

use crate::failure::{Result, usage};

const FORMS: &str = "expected beginning, end, stored, N, -N, N:M, s@TIME, e@TIME or a TIME such as \
                     2026-01-31T09:00:00Z";

#[derive(clap::Args, Debug)]
pub(crate) struct Positions {
    /// Where to read: beginning, end, stored, N, -N (from the end), N:M (M excluded), s@TIME
    /// (start), e@TIME (stop). A TIME is RFC 3339, or Unix milliseconds after s@ and e@
    #[arg(short, long, value_name = "OFFSET", value_parser = Span::parse)]
    #[arg(allow_negative_numbers = true)]
    offset: Vec<Span>,
    /// The same as -o beginning
    #[arg(long)]
    from_beginning: bool,
}

impl Positions {
    /// All uses of the flag together, as in `-o s@TIME -o e@TIME`.
    pub(crate) fn span(&self) -> Result<Span> {
        let mut all = Span { start: self.from_beginning.then_some(Offset::Beginning), stop: None };
        for span in &self.offset {
            let differ = |a: Option<Offset>, b| a.zip(b).is_some_and(|(a, b)| a != b);
            if differ(all.start, span.start) || differ(all.stop, span.stop) {
                return Err(usage("-o can give one place to start and one to stop"));
            }
            all = Span { start: all.start.or(span.start), stop: all.stop.or(span.stop) };
        }
        match (all.start, all.stop) {
            (Some(Offset::At(start)), Some(Offset::At(stop)))
            | (Some(Offset::Time(start)), Some(Offset::Time(stop)))
                if stop < start =>
            {
                Err(usage(format!("-o stops at {stop}, before it starts at {start}")))
            }
            _ => Ok(all),
        }
    }
}

/// A part of a partition. `stop` is excluded.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Span {
    pub(crate) start: Option<Offset>,
    pub(crate) stop: Option<Offset>,
}

impl Span {
    fn parse(text: &str) -> Result<Self, String> {
        if let Some(time) = text.strip_prefix("e@") {
            return Ok(Self { start: None, stop: Some(any_time(time).ok_or(FORMS)?) });
        }
        let side = |text: &str| if text.is_empty() { Some(None) } else { exact(text).map(Some) };
        match text.split_once(':').map(|(start, stop)| (side(start), side(stop))) {
            Some((Some(start), Some(stop))) => Ok(Self { start, stop }),
            _ => Ok(Self { start: Some(place(text)?), stop: None }),
        }
    }
}

/// One place in a partition, in any of the forms that `-o` can start at.
pub(crate) fn place(text: &str) -> Result<Offset, String> {
    let place = match text {
        "beginning" | "earliest" => Some(Offset::Beginning),
        "end" | "latest" => Some(Offset::End),
        "stored" => Some(Offset::Committed),
        _ => match (text.strip_prefix("s@"), text.strip_prefix('-')) {
            (Some(time), _) => any_time(time),
            (_, Some(count)) => count.parse().ok().map(Offset::BeforeEnd),
            _ => exact(text).or_else(|| rfc_3339(text).map(Offset::Time)),
        },
    };
    place.ok_or_else(|| FORMS.to_owned())
}

/// Unix milliseconds, from themselves, from RFC 3339, or from an age such as `15m` or `2d`.
pub(crate) fn time_or_age(text: &str) -> Result<i64, String> {
    let age = || {
        let days = jiff::SpanRelativeTo::days_are_24_hours();
        let age = text.parse::<jiff::Span>().ok()?.to_duration(days).ok()?.abs();
        let millis = i64::try_from(age.as_millis()).ok()?;
        Some((jiff::Timestamp::now().as_millisecond() - millis).max(0))
    };
    time(text).or_else(age).ok_or_else(|| {
        "expected a time such as 2026-01-31T09:00:00Z, Unix milliseconds, or an age such as 15m"
            .into()
    })
}

fn exact(text: &str) -> Option<Offset> {
    text.parse().ok().filter(|offset| *offset >= 0).map(Offset::At)
}

fn any_time(text: &str) -> Option<Offset> {
    time(text).map(Offset::Time)
}

fn time(text: &str) -> Option<i64> {
    text.parse().ok().filter(|millis| *millis >= 0).or_else(|| rfc_3339(text))
}

// To a broker, negative times mean the end and the beginning.
fn rfc_3339(text: &str) -> Option<i64> {
    text.parse::<jiff::Timestamp>().ok().map(|time| time.as_millisecond().max(0))
}

#[cfg(test)]
mod tests {
    use super::Offset::*;
    use super::*;

    #[test]
    fn every_form_is_read() {
        for (text, start, stop) in [
            ("beginning", Some(Beginning), None),
            ("end", Some(End), None),
            ("stored", Some(Committed), None),
            ("7", Some(At(7)), None),
            ("-7", Some(BeforeEnd(7)), None),
            ("3:9", Some(At(3)), Some(At(9))),
            (":9", None, Some(At(9))),
            ("s@1500", Some(Time(1500)), None),
            ("e@1500", None, Some(Time(1500))),
            ("1970-01-01T01:00:01.5+01:00", Some(Time(1500)), None),
            ("e@1970-01-01T00:00:02Z", None, Some(Time(2000))),
            ("1969-12-31T23:59:59.999Z", Some(Time(0)), None),
        ] {
            assert_eq!(Span::parse(text), Ok(Span { start, stop }), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "start", "1.5", "--1", "3:x", "3:-1", "s@", "s@-1", "2026-01-31T09:00:00"]
        {
            assert!(Span::parse(text).is_err(), "{text}");
        }
    }
}
