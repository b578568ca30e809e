//! Values as either client spells them. An error says what would have been right.

use std::time::Duration;

use regex_lite::Regex;

use crate::config::{AckMode, Acks, Assignor, FOREVER, GroupProtocol, OffsetReset, Partitioner};
use crate::record::{Compression, Isolation, Offset};

pub(super) type Parsed<T> = Result<T, String>;

pub(super) trait FromText: Sized {
    fn read(text: &str) -> Parsed<Self>;
}

/// Each choice has its usual name first, then its other spellings.
pub(super) fn choose<T: Clone>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let is_named = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(text));
    let chosen = choices.iter().find(|(names, _)| is_named(names));
    chosen.map(|(_, choice)| choice.clone()).ok_or_else(|| {
        let names: Vec<_> = choices.iter().flat_map(|(names, _)| names.split(' ').next()).collect();
        format!("use one of {}", names.join(", "))
    })
}

pub(super) fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// One of Apache's classes without its package. Another's may have the same name and another meaning.
pub(super) fn class_name(text: &str) -> &str {
    text.strip_prefix("org.apache.kafka.").and_then(|rest| rest.rsplit('.').next()).unwrap_or(text)
}

/// Any class without its package. Those for logins come from Java, from AWS, and from shaded jars too.
pub(super) fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

macro_rules! choices {
    ($($type:ty: $name:path { $($names:literal => $choice:expr),+ $(,)? })+) => {$(
        impl FromText for $type {
            fn read(text: &str) -> Parsed<Self> {
                choose($name(text), &[$(($names, $choice)),+])
            }
        }
    )+};
}

choices! {
    bool: str::trim { "true t 1" => true, "false f 0" => false }
    Acks: str::trim { "all -1" => Self::All, "1" => Self::Leader, "0" => Self::None }
    Compression: str::trim {
        "none" => Self::None,
        "gzip" => Self::Gzip,
        "snappy" => Self::Snappy,
        "lz4" => Self::Lz4,
        "zstd" => Self::Zstd,
    }
    Partitioner: class_name {
        "murmur2_random DefaultPartitioner" => Self::Murmur2,
        "murmur2" => Self::of_librdkafka("murmur2"),
        "consistent_random crc32" => Self::Crc32,
        "consistent" => Self::of_librdkafka("consistent"),
        "fnv1a_random" => Self::of_librdkafka("fnv1a_random"),
        "fnv1a" => Self::of_librdkafka("fnv1a"),
        "random UniformStickyPartitioner" => Self::of_librdkafka("random"),
        "RoundRobinPartitioner" => Self::RoundRobin,
    }
    Isolation: str::trim {
        "read_committed" => Self::ReadCommitted,
        "read_uncommitted" => Self::ReadUncommitted,
    }
    OffsetReset: str::trim {
        "earliest smallest beginning" => Self::Earliest,
        "latest largest end" => Self::Latest,
        "none error" => Self::Fail,
    }
    GroupProtocol: str::trim { "classic" => Self::Classic, "consumer" => Self::Consumer }
    Assignor: class_name {
        "range RangeAssignor" => Self::Range,
        "roundrobin RoundRobinAssignor" => Self::RoundRobin,
        "cooperative-sticky CooperativeStickyAssignor" => Self::CooperativeSticky,
        "sticky StickyAssignor" => Self::Sticky,
    }
    AckMode: str::trim {
        "on_next" => Self::OnNext,
        "in_order" => Self::InOrder,
        "out_of_order" => Self::OutOfOrder,
    }
}

impl FromText for String {
    fn read(text: &str) -> Parsed<Self> {
        Ok(text.to_owned())
    }
}

impl FromText for usize {
    fn read(text: &str) -> Parsed<Self> {
        text.parse().map_err(|_| "use a whole number, 0 or more, with no unit".into())
    }
}

impl FromText for u32 {
    fn read(text: &str) -> Parsed<Self> {
        usize::read(text).map(|number| number.try_into().unwrap_or(Self::MAX))
    }
}

impl FromText for Duration {
    fn read(text: &str) -> Parsed<Self> {
        // librdkafka takes fractions, as in `linger.ms=0.5`. But `30.000` is likelier thirty thousand.
        let is_grouped = text.split_once('.').is_some_and(|(whole, fraction)| {
            fraction.len() == 3 && !whole.is_empty() && !whole.starts_with('0')
        });
        match text.parse::<f64>() {
            Ok(millis @ 0.0..=f64::MAX) if !is_grouped => {
                Ok(Self::from_micros((millis * 1e3).round() as u64).min(FOREVER))
            }
            _ => Err("use a number of milliseconds, 0 or more, with no unit or grouping".into()),
        }
    }
}

impl FromText for Offset {
    fn read(text: &str) -> Parsed<Self> {
        let named =
            [("stored", Self::Committed), ("beginning", Self::Beginning), ("end", Self::End)];
        match (text.parse::<i64>(), text.strip_prefix("s@").map(str::parse)) {
            (Ok(offset @ 0..), _) => Ok(Self::At(offset)),
            (Ok(back), _) => Ok(Self::BeforeEnd(back.unsigned_abs())),
            (_, Some(Ok(time))) => Ok(Self::Time(time)),
            _ => choose(text, &named).map_err(|named| named + ", N, -N, s@MILLISECONDS"),
        }
    }
}

impl<T: FromText> FromText for Option<T> {
    fn read(text: &str) -> Parsed<Self> {
        T::read(text).map(Some)
    }
}

impl<T: FromText> FromText for Vec<T> {
    fn read(text: &str) -> Parsed<Self> {
        list(text).map(T::read).collect()
    }
}

/// For the times where librdkafka takes 0 or -1 as no limit.
pub(super) fn or_forever(text: &str) -> Parsed<Duration> {
    if matches!(text, "0" | "-1") { Ok(FOREVER) } else { Duration::read(text) }
}

/// For the sizes that Java leaves to the system with -1, and librdkafka with 0.
pub(super) fn or_system(text: &str) -> Parsed<usize> {
    if text == "-1" { Ok(0) } else { usize::read(text) }
}

/// Without librdkafka's automatic store, the application says which records are done.
pub(super) fn offset_store(text: &str) -> Parsed<AckMode> {
    Ok(if bool::read(text)? { AckMode::OnNext } else { AckMode::InOrder })
}

/// `auto.offset.reset`, with the duration if it is `by_duration:PT1H`.
pub(super) fn offset_reset(text: &str) -> Parsed<(OffsetReset, Option<Duration>)> {
    match text.split_once(':') {
        Some((name, duration)) if name.eq_ignore_ascii_case("by_duration") => {
            let advice = "use days, hours, minutes and seconds, as in by_duration:P1DT2H30M5.5S";
            Ok((OffsetReset::Latest, Some(iso_duration(duration).ok_or(advice)?)))
        }
        _ => Ok((OffsetReset::read(text).map_err(|names| names + ", by_duration:PT1H")?, None)),
    }
}

/// What Java's `Duration.parse` takes of ISO 8601, where the whole and each part may have a sign.
fn iso_duration(text: &str) -> Option<Duration> {
    let grammar = r"(?i)^([-+]?)P(?:#D)?(?:T(?:#H)?(?:#M)?(?:([-+]?\d+(?:\.\d{0,9})?)S)?)?$";
    let (grammar, text) = (grammar.replace('#', r"([-+]?\d+)"), text.replace(',', "."));
    let found = Regex::new(&grammar).ok()?.captures(&text)?;
    let parts = found.iter().skip(2).zip([86_400.0, 3_600.0, 60.0, 1.0]);
    let parts = parts.filter_map(|(part, unit)| Some(part?.as_str().parse::<f64>().ok()? * unit));
    let seconds = parts.reduce(|sum, part| sum + part).filter(|_| !text.ends_with(['T', 't']))?;
    Duration::try_from_secs_f64(if &found[1] == "-" { 0.0 - seconds } else { seconds }).ok()
}
