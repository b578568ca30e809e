//! Where in a message a walk stands.

use std::fmt;

/// A path such as `Topics[2].Name`. Its links lie on the call stack, so it costs nothing until it
/// is printed.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Root,
    Field(&'a Place<'a>, &'static str),
    Element(&'a Place<'a>, usize),
}

impl Place<'_> {
    /// A problem found here, as a sentence.
    #[cold]
    pub(super) fn describe(&self, problem: impl fmt::Display) -> String {
        match self {
            Self::Root => format!("the message {problem}"),
            place => format!("{place} {problem}"),
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Element(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
