//! The main results as bar charts in SVG.

use crate::clients::headings;
use crate::figures::{Figure, Results};
use crate::report::number;

const PANELS: [(&str, Figure); 8] = [
    ("produce, 12 partitions", Figure::Cpu),
    ("consume, 12 partitions", Figure::Cpu),
    ("transactions of 10, protocol 2", Figure::Rate),
    ("pipeline, 12 partitions", Figure::Rate),
    ("TLS, keys and headers, produce", Figure::Cpu),
    ("70 ms, defaults, produce", Figure::Rate),
    ("zstd produce", Figure::Cpu),
    ("zstd consume", Figure::Cpu),
];
const PANEL_WIDTH: usize = 440;
const PANEL_HEIGHT: usize = 230;
const LONGEST_BAR: f64 = 240.0;

pub fn draw(all: &[Results]) -> String {
    let panels = PANELS.iter().filter_map(|(name, figure)| {
        Some(panel(all.iter().find(|results| results.row.name == *name)?, *figure))
    });
    let placed = panels.enumerate().map(|(index, panel)| {
        let (x, y) = (index % 2 * PANEL_WIDTH, index / 2 * PANEL_HEIGHT);
        format!("<g transform='translate({x} {y})'>\n{panel}</g>\n")
    });
    let placed: Vec<_> = placed.collect();
    let (width, height) = (2 * PANEL_WIDTH, placed.len().div_ceil(2) * PANEL_HEIGHT);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' \
         font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        placed.concat()
    )
}

fn panel(results: &Results, figure: Figure) -> String {
    let bar = |heading: String| Some((results.column(figure, &heading)?.median, heading));
    let bars: Vec<_> = headings().into_iter().filter_map(bar).collect();
    let highest = bars.iter().map(|(value, _)| *value).fold(0.0, f64::max);
    let better = if figure == Figure::Rate { "more" } else { "less" };
    let mut svg = format!(
        "<text x='12' y='22' font-size='14' font-weight='bold'>{}</text>\n\
         <text x='12' y='38' fill='#555'>{}; {better} is better</text>\n",
        results.row.name,
        figure.unit()
    );
    for ((value, heading), y) in bars.iter().zip((60..).step_by(19)) {
        let length = value / highest * LONGEST_BAR;
        let colour = if heading.starts_with("klamm") { "#0b6e6e" } else { "#b4bcc4" };
        svg += &format!(
            "<text x='124' y='{y}' text-anchor='end'>{heading}</text>\
             <rect x='130' y='{}' width='{length:.0}' height='14' fill='{colour}'/>\
             <text x='{:.0}' y='{y}'>{}</text>\n",
            y - 11,
            length + 135.0,
            number(*value)
        );
    }
    svg
}
