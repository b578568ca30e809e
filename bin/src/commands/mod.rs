//! The subcommands. Each module has a type for its arguments, with a method `run`.

mod acl;
mod bench;
mod cluster;
mod completions;
mod config;
mod consume;
mod context;
mod count;
mod decode;
#[cfg(unix)]
mod demo;
mod doctor;
mod elect;
mod explain;
mod group;
mod lag;
mod learn;
mod log;
mod pipe;
mod produce;
mod quota;
mod reassign;
mod request;
#[cfg(unix)]
mod sandbox;
mod schema;
mod tap;
mod topic;
mod txn;
mod user;
#[cfg(unix)]
mod verify;

use crate::failure::Result;
use crate::globals::{ContextUse, Globals};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[cfg(unix)]
    Demo(demo::DemoArgs),
    #[cfg(unix)]
    Sandbox(sandbox::SandboxArgs),
    Produce(produce::ProduceArgs),
    Consume(consume::ConsumeArgs),
    Pipe(pipe::PipeArgs),
    Redrive(pipe::RedriveArgs),
    Topic(topic::TopicArgs),
    Group(group::GroupArgs),
    Lag(lag::LagArgs),
    Txn(txn::TxnArgs),
    Schema(schema::SchemaArgs),
    Cluster(cluster::ClusterArgs),
    Acl(acl::AclArgs),
    User(user::UserArgs),
    Quota(quota::QuotaArgs),
    Reassign(reassign::ReassignArgs),
    Elect(elect::ElectArgs),
    Doctor(doctor::DoctorArgs),
    Log(log::LogArgs),
    Count(count::CountArgs),
    Bench(bench::BenchArgs),
    Config(config::ConfigArgs),
    Context(context::ContextArgs),
    #[cfg(unix)]
    Verify(verify::Args),
    Tap(tap::TapArgs),
    Request(request::RequestArgs),
    Decode(decode::DecodeArgs),
    Explain(explain::ExplainArgs),
    Learn(learn::LearnArgs),
    Completions(completions::CompletionsArgs),
}

impl Command {
    pub(crate) fn context_use(&self) -> ContextUse {
        match self {
            #[cfg(unix)]
            Self::Demo(_) | Self::Sandbox(_) => ContextUse::IgnoresCurrent,
            Self::Learn(_) => ContextUse::IgnoresCurrent,
            #[cfg(unix)]
            Self::Verify(_) => ContextUse::NamesIt,
            Self::Produce(_) | Self::Bench(_) => ContextUse::NamesIt,
            _ => ContextUse::Plain,
        }
    }

    /// `definition` gives the whole command line, for the completions.
    pub(crate) async fn run(self, globals: &Globals, definition: fn() -> clap::Command) -> Result {
        match self {
            #[cfg(unix)]
            Self::Demo(args) => args.run(globals).await,
            #[cfg(unix)]
            Self::Sandbox(args) => args.run(globals).await,
            Self::Produce(args) => args.run(globals).await,
            Self::Consume(args) => args.run(globals).await,
            Self::Pipe(args) => args.run(globals).await,
            Self::Redrive(args) => args.run(globals).await,
            Self::Topic(args) => args.run(globals).await,
            Self::Group(args) => args.run(globals).await,
            Self::Lag(args) => args.run(globals).await,
            Self::Txn(args) => args.run(globals).await,
            Self::Schema(args) => args.run(globals).await,
            Self::Cluster(args) => args.run(globals).await,
            Self::Acl(args) => args.run(globals).await,
            Self::User(args) => args.run(globals).await,
            Self::Quota(args) => args.run(globals).await,
            Self::Reassign(args) => args.run(globals).await,
            Self::Elect(args) => args.run(globals).await,
            Self::Doctor(args) => args.run(globals).await,
            Self::Log(args) => args.run(globals).await,
            Self::Count(args) => args.run(globals).await,
            Self::Bench(args) => args.run(globals).await,
            Self::Config(args) => args.run(globals),
            Self::Context(args) => args.run(globals),
            #[cfg(unix)]
            Self::Verify(args) => args.run(globals).await,
            Self::Tap(args) => args.run(globals).await,
            Self::Request(args) => args.run(globals).await,
            Self::Decode(args) => args.run(globals),
            Self::Explain(args) => args.run(globals),
            Self::Learn(args) => args.run(globals).await,
            Self::Completions(args) => args.run(definition()),
        }
    }
}
