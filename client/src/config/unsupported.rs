//! Settings that another client has and klamm lacks.
//!
//! One file often serves an application's producers, its consumers and its tools. So such a setting is
//! no error until something starts that would have to honour it.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

/// The error's text for each setting's name.
#[derive(Debug, Clone, Default)]
pub(crate) struct Unsupported(BTreeMap<String, String>);

impl Unsupported {
    pub(super) fn insert(&mut self, name: &str, error: &Error) {
        self.0.insert(name.to_owned(), error.to_string());
    }

    /// The setting has been given another value.
    pub(crate) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(crate) fn require_none(&self) -> Result<()> {
        self.0.values().next().map_or(Ok(()), |problem| Err(Error::config(problem)))
    }
}
