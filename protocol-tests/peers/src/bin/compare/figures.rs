//! What is measured, and how the rounds are summed up.

use crate::clients::Client;
use crate::rows::Row;
use crate::run::Sample;

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Cpu,
    Rate,
    Memory,
    Latency,
    Stored,
}

impl Figure {
    pub const ALL: [Self; 5] = [Self::Cpu, Self::Rate, Self::Memory, Self::Latency, Self::Stored];

    pub fn unit(self) -> &'static str {
        match self {
            Self::Cpu => "CPU, ns per record",
            Self::Rate => "records/s",
            Self::Memory => "peak MiB",
            Self::Latency => "p99, µs",
            Self::Stored => "stored bytes per record",
        }
    }

    pub fn applies_to(self, row: &Row) -> bool {
        match self {
            Self::Cpu | Self::Memory => true,
            Self::Rate => row.work != "latency",
            Self::Latency => row.work == "latency",
            Self::Stored => row.work == "produce" && row.codec != "none",
        }
    }

    pub fn over(self, samples: &[Sample]) -> Summary {
        let read = |sample: &Sample| match self {
            Self::Cpu => sample.cpu_nanos,
            Self::Rate => sample.records_per_second,
            Self::Memory => sample.peak_mib,
            Self::Latency => sample.p99_micros,
            Self::Stored => sample.stored_bytes,
        };
        let mut values: Vec<_> = samples.iter().map(read).collect();
        values.sort_by(f64::total_cmp);
        let median = values[values.len() / 2];
        Summary { median, spread: (values[values.len() - 1] - values[0]) / 2.0 / median }
    }
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub median: f64,
    /// Half the range, as a share of the median.
    pub spread: f64,
}

/// Every round of every client in one row.
pub struct Results {
    pub row: Row,
    pub runs: Vec<(Client, Vec<Sample>)>,
}

impl Results {
    /// The best median among some of the clients.
    pub fn best(&self, figure: Figure, among: impl Fn(&Client) -> bool) -> Option<Summary> {
        let runs = self.runs.iter().filter(|(client, _)| among(client));
        let cost = |it: &Summary| if figure == Figure::Rate { -it.median } else { it.median };
        runs.map(|(_, samples)| figure.over(samples)).min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    /// A rival counts with whichever runtime suits it for this figure. klamm has a column for each.
    pub fn column(&self, figure: Figure, heading: &str) -> Option<Summary> {
        self.best(figure, |client| client.heading() == heading)
    }
}
