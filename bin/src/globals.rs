//! The flags that every subcommand takes, and the client that they describe.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::anyhow;
use clap::{Arg, ArgAction, ArgMatches};
use klamm::{Client, ClientBuilder, EffectiveSetting, Properties, Setting};

use crate::contexts::Contexts;
use crate::failure::{Result, usage};
use crate::traffic::{Detail, trace};
use crate::{limits, parse, ui};

const HEADING: &str = "Global options";
/// After every subcommand's own flags, which would otherwise shuffle these.
const DISPLAY_ORDER: usize = 500;
const BOOTSTRAP: &str = "bootstrap.servers";
const DEFAULT_BOOTSTRAP: &str = "localhost:9092";
/// For all bootstrap addresses together.
const CONNECT_PATIENCE: Duration = Duration::from_secs(9);

#[derive(clap::Args, Debug, Clone)]
#[command(next_help_heading = HEADING, next_display_order = DISPLAY_ORDER + 1)]
pub(crate) struct Globals {
    /// The brokers to ask first [default: localhost:9092]
    #[arg(short, long = "bootstrap-server", global = true, value_name = "HOST:PORT,...")]
    #[arg(aliases = ["bootstrap", "bootstrap-servers", "broker-list"])]
    pub(crate) bootstrap: Option<String>,
    /// A client.properties file, in Java's or librdkafka's dialect
    #[arg(short = 'F', long = "command-config", global = true, value_name = "FILE")]
    pub(crate) settings_file: Option<PathBuf>,
    #[arg(skip)]
    pub(crate) settings: Vec<(String, String)>,
    /// A cluster that `klamm context add` has saved [default: the current one]
    #[arg(long, global = true, value_name = "NAME", allow_hyphen_values = true)]
    pub(crate) context: Option<String>,
    /// One JSON object per line
    #[arg(short = 'J', long, global = true)]
    pub(crate) json: bool,
    /// Show every request and reply on stderr
    #[arg(long, global = true)]
    pub(crate) trace: bool,
    /// Log what the client does on stderr; repeat for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(crate) verbose: u8,
    /// No progress and no notes on stderr, only warnings and errors
    #[arg(short, long, global = true)]
    pub(crate) quiet: bool,
    #[arg(skip)]
    ignores_variables: bool,
    #[arg(skip)]
    pub(crate) context_use: ContextUse,
    /// With the name of the context that they come from.
    #[arg(skip)]
    properties: OnceLock<(Properties, Option<String>)>,
}

/// What a command does about contexts.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum ContextUse {
    #[default]
    Plain,
    /// It brings its own cluster, unless it is told of one.
    IgnoresCurrent,
    /// It writes records, and with a context nothing on its command line may say where.
    NamesIt,
}

/// Adds `-X` at every level. As a global flag, its uses after the subcommand would replace those
/// before it.
pub(crate) fn accept_settings(command: clap::Command) -> clap::Command {
    let setting = Arg::new("setting")
        .short('X')
        .long("command-property")
        .value_name("KEY=VALUE")
        .value_parser(parse::Setting)
        .action(ArgAction::Append)
        .help_heading(HEADING)
        .display_order(DISPLAY_ORDER)
        .help("A client setting by its Java or librdkafka name; repeatable");
    command.arg(setting).mut_subcommands(accept_settings)
}

impl Globals {
    pub(crate) fn gather_settings(&mut self, matches: &ArgMatches) {
        self.settings.extend(matches.get_many("setting").into_iter().flatten().cloned());
        if let Some((_, matches)) = matches.subcommand() {
            self.gather_settings(matches);
        }
    }

    pub(crate) fn properties(&self) -> Result<&Properties> {
        Ok(&self.resolved()?.0)
    }

    pub(crate) fn context_in_use(&self) -> Result<Option<&str>> {
        Ok(self.resolved()?.1.as_deref())
    }

    fn resolved(&self) -> Result<&(Properties, Option<String>)> {
        if let Some(resolved) = self.properties.get() {
            return Ok(resolved);
        }
        let (mut properties, mut context) = (Properties::new(), self.context.clone());
        self.add_to(&mut properties)?;
        // Beside other brokers the current context counts for nothing, or its login would go to them.
        if !names_brokers(&properties)
            && context.is_none()
            && self.context_use != ContextUse::IgnoresCurrent
        {
            let contexts = Contexts::load()?;
            if let Some(current) = &contexts.current {
                properties = Properties::new();
                contexts.get(current)?.add_to(&mut properties, current)?;
                self.add_to(&mut properties)?;
                context = Some(current.clone());
            }
        }
        if !names_brokers(&properties) {
            if let Some(name) = context {
                return Err(usage(format!("context {name} names no brokers")));
            }
            properties.set(BOOTSTRAP, DEFAULT_BOOTSTRAP, "default");
        }
        properties.warnings().iter().for_each(ui::warning);
        // A bad one is reported when the client is built, with the place that it comes from.
        let _ = limits::adopt(&properties);
        Ok(self.properties.get_or_init(|| (properties, context)))
    }

    /// The file, the variables, `--context`, `-X` and `-b`: each beats those before it.
    fn add_to(&self, properties: &mut Properties) -> Result {
        if let Some(path) = &self.settings_file {
            properties.load_file(path)?;
        }
        let variables = variables();
        // Variables that name brokers describe another cluster than the context, with another login.
        let are_foreign = self.context.is_some() && variables.iter().any(|it| is_bootstrap(&it.1));
        if !self.ignores_variables && !are_foreign {
            for (variable, key, value) in &variables {
                properties.set(key, value, variable);
            }
        }
        if let Some(name) = &self.context {
            Contexts::load()?.get(name)?.add_to(properties, name)?;
        }
        for (key, value) in &self.settings {
            properties.set(key, value, "-X");
        }
        if let Some(bootstrap) = &self.bootstrap {
            properties.set(BOOTSTRAP, bootstrap, "-b");
        }
        Ok(())
    }

    /// The flags for a second cluster, which has none of this one's settings.
    pub(crate) fn for_other_cluster(
        &self,
        bootstrap: Option<String>,
        settings_file: Option<PathBuf>,
        context: Option<String>,
    ) -> Self {
        Self {
            bootstrap,
            settings_file,
            context,
            settings: Vec::new(),
            ignores_variables: true,
            context_use: ContextUse::IgnoresCurrent,
            properties: OnceLock::new(),
            ..self.clone()
        }
    }

    /// Whether nothing names the brokers, so that they are the default ones.
    pub(crate) fn has_default_brokers(&self) -> Result<bool> {
        let effective = self.properties()?.effective();
        Ok(effective
            .iter()
            .any(|it| is_bootstrap(it.setting().name()) && it.origin() == Some("default")))
    }

    /// `kafka-1:9092 (context prod)`.
    pub(crate) fn cluster_name(&self) -> Result<String> {
        let brokers = self.properties()?.get(BOOTSTRAP).unwrap_or_default();
        let context = self.context_in_use()?.map(|name| format!(" (context {name})"));
        Ok(format!("{brokers}{}", context.unwrap_or_default()))
    }

    /// For a command that is about to change something.
    pub(crate) fn name_the_cluster(&self) -> Result {
        ui::note(format_args!("on {}", self.cluster_name()?));
        Ok(())
    }

    /// The value of a command's flag, or else of the setting that means the same.
    pub(crate) fn flag_or_setting(
        &self,
        flag: &Option<String>,
        key: &str,
    ) -> Result<Option<String>> {
        self.properties()?.check()?;
        Ok(flag.as_deref().or(self.properties()?.get(key)).map(str::to_owned))
    }

    /// Variables and the current context do not count, as they may have been set for other work.
    pub(crate) fn names_a_cluster(&self) -> bool {
        self.bootstrap.is_some()
            || self.context.is_some()
            || self.settings_file.is_some()
            || self.settings.iter().any(|(key, _)| is_bootstrap(key))
    }

    /// The client that the flags describe.
    pub(crate) fn builder(&self) -> Result<ClientBuilder> {
        Ok(self.traced(Client::builder().properties(self.properties()?)?))
    }

    /// Attaches the frame hook of `--trace`.
    pub(crate) fn traced(&self, builder: ClientBuilder) -> ClientBuilder {
        let detail = match () {
            () if self.json => Detail::Json,
            () if self.verbose > 0 => Detail::Bodies,
            () => Detail::Line,
        };
        if self.trace { trace::attach(builder, detail) } else { builder }
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        if self.context_use == ContextUse::NamesIt && self.context_in_use()?.is_some() {
            self.name_the_cluster()?;
        }
        self.connect_with(self.properties()?).await
    }

    /// A client whose consumers join no group and commit nothing, whatever the settings say.
    pub(crate) async fn connect_outside_groups(&self) -> Result<Client> {
        let mut properties = self.properties()?.clone();
        for key in ["group.id", "group.instance.id", "enable.auto.commit"] {
            properties.set(key, "", "default");
        }
        self.connect_with(&properties).await
    }

    async fn connect_with(&self, properties: &Properties) -> Result<Client> {
        let connecting = self.traced(Client::builder().properties(properties)?).connect();
        if properties.get("socket.connection.setup.timeout.ms").is_some() {
            return Ok(connecting.await?);
        }
        let bootstrap = properties.get(BOOTSTRAP).unwrap_or_default();
        let silent =
            |_| anyhow!("no Kafka broker answers at {bootstrap} within {CONNECT_PATIENCE:?}");
        Ok(tokio::time::timeout(CONNECT_PATIENCE, connecting).await.map_err(silent)??)
    }
}

/// For the commands that can bring their own broker, and start this program again.
#[cfg(unix)]
impl Globals {
    /// The same flags for a sandbox, without the variables that describe some other cluster.
    pub(crate) fn for_sandbox(&self, bootstrap: &str) -> Self {
        let bootstrap = Some(bootstrap.to_owned());
        Self { bootstrap, ignores_variables: true, properties: OnceLock::new(), ..self.clone() }
    }

    /// Gives another `klamm` process the same client.
    pub(crate) fn pass_on(&self, command: &mut std::process::Command) {
        for (variable, ..) in variables().iter().filter(|_| self.ignores_variables) {
            command.env_remove(variable);
        }
        if let Some(path) = &self.settings_file {
            command.arg("-F").arg(path);
        }
        // It would take the current context in their place.
        if self.has_default_brokers().is_ok_and(|has| has) {
            command.arg(format!("-b{DEFAULT_BOOTSTRAP}"));
        }
        command.args(self.context.iter().map(|name| format!("--context={name}")));
        command.args(self.bootstrap.iter().map(|bootstrap| format!("-b{bootstrap}")));
        command.args(self.settings.iter().map(|(key, value)| format!("-X{key}={value}")));
    }
}

/// A placeholder that cannot be resolved has an origin and no value, and must stay an error.
pub(crate) fn names_brokers(properties: &Properties) -> bool {
    let is_given =
        |it: &EffectiveSetting| it.setting().name() == BOOTSTRAP && it.origin().is_some();
    properties.effective().iter().any(is_given)
}

fn is_bootstrap(key: &str) -> bool {
    Setting::find(key).is_some_and(|it| it.name() == BOOTSTRAP)
}

/// Each variable such as `KLAMM_CLIENT_ID`, with its key and value. Those that are nothing like a
/// setting have other purposes.
fn variables() -> Vec<(String, String, String)> {
    let settings = std::env::vars_os().filter_map(|(variable, value)| {
        let variable = variable.into_string().ok()?;
        let key = variable.strip_prefix("KLAMM_")?.to_lowercase().replace('_', ".");
        let key = Setting::find(&format!("klamm.{key}")).map_or(key, |ours| ours.name().to_owned());
        let is_setting = Setting::suggest(&key).is_some() || key.starts_with("config.providers.");
        is_setting.then(|| (variable, key, value.to_string_lossy().into_owned()))
    });
    let mut settings: Vec<_> = settings.collect();
    settings.sort();
    settings
}
