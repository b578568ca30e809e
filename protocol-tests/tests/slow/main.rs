//! What takes minutes, as it waits out a broker's own timers.

mod markers;
mod offset_expiry;
mod producing;
mod rolling_restart;
