//! A partition as a strip of batches, coloured by their fates.

use klamm::wire::Batch;
use maud::{Markup, html};

use super::bytes;
use crate::limits;
use crate::stored::describe::{content, heading, span, state};
use crate::stored::{BatchFate, Pieced};
use crate::traffic::bytes::Labels;
use crate::ui::{counted, safe};

/// The records of one batch that get a cell.
const MOST_CELLS: usize = 12;

pub(super) fn draw(caption: &str, partition: &Pieced, flags: &[(&str, i64)]) -> Markup {
    let fates = partition.fates();
    let flags_at = |offset: i64| {
        html! { @for (name, _) in flags.iter().filter(|flag| flag.1 == offset) { div.flag { (name) b { (offset) } } } }
    };
    html! {
        figure {
            figcaption { (safe(caption)) }
            div.strip {
                @for (index, (batch, fate)) in fates.iter().enumerate() {
                    @let (first, before) = (batch.base_offset(), index.checked_sub(1));
                    @if let Some(end) = before.map(|at| fates[at].0.last_offset()) {
                        @if end < first - 1 { div.gap { b { (span(end + 1, first - 1)) } "not seen" } }
                    }
                    (flags_at(first))
                    (draw_batch(batch, *fate))
                }
                (flags_at(fates.last().map_or(0, |(batch, _)| batch.last_offset().saturating_add(1))))
            }
        }
    }
}

fn draw_batch(batch: &Batch, fate: BatchFate) -> Markup {
    let limits = limits::get();
    let (state, _) = state(batch, batch.marker(&limits).ok().flatten(), fate);
    html! {
        details class={ "batch " (state) } {
            summary {
                span.state { (state.replace('_', " ")) }
                span.cells {
                    @match batch.records(&limits) {
                        Ok(records) => {
                            @for record in records.iter().take(MOST_CELLS) {
                                span { b { (record.offset()) } @if !batch.is_control() { (content(batch, &record, None)) } }
                            }
                            @if records.len() > MOST_CELLS {
                                span { b { "…" } (counted((records.len() - MOST_CELLS) as u64, "more record")) }
                            }
                        }
                        Err(error) => span { b { (batch.base_offset()) } (safe(&error.to_string())) },
                    }
                }
                small {
                    @if batch.producer_id() < 0 { "no pid" }
                    @else { "pid " (batch.producer_id()) " · epoch " (batch.producer_epoch()) }
                }
            }
            div { p.more { (heading(batch, fate)) } (bytes::table(&Labels::of_batch(batch, 0).abridged())) }
        }
    }
}
