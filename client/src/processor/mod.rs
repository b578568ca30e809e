//! Consume, transform, produce: each input's output exactly once.
//!
//! A step is one transaction that holds both the output and the offsets of its input. So either the
//! output is visible and the input is done, or neither, and then the input is rewound.

mod builder;
mod dead_letters;
mod handler;
mod machine;
mod settings;
mod sizing;
mod step;

pub use builder::ProcessorBuilder;
pub use handler::{Handler, Output, handler_fn};
pub use machine::StepOutcome;
pub use step::{Processor, Step, Stopper};

pub(crate) use builder::{TRANSACTION_TIMEOUT, make_static, make_transactional};
pub(crate) use dead_letters::{
    ERROR_HEADER, PartitionDoubt, SOURCE_HEADER, dead_letter, is_refusal,
};
pub(crate) use sizing::StepSizer;
