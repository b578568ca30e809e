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
pub(crate) struct CompletionsArgs {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub(crate) fn run(self, mut klamm: clap::Command) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut klamm, "klamm", &mut script);
        let mut out = Stdout::new();
        out.raw(&script)?;
        out.flush()
    }
}
