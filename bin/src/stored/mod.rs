//! Batches as a broker stores them: fetching them, finding their fates, and showing them.

mod coordinator;
pub(crate) mod describe;
mod fates;
mod pieced;
mod print;
mod scan;
mod selection;

pub(crate) use coordinator::{TRANSACTION_STATES, rebalance_of, versioned};
pub(crate) use fates::{BatchFate, Fates};
pub(crate) use pieced::Pieced;
pub(crate) use print::BatchPrinter;
pub(crate) use scan::{Scan, fetch_ahead, scan_all};
pub(crate) use selection::Selection;
