//! The sequence diagram: a lane for each client, and one for each role of each broker.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};

use super::bytes;
use crate::traffic::diagram::{Arrow, Party};
use crate::ui::safe;

#[derive(Default)]
pub(super) struct Lanes<'a> {
    /// In the order of their first frames.
    clients: Vec<&'a str>,
    servers: BTreeSet<(Party, &'a str)>,
    /// By address, as the first frames come before any reply has told a broker's id.
    ids: HashMap<&'a str, i32>,
}

impl<'a> Lanes<'a> {
    pub(super) fn of(arrows: impl Iterator<Item = &'a Arrow>) -> Self {
        let mut lanes = Self::default();
        for arrow in arrows {
            if !lanes.clients.contains(&arrow.client.as_str()) {
                lanes.clients.push(&arrow.client);
            }
            lanes.servers.insert((arrow.role, &arrow.address));
            lanes.ids.extend(arrow.broker.map(|id| (arrow.address.as_str(), id)));
        }
        lanes
    }

    pub(super) fn count(&self) -> usize {
        self.clients.len() + self.servers.len()
    }

    pub(super) fn heads(&self) -> Markup {
        html! {
            div.lanes {
                @for client in &self.clients {
                    div.client { b { (safe(client)) } small { "client" } }
                }
                @for (role, address) in &self.servers {
                    div.server {
                        b { (name(*role)) }
                        small { @if let Some(id) = self.ids.get(address) { "broker " (id) } @else { (safe(address)) } }
                    }
                }
            }
        }
    }

    pub(super) fn draw(&self, arrow: &Arrow) -> Markup {
        let client = self.clients.iter().take_while(|client| **client != arrow.client).count();
        let server = self.servers.range(..(arrow.role, arrow.address.as_str())).count();
        let span = self.clients.len() + server - client;
        html! {
            details.arrow.reply[!arrow.is_request].failed[!arrow.errors.is_empty()].lost[arrow.is_lost] {
                summary style={ "--from:" (client) ";--span:" (span) } {
                    span.label {
                        b { (arrow.api) } " "
                        @if arrow.is_request { small { "v" (arrow.version) } " " }
                        @if !arrow.errors.is_empty() { strong { (safe(&arrow.errors)) } " " }
                        (safe(&arrow.summary))
                        @if arrow.is_lost { " " strong { "lost" } }
                        @if let Some(latency) = &arrow.latency { " " small { (latency) } }
                    }
                    span.line {}
                }
                figure { (bytes::table(&arrow.runs)) }
            }
        }
    }
}

fn name(role: Party) -> &'static str {
    match role {
        Party::Leader => "partition leader",
        Party::TransactionCoordinator => "transaction coordinator",
        Party::GroupCoordinator => "group coordinator",
        Party::Any => "any broker",
    }
}
