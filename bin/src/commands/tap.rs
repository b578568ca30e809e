//! `klamm tap`

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Context;
use klamm_proxy::Proxy;
use tokio::sync::mpsc::{self, error::TrySendError};

use crate::failure::Result;
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::traffic::recording::RecordingWriter;
use crate::traffic::{Printer, Sink, TrafficEvent, View, now_us};
use crate::ui::{self, Stdout};
use crate::upstream::{passage, upstream};

const EXAMPLES: &str = "\
Examples:
  klamm tap -b kafka:9092 --listen 19092          Then point any client at 127.0.0.1:19092
  klamm tap --listen 19092 --skip Fetch,Heartbeat
  klamm tap --listen 19092 --api EndTxn --bodies
  klamm tap --listen 19092 --record bug.klamm     Read it later with klamm decode
  klamm tap -F client.properties --listen 19092   The tap does TLS and SASL for its clients

Credentials are masked, in recordings too. Records are not.";

/// How many frames may wait to be shown before the traffic waits for the output.
const QUEUE: usize = 32;

/// Show the traffic between any Kafka client and a cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct TapArgs {
    /// Where clients connect. A port alone is on loopback [default: a free port on loopback]
    #[arg(long, value_name = "HOST:PORT", value_parser = listen_address)]
    listen: Option<SocketAddr>,
    /// The host name that clients are told to use [default: the address listened on]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// Also write every frame to this file, whatever the filters show
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    view: View,
}

impl TapArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let interrupt = Interrupt::catch()?;
        let (sender, mut events) = mpsc::channel(QUEUE);
        let Some(proxy) = interrupt.unless(self.start(globals, sender)).await.transpose()? else {
            return Ok(());
        };
        let unwritable =
            || format!("cannot write {}", self.record.clone().unwrap_or_default().display());
        let mut recorder = self
            .record
            .as_deref()
            .map(RecordingWriter::create)
            .transpose()
            .with_context(unwritable)?;
        ui::note(format_args!("Listening. Give clients bootstrap.servers={}", proxy.bootstrap()));

        let detail = self.view.detail(globals.json);
        let mut printer = Printer::new(self.view, detail, Sink::Stdout(Stdout::new()));
        let mut proxy = Some(proxy);
        loop {
            if events.is_empty() {
                printer.flush()?;
            }
            let event = tokio::select! {
                biased;
                () = interrupt.wait(), if proxy.is_some() => {
                    // What has passed already is still shown and recorded.
                    proxy = None;
                    events.close();
                    continue;
                }
                event = events.recv() => event,
            };
            let Some(event) = event else { return printer.finish() };
            if let Some(recorder) = &mut recorder {
                recorder.write(&event).with_context(unwritable)?;
            }
            printer.see(event)?;
        }
    }

    async fn start(&self, globals: &Globals, events: mpsc::Sender<TrafficEvent>) -> Result<Proxy> {
        let listen = self.listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        let closes = events.clone();
        let mut builder = upstream(globals)
            .await?
            .listen(listen)
            .record(false)
            .on_message(move |_, message| hand_over(&events, TrafficEvent::Frame(passage(message))))
            .on_close(move |connection| {
                hand_over(&closes, TrafficEvent::Closed { time_us: now_us(), connection });
            })
            .on_problem(|problem| ui::warning(problem));
        if let Some(host) = &self.advertise {
            builder = builder.advertise(host);
        }
        let proxy = builder.start().await?;
        if !listen.ip().is_loopback() {
            ui::warning("whoever reaches this address reaches the cluster, with the tap's login");
        }
        Ok(proxy)
    }
}

/// Holds the connection up while the queue is full, and leaves the runtime free for signals.
fn hand_over(events: &mpsc::Sender<TrafficEvent>, event: TrafficEvent) {
    if let Err(TrySendError::Full(event)) = events.try_send(event) {
        tokio::task::block_in_place(|| drop(events.blocking_send(event)));
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found =
        text.to_socket_addrs().map_err(|error| format!("not PORT or HOST:PORT: {error}"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}
