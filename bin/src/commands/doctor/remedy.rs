//! Commands that can be run as they are printed.

use klamm::Setting;

use super::report::Finding;
use crate::globals::Globals;

#[derive(Clone)]
pub(super) struct Remedies {
    /// The program as it was called.
    program: String,
    /// The flags that lead to the same cluster.
    flags: Vec<String>,
    /// The keys of the `-X` flags that cannot be printed.
    withheld: Vec<String>,
    has_group: bool,
}

impl Remedies {
    pub(super) fn new(globals: &Globals) -> Self {
        let (mut flags, mut withheld) = (Vec::new(), Vec::new());
        if let Some(bootstrap) = &globals.bootstrap {
            flags.extend(["-b".to_owned(), bootstrap.clone()]);
        }
        if let Some(path) = &globals.settings_file {
            flags.extend(["-F".to_owned(), path.to_string_lossy().into_owned()]);
        }
        // Also the current one, as another may be current by the time that the command is run.
        if let Ok(Some(context)) = globals.context_in_use() {
            flags.extend(["--context".to_owned(), context.to_owned()]);
        }
        for (key, value) in &globals.settings {
            match Setting::find(key) {
                Some(setting) if setting.is_secret() => withheld.push(format!("-X {key}")),
                None if !is_for_a_provider(key) => {}
                _ => flags.extend(["-X".to_owned(), format!("{key}={value}")]),
            }
        }
        let program = std::env::args_os().next().unwrap_or_else(|| "klamm".into());
        let has_group = globals.properties().is_ok_and(|it| it.get("group.id").is_some());
        Self { program: program.to_string_lossy().into_owned(), flags, withheld, has_group }
    }

    /// As [`attach`](Self::attach), for a command that would commit for a `group.id` of the settings.
    pub(super) fn attach_outside_groups(
        &self,
        finding: Finding,
        command: &[&str],
        names: &[&str],
        options: &[&str],
    ) -> Finding {
        let mut outside = self.clone();
        outside.flags.extend(self.has_group.then(|| "-Xgroup.id=".to_owned()));
        outside.attach(finding, command, names, options)
    }

    /// Ends a finding with `klamm COMMAND NAMES OPTIONS`, quoted for a shell.
    pub(super) fn attach(
        &self,
        mut finding: Finding,
        command: &[&str],
        names: &[&str],
        options: &[&str],
    ) -> Finding {
        if !self.withheld.is_empty() {
            let flags = self.withheld.join(" and ");
            finding = finding.explain(format!("(Add your {flags}: secrets are not printed.)"));
        }
        let options = [options, &Vec::from_iter(self.flags.iter().map(String::as_str))].concat();
        let arguments = match names.iter().any(|name| name.starts_with('-')) {
            true => [&options[..], &["--"], names].concat(),
            false => [names, &options].concat(),
        };
        finding.command(shlex::try_join([&[&*self.program][..], command, &arguments].concat()).ok())
    }
}

/// Only the keys of klamm's own providers, as another's may hold a token.
fn is_for_a_provider(key: &str) -> bool {
    let endings = [".class", ".param.allowed.paths", ".param.allowlist.pattern"];
    key.starts_with("config.providers.") && endings.iter().any(|ending| key.ends_with(ending))
}
