//! Services: a function of one record, with state, retries, dead letters and concurrency around it.
//!
//! ```no_run
//! use klamm::service::{Context, Failure, Input, Store, Worker};
//!
//! struct Counter;
//!
//! impl Worker for Counter {
//!     async fn handle(&self, click: &Input, context: &mut Context) -> Result<(), Failure> {
//!         let page = click.key().ok_or_else(|| Failure::permanent("a click needs a page"))?;
//!         let before = context.state().get(page)?.unwrap_or("0".into());
//!         let count = (str::from_utf8(&before)?.parse::<u64>()? + 1).to_string();
//!         context.state().put(page, &count);
//!         context.send(klamm::Record::to("counts").key(page).value(count));
//!         Ok(())
//!     }
//! }
//!
//! # async fn example(client: klamm::Client) -> klamm::Result<()> {
//! let service = client.service("counter", "counter-1").state(Store::in_memory("counts"));
//! service.dead_letter_topic("clicks-failed").subscribe(["clicks"]).await?.run(Counter).await
//! # }
//! ```

mod builder;
mod commit;
mod handle;
mod health;
mod input;
mod job;
mod letters;
mod runner;
mod scheduler;
#[cfg(test)]
mod scheduler_tests;
mod settings;
mod share_runner;
#[cfg(feature = "signal")]
mod signal;
mod state;
mod tasks;
mod test_driver;
mod topics;
mod worker;
mod workers;

pub use builder::ServiceBuilder;
pub use handle::Service;
pub use health::{Health, HealthReport};
pub use input::Input;
pub use letters::resend;
#[cfg(feature = "signal")]
pub use signal::shutdown_signal;
pub use state::{State, Store};
pub use test_driver::TestDriver;
pub use worker::{Context, Failure, Worker};
