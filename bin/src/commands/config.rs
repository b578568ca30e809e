//! `klamm config`

use console::Style;
use serde_json::json;

use crate::failure::Result;
use crate::globals::Globals;
use crate::ui::{self, Stdout, Table};

const EXAMPLES: &str = "\
From the strongest to the weakest, the sources are flags, -X, variables such as KLAMM_CLIENT_ID, and -F.

Examples:
  klamm config -F client.properties --given     What the file and the variables set
  klamm config timeout                          Every setting with this in its name";

/// Show the settings in effect, where each comes from, and which have no effect
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ConfigArgs {
    /// Only the settings whose name contains this
    part: Option<String>,
    /// Leave out the settings that have their default
    #[arg(long)]
    given: bool,
}

impl ConfigArgs {
    pub(crate) fn run(self, globals: &Globals) -> Result {
        let properties = globals.properties()?;
        let mut out = Stdout::new();
        let mut table = Table::new(&["SETTING", "VALUE", "FROM"]);
        for effective in properties.effective() {
            let (name, value) = (effective.setting().name(), effective.value());
            let origin = effective.origin().unwrap_or("default");
            let is_default = origin == "default";
            if self.given && is_default || !name.contains(self.part.as_deref().unwrap_or("")) {
                continue;
            }
            if globals.json {
                out.json(&json!({ "name": name, "value": value, "origin": origin }))?;
            }
            let style = if is_default { Style::new() } else { Style::new().cyan() };
            table.styled_row(style, &[&name, &value.unwrap_or("-"), &origin]);
        }
        if globals.json { out.flush() } else { table.print(&mut out) }?;
        // The one about security.protocol has been shown as a warning.
        let warnings = properties.warnings();
        let notes = properties.without_effect();
        notes.iter().filter(|note| !warnings.contains(note)).for_each(ui::warning);
        Ok(properties.check()?)
    }
}
