//! Fields beside their bytes.

use maud::{Markup, html};

use crate::traffic::bytes::ByteRun;
use crate::ui::safe;

/// Of one field.
const MOST_HEX_ROWS: usize = 16;
const MOST_CHARS: usize = 400;

pub(super) fn table(runs: &[ByteRun]) -> Markup {
    html! {
        table.bytes {
            @for (index, run) in runs.iter().enumerate() {
                @let (parent, name) = run.parent_and_name();
                @let enters = index == 0 || runs[index - 1].parent_and_name().0 != parent;
                @if enters && !parent.is_empty() {
                    tr { td colspan="2" {} th colspan="2" { (parent) } }
                }
                tr {
                    td { (run.place()) }
                    td { (shortened(run.hex_rows().map(|row| row + "\n"), MOST_HEX_ROWS)) }
                    td.nested[!parent.is_empty()] { (name) }
                    td { (shortened(safe(&run.meaning).chars(), MOST_CHARS)) }
                }
            }
        }
    }
}

fn shortened<T>(mut parts: impl Iterator<Item = T>, most: usize) -> String
where
    String: FromIterator<T>,
{
    let text: String = parts.by_ref().take(most).collect();
    if parts.next().is_some() { text + "…" } else { text }
}
