//! Config providers (KIP-297, KIP-421): a value may hold `${provider:path:key}` or `${provider:key}`.
//!
//! Java leaves a placeholder that it cannot resolve in the value. Here that is an error, as every
//! instance of an application would get the same text for its transactional id.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::syntax;
use super::value::{Parsed, class_name, list};

pub(super) const PROVIDERS: &str = "config.providers";

/// The path ends at the second colon, and the key may hold more.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}").expect("it is valid"));

/// Those that `config.providers` lists.
#[derive(Clone)]
pub(super) struct Providers(Vec<Provider>);

#[derive(Clone)]
struct Provider {
    name: String,
    class: Option<String>,
    allowed_paths: Option<String>,
    allowlist_pattern: Option<String>,
}

/// How a setting takes its placeholders.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    Ordinary,
    /// A password may hold `${a:b}` by chance, and no message may quote that.
    Secret,
    /// With a part left empty, the value would be a valid one that nobody meant.
    NeverEmpty,
}

impl Providers {
    /// `given` has the value of a key as it was written: as in Java, these take no placeholders.
    pub(super) fn new<'a>(given: impl Fn(&str) -> Option<&'a str>) -> Self {
        let provider = |name: &str| {
            let get = |key| given(&format!("{PROVIDERS}.{name}.{key}")).map(str::to_owned);
            Provider {
                name: name.to_owned(),
                class: get("class"),
                allowed_paths: get("param.allowed.paths"),
                allowlist_pattern: get("param.allowlist.pattern"),
            }
        };
        Self(list(given(PROVIDERS).unwrap_or_default()).map(provider).collect())
    }

    /// The names of the listed providers that the text has placeholders of.
    pub(super) fn used_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        PLACEHOLDER.captures_iter(text).filter_map(|found| Some(&*self.find(&found[1])?.name))
    }

    /// Replaces each placeholder. What it stands for is not searched for more.
    pub(super) fn resolve(&self, text: &str, strictness: Strictness) -> Parsed<String> {
        let (mut resolved, mut done) = (String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            let (placeholder, name) = (&found[0], &found[1]);
            let range = found.get(0).map_or(0..0, |whole| whole.range());
            let Some(provider) = self.find(name) else {
                let neighbours =
                    (text[..range.start].chars().last(), text[range.end..].chars().next());
                let is_whole =
                    matches!(neighbours, (None, None) | (Some('"' | '\''), Some('"' | '\'')));
                return Err(match strictness {
                    Strictness::Secret if !is_whole => continue,
                    Strictness::Secret => {
                        format!("its placeholder's provider is not in {PROVIDERS}")
                    }
                    _ => format!("the provider of {placeholder} is not in {PROVIDERS}"),
                });
            };
            let value = provider.get(found.get(2).map_or("", |path| path.as_str()), &found[3]);
            let value = value.map_err(|problem| format!("{placeholder}: {problem}"))?;
            if strictness == Strictness::NeverEmpty && value.trim().is_empty() {
                return Err(format!("{placeholder} is empty"));
            }
            resolved.extend([&text[done..range.start], &value]);
            done = range.end;
        }
        Ok((resolved + &text[done..]).trim().to_owned())
    }

    fn find(&self, name: &str) -> Option<&Provider> {
        self.0.iter().find(|provider| provider.name == name)
    }
}

impl Provider {
    fn get(&self, path: &str, key: &str) -> Parsed<String> {
        let setting = format!("{PROVIDERS}.{}.class", self.name);
        match class_name(self.class.as_ref().ok_or_else(|| format!("{setting} is not given"))?) {
            "EnvVarConfigProvider" if path.is_empty() => self.variable(key),
            "EnvVarConfigProvider" => Err("a variable has no path, and no default value".into()),
            "FileConfigProvider" | "DirectoryConfigProvider" if path.is_empty() => {
                Err("it needs both a path and a key".into())
            }
            "FileConfigProvider" => {
                let pairs = syntax::parse_java(&read(&self.allow(path)?)?)
                    .map_err(|(line, fault)| format!("line {line} of the file: {fault}"))?;
                let pair = pairs.into_iter().rfind(|pair| pair.key == key);
                Ok(pair.ok_or("the file has no such key")?.value)
            }
            "DirectoryConfigProvider" if Path::new(key).file_name() == Some(key.as_ref()) => {
                let content = read(&self.allow(path)?.join(key))?;
                Ok(syntax::trim(&syntax::decode(&content)).to_owned())
            }
            "DirectoryConfigProvider" => {
                Err("the key must name a file directly in the folder".into())
            }
            other => Err(format!(
                "klamm cannot honour {setting}={other}; it has EnvVarConfigProvider, FileConfigProvider \
                 and DirectoryConfigProvider of org.apache.kafka.common.config.provider"
            )),
        }
    }

    fn variable(&self, name: &str) -> Parsed<String> {
        if let Some(pattern) = &self.allowlist_pattern {
            let whole = Regex::new(&format!("^(?:{pattern})$"));
            let whole = whole.map_err(|error| format!("allowlist.pattern: {error}"))?;
            if !whole.is_match(name) {
                return Err("the provider's allowlist.pattern does not allow it".into());
            }
        }
        let value = std::env::var_os(name).ok_or("there is no such variable")?;
        value.into_string().map_err(|_| "the variable is not UTF-8".into())
    }

    /// Links are followed first, so that none leads out of the allowed paths.
    fn allow(&self, path: &str) -> Parsed<PathBuf> {
        let Some(allowed) = &self.allowed_paths else { return Ok(path.into()) };
        let real = |path: &str| {
            std::fs::canonicalize(path).map_err(|cause| format!("cannot find {path}: {cause}"))
        };
        let (path, allowed) = (real(path)?, list(allowed).map(real).collect::<Parsed<Vec<_>>>()?);
        match allowed.iter().any(|allowed| path.starts_with(allowed)) {
            true => Ok(path),
            false => Err("the provider's allowed.paths does not allow it".into()),
        }
    }
}

fn read(path: &Path) -> Parsed<Vec<u8>> {
    std::fs::read(path).map_err(|cause| format!("cannot read the file: {cause}"))
}
