mod frames;
mod messages;
mod random;

use super::{Api, Layout};
use crate::wire::Limits;

fn layout(name: &str) -> &'static Layout {
    Layout::from_name(name).unwrap()
}

fn api(name: &str) -> &'static Api {
    Api::from_name(name).unwrap()
}

fn limits() -> Limits {
    Limits::default()
}
