//! The saved clusters, and their file.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use klamm::Properties;
use serde::{Deserialize, Serialize};

use crate::failure::{Result, usage};
use crate::{lookup, text_file};

const VERSION: u64 = 1;
const FILE: &str = "contexts.json";

#[derive(Serialize, Deserialize, Default)]
#[serde(default)]
pub(crate) struct Contexts {
    version: u64,
    pub(crate) current: Option<String>,
    pub(crate) contexts: BTreeMap<String, Context>,
}

/// The flags that lead to one cluster.
#[derive(Serialize, Deserialize, Default)]
#[serde(default)]
pub(crate) struct Context {
    pub(crate) bootstrap: Option<String>,
    /// Only its path, so that its secrets stay in one place.
    pub(crate) file: Option<PathBuf>,
    pub(crate) settings: Vec<(String, String)>,
}

impl Context {
    pub(crate) fn add_to(&self, properties: &mut Properties, name: &str) -> Result {
        let origin = format!("context {name}");
        if let Some(path) = &self.file {
            properties.load_file(path).context(origin.clone())?;
        }
        for (key, value) in &self.settings {
            properties.set(key, value, &origin);
        }
        if let Some(bootstrap) = &self.bootstrap {
            properties.set("bootstrap.servers", bootstrap, &origin);
        }
        Ok(())
    }
}

impl Contexts {
    pub(crate) fn load() -> Result<Self> {
        let Some(path) = folder().map(|folder| folder.join(FILE)) else {
            return Ok(Self::default());
        };
        let read = || {
            let bytes = match fs::read(&path) {
                Err(error) if is_absent(error.kind()) => return Ok(Self::default()),
                bytes => bytes?,
            };
            // A parser's message may quote a value, which may be a secret.
            let json: serde_json::Value = serde_json::from_str(&text_file::decode(bytes)?)?;
            let version = json["version"].as_u64().context("it has no version")?;
            ensure!(version == VERSION, "it has version {version}, and this klamm reads {VERSION}");
            serde_json::from_value(json).ok().context("it is not in the form that klamm writes")
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Context> {
        self.contexts.get(name).ok_or_else(|| {
            let hint = lookup::suggest(name, self.contexts.keys().map(String::as_str));
            let hint = hint.unwrap_or("see `klamm context list`".into());
            usage(format!("no context is named {name:?}; {hint}"))
        })
    }

    /// Changes the file. Other processes wait their turn, and readers see the old or the new.
    pub(crate) fn edit(change: impl FnOnce(&mut Self) -> Result) -> Result {
        let folder = folder().context("set XDG_CONFIG_HOME or HOME, to say where contexts go")?;
        let unwritable = || format!("cannot write to {}", folder.display());
        let _lock = lock(&folder).with_context(unwritable)?;
        let mut contexts = Self { version: VERSION, ..Self::load()? };
        change(&mut contexts)?;
        let text = serde_json::to_string_pretty(&contexts)? + "\n";
        replace(&folder.join(FILE), &text).with_context(unwritable)
    }
}

/// A service's user may well have a home that it cannot enter.
fn is_absent(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory)
        || kind == ErrorKind::PermissionDenied && !folder().is_some_and(|folder| folder.is_dir())
}

fn folder() -> Option<PathBuf> {
    let path = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let home = || path("HOME").map(|home| home.join(".config"));
    Some(path("XDG_CONFIG_HOME").or_else(|| path("APPDATA")).or_else(home)?.join("klamm"))
}

fn lock(folder: &Path) -> std::io::Result<File> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let file = private().create(true).open(folder.join("contexts.lock"))?;
    file.lock().map(|()| file)
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let new = path.with_extension("new");
    // One that a crash left might have other permissions.
    let _ = fs::remove_file(&new);
    let mut file = private().create_new(true).open(&new)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(new, path)
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
