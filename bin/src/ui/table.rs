//! Aligned columns.

use std::fmt::Display;

use console::{Alignment, Style, measure_text_width, pad_str};

use super::{Stdout, safe};
use crate::failure::Result;

/// Rows under a header. Cells are made terminal-safe, and columns of numbers align to the right.
pub(crate) struct Table {
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    pub(crate) fn new(header: &[&str]) -> Self {
        let header = header.iter().map(ToString::to_string).collect();
        Self { rows: vec![(Style::new().bold(), header)] }
    }

    pub(crate) fn row(&mut self, cells: &[&dyn Display]) {
        self.styled_row(Style::new(), cells);
    }

    pub(crate) fn styled_row(&mut self, style: Style, cells: &[&dyn Display]) {
        let cells = cells.iter().map(|cell| safe(&cell.to_string()).into_owned());
        self.rows.push((style, cells.collect()));
    }

    /// Prints and flushes.
    pub(crate) fn print(&self, out: &mut Stdout) -> Result {
        self.lines().try_for_each(|line| out.line(line))?;
        out.flush()
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let columns: Vec<_> = (0..self.rows[0].1.len()).map(|index| self.column(index)).collect();
        self.rows.iter().map(move |(style, cells)| {
            let padded = cells.iter().zip(&columns);
            let padded = padded.map(|(cell, (width, side))| pad_str(cell, *width, *side, None));
            style.apply_to(padded.collect::<Vec<_>>().join("  ").trim_end()).to_string()
        })
    }

    fn column(&self, index: usize) -> (usize, Alignment) {
        let cells = || self.rows.iter().filter_map(|(_, cells)| cells.get(index));
        let numeric = |cell: &String| {
            cell.chars().all(|c| c.is_ascii_digit() || ",-".contains(c))
                || cell.parse::<f64>().is_ok_and(f64::is_finite)
        };
        let side = if cells().skip(1).all(numeric) { Alignment::Right } else { Alignment::Left };
        (cells().map(|cell| measure_text_width(cell)).max().unwrap_or(0), side)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_their_width_on_screen() {
        let mut table = Table::new(&["NAME", "COUNT", "NOTE"]);
        table.row(&[&"注文", &7, &"a\x1b[2J"]);
        table.row(&[&"invoices", &1200, &""]);
        let lines: Vec<_> = table.lines().skip(1).collect();
        assert_eq!(lines, ["注文          7  a\\x1b[2J", "invoices   1200"]);
    }
}
