//! The flags that choose which exchanges are shown, and how much of each.

use klamm::wire::{Api, Frame};

use crate::lookup;

#[derive(clap::Args, Default)]
pub(crate) struct View {
    /// Show every field of every frame
    #[arg(long)]
    bodies: bool,
    /// Show every byte of every frame beside its meaning
    #[arg(long, conflicts_with = "bodies")]
    pub(crate) bytes: bool,
    /// Show only these APIs
    #[arg(long, value_name = "API,...", value_delimiter = ',', value_parser = lookup::api)]
    api: Vec<&'static Api>,
    /// Leave out these APIs
    #[arg(long, value_name = "API,...", value_delimiter = ',', value_parser = lookup::api)]
    skip: Vec<&'static Api>,
    /// Show only this client; repeatable
    #[arg(long, value_name = "ID")]
    client_id: Vec<String>,
    /// Show only exchanges with an error code or with no reply
    #[arg(long)]
    pub(super) errors: bool,
    /// A line starts with its client, in place of its time and connection.
    #[arg(skip)]
    pub(super) by_client: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// A line for each exchange. The others show each frame by itself.
    Line,
    Bodies,
    Bytes,
    Json,
}

impl View {
    /// A lesson picks its own exchanges, and has Metadata among them only for the topics' names.
    pub(crate) fn of_lesson() -> Self {
        Self {
            skip: Vec::from_iter(Api::from_name("Metadata")),
            by_client: true,
            ..Self::default()
        }
    }

    pub(crate) fn detail(&self, json: bool) -> Detail {
        match () {
            () if json => Detail::Json,
            () if self.bytes => Detail::Bytes,
            () if self.bodies => Detail::Bodies,
            () => Detail::Line,
        }
    }

    pub(crate) fn filters(&self) -> bool {
        self.errors || !(self.api.is_empty() && self.skip.is_empty() && self.client_id.is_empty())
    }

    /// Whether the exchange that this frame opens is shown.
    pub(super) fn admits(&self, frame: &Frame) -> bool {
        let is_it = |api: &&Api| api.key() == frame.api_key();
        let sent_it = |id: &String| frame.client_id() == Some(id);
        (self.api.is_empty() || self.api.iter().any(is_it))
            && !self.skip.iter().any(is_it)
            && (self.client_id.is_empty() || self.client_id.iter().any(sent_it))
    }
}
