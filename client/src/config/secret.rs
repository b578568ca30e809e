//! A value that is never printed.

use std::fmt;

/// What stands in for a secret.
pub(crate) const HIDDEN: &str = "[hidden]";

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret<T = String>(pub(crate) T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}
