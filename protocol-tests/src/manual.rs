//! The pages whose Rust examples are compiled as doctests.

macro_rules! pages {
    ($($name:ident),+ $(,)?) => {$(
        #[doc = include_str!(concat!("../../docs/", stringify!($name), ".md"))]
        mod $name {}
    )+};
}

pages!(
    admin,
    consuming,
    groups,
    observability,
    processing,
    producing,
    security,
    settings,
    transactions
);

#[doc = include_str!("../../README.md")]
mod readme {}
