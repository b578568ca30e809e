//! The results as Markdown tables.

use crate::clients::{CLIENTS, Client, headings};
use crate::figures::{Figure, Results, Summary};

/// Three digits say all that the rounds agree on.
pub fn number(value: f64) -> String {
    let (value, suffix) = match value {
        1e6.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let decimals = usize::from(value < 10.0) + usize::from(value < 100.0 && !suffix.is_empty());
    format!("{value:.decimals$}{suffix}")
}

fn cell(summary: Summary) -> String {
    match 100.0 * summary.spread {
        0.0 => number(summary.median),
        spread => format!("{} ±{spread:.0}%", number(summary.median)),
    }
}

fn table(headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rule = format!("|---|{}\n", "--:|".repeat(headings.len() - 1));
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    line(headings) + &rule + &rows.map(line).collect::<String>()
}

/// One row of work, with a line for each client.
pub fn by_client(results: &Results) -> String {
    let figures = || Figure::ALL.into_iter().filter(|figure| figure.applies_to(&results.row));
    let headings = [results.row.name].into_iter().chain(figures().map(Figure::unit));
    let lines = results.runs.iter().map(|(client, samples)| {
        [client.label()].into_iter().chain(figures().map(|it| cell(it.over(samples)))).collect()
    });
    table(headings.map(String::from).collect(), lines)
}

/// A table for each figure, with a line for each row of work.
pub fn by_figure(all: &[Results]) -> String {
    let tables = Figure::ALL.into_iter().filter_map(|figure| {
        let rows = || all.iter().filter(move |results| figure.applies_to(&results.row));
        let mut columns = headings();
        columns.retain(|heading| rows().any(|results| results.column(figure, heading).is_some()));
        let lines = rows().map(|results| {
            let cells = columns.iter().map(|it| results.column(figure, it).map(cell));
            let cells = cells.chain([ratio(results, figure)]).map(Option::unwrap_or_default);
            [results.row.name.into()].into_iter().chain(cells).collect()
        });
        let headings = [&[figure.unit().into()], &columns[..], &["klamm ÷ best rival".into()]];
        (!columns.is_empty()).then(|| table(headings.concat(), lines))
    });
    tables.collect::<Vec<_>>().join("\n")
}

fn ratio(results: &Results, figure: Figure) -> Option<String> {
    let rival = results.best(figure, Client::is_rival)?;
    let ours = CLIENTS.iter().filter(|client| client.name.starts_with("klamm"));
    let ours = ours.filter_map(|client| results.column(figure, &client.heading()));
    let ratios: Vec<_> = ours.map(|ours| format!("{:.2}", ours.median / rival.median)).collect();
    Some(ratios.join(", "))
}
