//! `klamm context`

use std::path::absolute;

use klamm::{Properties, Setting};
use serde_json::json;

use crate::contexts::{Context, Contexts};
use crate::failure::{Result, usage};
use crate::globals::{Globals, names_brokers};
use crate::ui::{self, Rows};

const EXAMPLES: &str = "\
Examples:
  klamm context add prod -F prod.properties     Saves the file's path, and not its contents
  klamm context add local -b localhost:9092
  klamm context use prod                        For every command that names no brokers
  klamm lag --context local                     For this command only";

/// Save a cluster's connection settings under a name
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ContextArgs {
    #[command(subcommand)]
    action: ContextAction,
}

#[derive(clap::Subcommand)]
enum ContextAction {
    /// Save the -b, -F and -X that are given with it
    Add {
        /// The context's name
        name: String,
        /// Replace a context that has this name
        #[arg(long)]
        replace: bool,
    },
    /// Make a context the current one
    Use {
        /// The context's name
        #[arg(required_unless_present = "none")]
        name: Option<String>,
        /// Have no current context
        #[arg(long, conflicts_with = "name")]
        none: bool,
    },
    /// Forget a context
    Remove {
        /// The context's name
        name: String,
    },
    /// List the contexts
    List,
}

impl ContextArgs {
    pub(crate) fn run(self, globals: &Globals) -> Result {
        let (name, result, words) = match self.action {
            ContextAction::List => return list(globals.json),
            ContextAction::Add { name, replace } => {
                add(&name, replace, globals)?;
                let words =
                    format!("context {name} added; `klamm context use` makes it the current one");
                (Some(name), "added", words)
            }
            ContextAction::Use { name, .. } => {
                Contexts::edit(|all| {
                    name.as_deref().map(|name| all.get(name)).transpose()?;
                    all.current = name.clone();
                    Ok(())
                })?;
                let words = name.as_ref().map_or("no context".into(), |it| format!("context {it}"));
                (name, "current", words + " is current")
            }
            ContextAction::Remove { name } => {
                Contexts::edit(|all| {
                    all.get(&name)?;
                    all.contexts.remove(&name);
                    all.current.take_if(|current| *current == name);
                    Ok(())
                })?;
                let words = format!("context {name} removed");
                (Some(name), "removed", words)
            }
        };
        ui::report(globals.json, json!({ "context": name, "result": result }), &words)
    }
}

/// Variables are not saved, as nobody asked for that.
fn add(name: &str, replace: bool, globals: &Globals) -> Result {
    if name.trim().is_empty() {
        return Err(usage("a context needs a name"));
    }
    let mut context = Context {
        bootstrap: globals.bootstrap.clone(),
        file: globals.settings_file.as_ref().map(absolute).transpose()?,
        settings: globals.settings.clone(),
    };
    // The context will be used from other folders.
    for (_, path) in context.settings.iter_mut().filter(|it| it.0.ends_with(".location")) {
        if std::path::Path::new(path).exists() {
            *path = absolute(&path)?.to_string_lossy().into_owned();
        }
    }
    let mut properties = Properties::new();
    context.add_to(&mut properties, name)?;
    if !names_brokers(&properties) {
        return Err(usage("a context needs brokers; give -b, or -F with bootstrap.servers"));
    }
    let is_secret = |(key, value): &&(String, String)| {
        Setting::find(key).is_some_and(Setting::is_secret) && !value.contains("${")
    };
    let secrets = Vec::from_iter(context.settings.iter().filter(is_secret).map(|it| it.0.clone()));
    Contexts::edit(|all| {
        if all.contexts.insert(name.to_owned(), context).is_some() && !replace {
            anyhow::bail!("context {name} exists already; add --replace to replace it");
        }
        Ok(())
    })?;
    for key in secrets {
        ui::warning(format_args!("{key} is saved unencrypted, in a file that only you may read"));
    }
    Ok(())
}

fn list(json: bool) -> Result {
    let all = Contexts::load()?;
    let rows = all.contexts.iter().map(|(name, context)| {
        let (mut properties, is_current) = (Properties::new(), all.current.as_ref() == Some(name));
        if let Err(error) = context.add_to(&mut properties, name) {
            ui::warning(crate::failure::message(&error));
        }
        json!({
            "context": name,
            "current": is_current,
            "bootstrap_servers": context.bootstrap.as_deref().or(properties.get("bootstrap.servers")),
            "file": context.file.as_ref().map(|path| path.to_string_lossy()),
            // Without their values, which may be secret.
            "settings": Vec::from_iter(context.settings.iter().map(|(key, _)| key)),
        })
    });
    let columns = &[
        ("CONTEXT", "context"),
        ("CURRENT", "current"),
        ("BROKERS", "bootstrap_servers"),
        ("FILE", "file"),
        ("SETTINGS", "settings"),
    ];
    Rows::new(columns, rows).print(json, "there are no contexts; `klamm context add` saves one")
}
