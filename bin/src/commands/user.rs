//! `klamm user`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use console::Term;
use klamm::admin::{Admin, ScramMechanism};
use serde_json::json;

use crate::change::{Consent, Plan, await_news};
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::ui::{self, Columns, Rows};
use crate::{lookup, text_file};

const EXAMPLES: &str = "\
Examples:
  klamm user list
  klamm user set billing                                Asks for the password
  klamm user set billing --password-file secret.txt
  vault read -field=password kafka/billing | klamm user set billing --yes
  klamm user delete billing

No flag takes the password itself, as other users of the machine can read a command line.";

const MECHANISMS: [ScramMechanism; 2] = [ScramMechanism::Sha256, ScramMechanism::Sha512];
const COLUMNS: Columns =
    &[("USER", "user"), ("MECHANISM", "mechanism"), ("ITERATIONS", "iterations")];

/// List SCRAM users, and set and delete their passwords
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct UserArgs {
    #[command(subcommand)]
    action: UserAction,
}

#[derive(clap::Subcommand)]
enum UserAction {
    /// List the users and their mechanisms
    List,
    /// Add a user, or change its password
    Set {
        #[command(flatten)]
        user: User,
        /// Where the password is [default: a prompt on a terminal, and else stdin]
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        /// How often the password is hashed
        #[arg(long, value_name = "N", default_value_t = 8192)]
        #[arg(value_parser = clap::value_parser!(u32).range(4096..=16384))]
        iterations: u32,
    },
    /// Take a user's password away
    Delete(User),
}

#[derive(clap::Args)]
struct User {
    /// The user's name, without User:
    name: String,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: those that the user has, or both for a new one]
    #[arg(long, value_parser = mechanism)]
    mechanism: Option<ScramMechanism>,
    #[command(flatten)]
    consent: Consent,
}

impl UserArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let admin = globals.connect().await?.admin();
        match self.action {
            UserAction::List => {
                let all = admin.list_scram_credentials().await?;
                let rows = all.iter().map(|it| object(&it.user, it.mechanism, it.iterations));
                Rows::new(COLUMNS, rows).print(globals.json, "there are no SCRAM users")
            }
            UserAction::Set { user, password_file, iterations } => {
                user.set(&admin, password_file.as_deref(), iterations, globals).await
            }
            UserAction::Delete(user) => user.delete(&admin, globals).await,
        }
    }
}

impl User {
    /// Its mechanisms, each with its iterations.
    async fn credentials(&self, admin: &Admin) -> klamm::Result<Vec<(ScramMechanism, u32)>> {
        let all = admin.list_scram_credentials().await?.into_iter();
        Ok(all.filter(|it| it.user == self.name).map(|it| (it.mechanism, it.iterations)).collect())
    }

    async fn set(
        &self,
        admin: &Admin,
        file: Option<&Path>,
        iterations: u32,
        globals: &Globals,
    ) -> Result {
        let name = &self.name;
        if name.is_empty() || name.starts_with("User:") {
            return Err(usage("give the user's name alone, without User:"));
        }
        let had = Vec::from_iter(self.credentials(admin).await?.into_iter().map(|it| it.0));
        let mechanisms = match self.mechanism {
            Some(mechanism) => vec![mechanism],
            None if had.is_empty() => MECHANISMS.to_vec(),
            None => had.clone(),
        };
        for other in had.iter().filter(|it| !mechanisms.contains(it)) {
            ui::warning(format_args!("the old password of {name} still works with {other}"));
        }
        let password = if self.consent.dry_run { String::new() } else { password(file)? };
        let plan = Plan {
            columns: COLUMNS,
            items: mechanisms.iter().map(|it| object(name, *it, iterations)).collect(),
            question: Some(match had.is_empty() {
                true => format!("Add user {name}?"),
                false => format!("Replace the password of user {name}?"),
            }),
            words: ["credential", "set"],
        };
        let work = async {
            let mut results = Vec::new();
            for mechanism in &mechanisms {
                results
                    .push(admin.set_scram_password(name, *mechanism, &password, iterations).await);
            }
            self.await_credentials(admin, &mechanisms, &results, true).await;
            results
        };
        self.consent.carry_out(globals, plan, work).await
    }

    async fn delete(&self, admin: &Admin, globals: &Globals) -> Result {
        let (name, mut had) = (&self.name, self.credentials(admin).await?);
        had.retain(|(mechanism, _)| self.mechanism.is_none_or(|only| only == *mechanism));
        let mechanism = self.mechanism.map_or("SCRAM".to_owned(), |it| it.to_string());
        ensure!(!had.is_empty(), "user {name} has no {mechanism} password");
        let plan = Plan {
            columns: COLUMNS,
            items: had.iter().map(|(mechanism, count)| object(name, *mechanism, *count)).collect(),
            question: Some(format!("Delete the password of user {name}?")),
            words: ["credential", "deleted"],
        };
        let work = async {
            let (mechanisms, mut results) = (Vec::from_iter(had.iter().map(|it| it.0)), Vec::new());
            for mechanism in &mechanisms {
                results.push(admin.delete_scram_password(name, *mechanism).await);
            }
            self.await_credentials(admin, &mechanisms, &results, false).await;
            results
        };
        self.consent.carry_out(globals, plan, work).await
    }

    async fn await_credentials(
        &self,
        admin: &Admin,
        mechanisms: &[ScramMechanism],
        results: &[klamm::Result<()>],
        exist: bool,
    ) {
        await_news(async || {
            let shown = self.credentials(admin).await?;
            let mut made = mechanisms.iter().zip(results).filter(|(_, result)| result.is_ok());
            Ok(made.all(|(mechanism, _)| shown.iter().any(|it| it.0 == *mechanism) == exist))
        })
        .await;
    }
}

fn password(file: Option<&Path>) -> Result<String> {
    let password = if file.is_none() && io::stdin().is_terminal() {
        let terminal = Term::stderr();
        if !terminal.is_term() {
            return Err(usage(
                "there is no terminal to ask for the password on; use --password-file",
            ));
        }
        let ask = |prompt| terminal.write_str(prompt).and_then(|()| terminal.read_secure_line());
        let first = ask("Password: ")?;
        ensure!(first == ask("Again: ")?, "the passwords differ, so nothing was changed");
        first
    } else {
        text_file::read(file.unwrap_or(Path::new("-")))?.trim_end_matches(['\r', '\n']).to_owned()
    };
    ensure!(!password.is_empty(), "the password is empty");
    ensure!(!password.contains(['\r', '\n']), "the password has more than one line");
    Ok(password)
}

fn mechanism(text: &str) -> Result<ScramMechanism, &'static str> {
    let is_it = |it: &ScramMechanism| {
        [text.to_owned(), format!("scram{text}")]
            .iter()
            .any(|name| lookup::same(&it.to_string(), name))
    };
    MECHANISMS.into_iter().find(is_it).ok_or("expected SCRAM-SHA-256 or SCRAM-SHA-512")
}

fn object(user: &str, mechanism: ScramMechanism, iterations: u32) -> serde_json::Value {
    json!({ "user": user, "mechanism": mechanism.to_string(), "iterations": iterations })
}
