//! The isolation level of a read.

/// Which records of transactions a consumer sees.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Isolation {
    /// Only those of committed transactions. Reading stops at the first open one until it ends.
    #[default]
    ReadCommitted,
    /// All, also those of open and aborted transactions.
    ReadUncommitted,
}

impl Isolation {
    pub(crate) fn number(self) -> i8 {
        i8::from(self == Self::ReadCommitted)
    }
}
