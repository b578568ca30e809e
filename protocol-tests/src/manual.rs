//! The pages whose Rust examples are compiled as doctests. The walkthrough's code is the program `bank`.

macro_rules! pages {
    ($($name:ident),+ $(,)?) => {$(
        #[doc = include_str!(concat!("../../docs/", stringify!($name), ".md"))]
        mod $name {}
    )+};
}

pages!(
    admin,
    consuming,
    features,
    groups,
    observability,
    processing,
    producing,
    proxy,
    schemas,
    security,
    services,
    settings,
    testing,
    transactions
);

#[doc = include_str!("../../docs/from-rdkafka.md")]
mod from_rdkafka {}

#[doc = include_str!("../../docs/from-spring.md")]
mod from_spring {}

#[doc = include_str!("../../docs/share-groups.md")]
mod share_groups {}

#[doc = include_str!("../../README.md")]
mod readme {}
