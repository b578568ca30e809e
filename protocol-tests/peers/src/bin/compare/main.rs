//! Runs every client through the same work on real brokers with stock timings.
//!
//! ```sh
//! ./run [--rounds N] [--chart FILE] [--only CLIENT,...] [PART OF A ROW'S NAME]...
//! ```

mod chart;
mod clients;
mod figures;
mod payments;
mod report;
mod rows;
mod run;

use std::time::{Duration, Instant};

use klamm_fixtures::{Kafka, Sandbox};
use peers::Outcome;

use clients::{CLIENTS, Client};
use figures::Results;
use rows::{Cluster, ROWS, Row};
use run::{Bench, Sample};

const BROKER_WARM_UP: Duration = Duration::from_secs(5);
/// A run with a round trip that lasts longer has waited nearly all the time, and would do the same again.
const WAITING_RUN: f64 = 8.0;

struct Options {
    /// In place of each row's own number.
    rounds: Option<usize>,
    chart: Option<String>,
    clients: Vec<Client>,
    rows: Vec<Row>,
}

fn options() -> Outcome<Options> {
    let (mut arguments, mut wanted) = (std::env::args().skip(1), Vec::new());
    let mut options =
        Options { rounds: None, chart: None, clients: CLIENTS.to_vec(), rows: ROWS.to_vec() };
    while let Some(argument) = arguments.next() {
        match &*argument {
            "--rounds" => {
                options.rounds = Some(arguments.next().ok_or("--rounds needs a number")?.parse()?)
            }
            "--chart" => options.chart = Some(arguments.next().ok_or("--chart needs a file")?),
            "--only" => {
                let names = arguments.next().ok_or("--only needs names")?;
                options.clients.retain(|client| {
                    let family = client.name.split(',').next().unwrap_or_default();
                    names.split(',').any(|name| name.eq_ignore_ascii_case(family))
                });
            }
            _ => wanted.push(argument),
        }
    }
    options
        .rows
        .retain(|row| wanted.is_empty() || wanted.iter().any(|part| row.name.contains(part)));
    if options.rounds == Some(0) || options.clients.is_empty() || options.rows.is_empty() {
        return Err("that leaves nothing to run".into());
    }
    Ok(options)
}

#[tokio::main]
async fn main() -> Outcome {
    let (options, kafka) = (options()?, Kafka::locate()?);
    let mut needed = options
        .clients
        .iter()
        .filter(|client| options.rows.iter().any(|row| client.takes_part_in(row)));
    needed.try_for_each(|client| client.build(&kafka))?;
    let mut all = Vec::new();
    for rows in options.rows.chunk_by(|a, b| a.cluster == b.cluster) {
        let Cluster { protocol, brokers, is_secure } = rows[0].cluster;
        let sandbox = Sandbox::builder().stock_timings(true).transaction_version(protocol);
        let sandbox = sandbox.brokers(brokers).security(is_secure);
        // The clock starts after a warm-up, so this wait for more members would only make runs longer.
        let sandbox = sandbox.set("group.initial.rebalance.delay.ms", "0");
        // A deleted topic goes at once, or its writing to disk would slow the next client's run.
        let sandbox = sandbox.set("log.segment.delete.delay.ms", "50");
        let sandbox = sandbox.set("log.initial.task.delay.ms", "50").start()?;
        for row in rows {
            let results = compare(&sandbox, row, &options).await?;
            eprintln!("{}", report::by_client(&results));
            all.push(results);
        }
    }
    println!("{}", report::by_figure(&all));
    if let Some(file) = options.chart {
        std::fs::write(file, chart::draw(&all))?;
    }
    Ok(())
}

async fn compare(sandbox: &Sandbox, row: &Row, options: &Options) -> Outcome<Results> {
    let values = std::env::current_exe()?.with_file_name("values.bin");
    let bench = Bench::prepare(sandbox, row, &values).await?;
    let clients = options.clients.iter().filter(|client| client.takes_part_in(row));
    let mut runs: Vec<_> = clients.map(|client| (*client, Vec::new())).collect();

    // The broker gets time to compile this row's code. Each round then starts one client later.
    if row.work == "transactions" {
        let row =
            Row { records: row.records.max((1_500 * row.per_transaction).min(1_000_000)), ..*row };
        Bench::prepare(sandbox, &row, &values).await?.run(&CLIENTS[0]).await?;
    }
    let warm = Instant::now() + BROKER_WARM_UP;
    while Instant::now() < warm {
        bench.run(&CLIENTS[0]).await?;
    }
    for round in 0..options.rounds.unwrap_or(row.rounds) {
        for turn in 0..runs.len() {
            let index = (round + turn) % runs.len();
            let (client, samples) = &mut runs[index];
            let has_waited = |it: &Sample| row.records as f64 / it.records_per_second > WAITING_RUN;
            if row.round_trip_ms == 0 || !samples.iter().any(has_waited) {
                samples.push(bench.run(client).await?);
            }
        }
    }
    bench.finish().await?;
    Ok(Results { row: *row, runs })
}
