//! The bounds that settings are kept within, and the setters that keep them there.

use std::time::Duration;

use crate::error::{Error, Result};

/// The longest time that the protocol can express, about 25 days. Longer ones are cut to it, which
/// also keeps deadlines from overflowing.
pub(crate) const FOREVER: Duration = Duration::from_millis(i32::MAX as u64);

pub(crate) fn millis(duration: Duration) -> i32 {
    duration.min(FOREVER).as_millis() as i32
}

pub(crate) fn require(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::config(problem)) }
}

/// Checks a name that goes on the wire as a string with a 16-bit length.
pub(crate) fn require_name(key: &str, name: &str) -> Result<()> {
    let fits = (1..=i16::MAX as usize).contains(&name.len());
    require(fits, &format!("{key} must have 1 to 32767 bytes, but has {}", name.len()))
}

/// Writes a builder's plain setters, each of which stores its argument under the same name.
macro_rules! setters {
    ($($config:ident).+: $(#[$doc:meta])+ $name:ident: $type:ident; $($rest:tt)*) => {
        $(#[$doc])+
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($config).+.$name = $crate::config::setters!(@store $type $name);
            self
        }
        $crate::config::setters! { $($config).+: $($rest)* }
    };
    ($($config:ident).+: $(#[$doc:meta])+ $name:ident: Option<$type:ident>; $($rest:tt)*) => {
        $(#[$doc])+
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($config).+.$name = Some($name);
            self
        }
        $crate::config::setters! { $($config).+: $($rest)* }
    };
    ($($config:ident).+:) => {};
    (@store Duration $value:ident) => { $value.min($crate::config::FOREVER) };
    (@store $type:ident $value:ident) => { $value };
}

pub(crate) use setters;
