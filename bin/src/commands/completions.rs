//! `klamm completions`

use crate::failure::Result;
use crate::ui::Stdout;

const EXAMPLES: &str = "\
Examples:
  source <(klamm completions bash)
  klamm completions zsh > ~/.zfunc/_klamm
  klamm completions fish > ~/.config/fish/completions/klamm.fish";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::definition(), "klamm", &mut script);
        let mut out = Stdout::new();
        out.raw(&script)?;
        out.flush()
    }
}
