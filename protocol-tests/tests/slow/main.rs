//! What takes minutes, as it waits out a broker's own timers.

mod producing;
mod rolling_restart;
