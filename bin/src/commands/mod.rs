//! The subcommands. Each module has its `Args`, and `Args::run`.

mod cluster;
mod completions;
mod count;
mod group;
mod log;
#[cfg(unix)]
mod sandbox;
mod topic;
mod txn;

use crate::failure::Result;
use crate::globals::Globals;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[cfg(unix)]
    Sandbox(sandbox::Args),
    Topic(topic::Args),
    Group(group::Args),
    Txn(txn::Args),
    Cluster(cluster::Args),
    Log(log::Args),
    Count(count::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        match self {
            #[cfg(unix)]
            Self::Sandbox(args) => args.run(globals).await,
            Self::Topic(args) => args.run(globals).await,
            Self::Group(args) => args.run(globals).await,
            Self::Txn(args) => args.run(globals).await,
            Self::Cluster(args) => args.run(globals).await,
            Self::Log(args) => args.run(globals).await,
            Self::Count(args) => args.run(globals).await,
            Self::Completions(args) => args.run(),
        }
    }
}
