//! The error codes that brokers put in their replies.

use std::fmt;

/// An error code of the Kafka protocol. Codes newer than this library keep their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ErrorCode(i16);

macro_rules! error_codes {
    ($($name:ident = $number:literal, retriable: $retriable:literal;)*) => {
        impl ErrorCode {
            $(
                #[doc = concat!("Code ", stringify!($number), ".")]
                pub const $name: Self = Self($number);
            )*
        }

        const KNOWN: &[(ErrorCode, &str, bool)] =
            &[$((ErrorCode::$name, stringify!($name), $retriable)),*];
    };
}

include!("codes.rs");

impl ErrorCode {
    /// The code with this number.
    pub const fn new(number: i16) -> Self {
        Self(number)
    }

    /// The code with this name, such as `NOT_COORDINATOR`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        KNOWN.iter().find(|known| known.1.eq_ignore_ascii_case(name)).map(|known| known.0)
    }

    /// Every code that this library has a name for.
    pub fn all() -> impl Iterator<Item = Self> {
        KNOWN.iter().map(|known| known.0)
    }

    /// The number on the wire.
    pub const fn number(self) -> i16 {
        self.0
    }

    /// Apache's name for the code.
    pub fn name(self) -> Option<&'static str> {
        KNOWN.iter().find(|known| known.0 == self).map(|known| known.1)
    }

    /// Whether the same request may succeed later.
    pub fn is_retriable(self) -> bool {
        KNOWN.iter().any(|known| known.0 == self && known.2)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "error code {}", self.0),
        }
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
