//! What stands in for the facade without the feature `metrics`. All of it compiles to nothing.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::Error;

#[derive(Debug, Default)]
pub(crate) struct Series {}

impl Series {
    pub(crate) fn add(&self, _: usize) {}

    pub(super) fn record(&self, _: Duration) {}
}

#[derive(Debug)]
pub(crate) struct Facade;

macro_rules! no_series {
    ($($name:ident),+) => {$(
        pub(super) fn $name(&self, _: &str, _: &str) -> Series {
            Series {}
        }
    )+};
}

impl Facade {
    pub(super) fn new(_: &str) -> Self {
        Self
    }

    no_series!(counter, gauge, histogram, operation_time);

    pub(crate) fn consumed(&self, _: &str) -> Series {
        Series {}
    }

    pub(crate) fn delivered(&self, _: &str, _: usize, _: Instant, _: Option<&Error>) {}

    pub(crate) fn answered(&self, _: i16, _: Duration) {}
}
