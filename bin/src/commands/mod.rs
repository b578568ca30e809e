//! The subcommands. Each module has its `Args`, and `Args::run`.

mod completions;
#[cfg(unix)]
mod sandbox;
mod topic;

use crate::failure::Result;
use crate::globals::Globals;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[cfg(unix)]
    Sandbox(sandbox::Args),
    Topic(topic::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        match self {
            #[cfg(unix)]
            Self::Sandbox(args) => args.run(globals).await,
            Self::Topic(args) => args.run(globals).await,
            Self::Completions(args) => args.run(),
        }
    }
}
