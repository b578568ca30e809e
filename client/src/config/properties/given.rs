//! The keys and values that were given, each with where it came from.

use std::fmt;
use std::sync::Arc;

use super::jaas::{JAAS, Login};
use super::providers::{PROVIDERS, Providers, Strictness};
use super::table::Setting;
use super::value::Parsed;
use crate::config::{HIDDEN, Rotating};
use crate::error::{Error, Result};

/// A key and its value as they were given.
#[derive(Clone)]
pub(super) struct Line {
    pub(super) key: String,
    pub(super) value: String,
    pub(super) origin: String,
}

/// A line with placeholders, and what resolves them.
struct Template {
    line: Line,
    providers: Providers,
}

/// Oldest first, and one for each setting.
#[derive(Clone, Default)]
pub(super) struct Given(Vec<Property>);

#[derive(Clone)]
pub(super) struct Property {
    /// As it was written.
    pub(super) key: String,
    pub(super) setting: Option<&'static Setting>,
    pub(super) value: String,
    pub(super) origin: String,
    /// Why its placeholders have no value. It then has none itself.
    pub(super) fault: Option<String>,
    template: Option<Arc<Template>>,
    is_from_jaas: bool,
}

impl Given {
    /// Resolves the placeholders, which reads the providers' files.
    pub(super) fn new(lines: &[Line]) -> Self {
        let providers = Providers::new(|key| {
            let line = lines.iter().rfind(|line| line.key == key)?;
            Some(&*line.value).filter(|value| !value.is_empty())
        });
        let mut given = Self::default();
        for line in lines {
            let is_template = line.value.contains("${") && !line.key.starts_with(PROVIDERS);
            let template =
                || Arc::new(Template { line: line.clone(), providers: providers.clone() });
            given.set(line, is_template.then(template));
        }
        given
    }

    fn set(&mut self, Line { key, value, origin }: &Line, template: Option<Arc<Template>>) {
        let resolved = template.as_ref().map_or_else(|| Ok(value.clone()), |it| it.resolve());
        let (fault, value) = (resolved.clone().err(), resolved.unwrap_or_default());
        let property = |key: &str, value, is_from_jaas| Property {
            key: key.to_owned(),
            setting: Setting::find(key),
            value,
            origin: origin.clone(),
            fault: fault.clone(),
            template: template.clone(),
            is_from_jaas,
        };
        self.put(property(key, value.clone(), false));
        if key == JAAS {
            self.0.retain(|entry| !entry.is_from_jaas);
            for (key, value) in Login::parse(&value).iter().flat_map(Login::settings) {
                self.put(property(key, value, true));
            }
        }
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &Property> {
        self.0.iter()
    }

    /// An empty value stands for the default.
    pub(super) fn with_values(&self) -> impl DoubleEndedIterator<Item = &Property> {
        self.all().filter(|entry| !entry.value.is_empty() && entry.fault.is_none())
    }

    pub(super) fn find(&self, key: &str) -> Option<&Property> {
        self.latest(&[Setting::find(key).map_or(key, |setting| setting.name)])
    }

    /// Whichever of these settings was given last.
    pub(super) fn latest(&self, names: &[&str]) -> Option<&Property> {
        self.with_values().rfind(|entry| names.contains(&entry.name()))
    }

    /// Whether a placeholder in one of klamm's settings needs this key of `config.providers`.
    pub(super) fn uses_provider_key(&self, key: &str) -> bool {
        let Some(rest) = key.strip_prefix(PROVIDERS) else { return false };
        let ours = self.all().filter(|entry| entry.setting.is_some());
        let templates = ours.filter_map(|entry| entry.template.as_ref());
        let mut names = templates.flat_map(|it| it.providers.used_in(&it.line.value));
        names.any(|name| rest.is_empty() || rest.starts_with(&format!(".{name}.")))
    }

    fn put(&mut self, mut entry: Property) {
        entry.value = match (&*entry.key, entry.value.parse::<usize>()) {
            (key, Ok(size)) if key.ends_with(".kbytes") => size.saturating_mul(1024).to_string(),
            // Java then asks as often as its back-off allows, where librdkafka's 0 means never.
            ("metadata.max.age.ms", Ok(0)) => "100".into(),
            // For this key alone, no value is not the default.
            ("ssl.endpoint.identification.algorithm", _) if entry.value.is_empty() => "none".into(),
            _ => entry.value,
        };
        self.0.retain(|earlier| earlier.name() != entry.name());
        self.0.push(entry);
    }
}

impl Template {
    fn resolve(&self) -> Parsed<String> {
        let setting = Setting::find(&self.line.key);
        let strictness = match setting.map(Setting::name) {
            Some("transactional.id" | "group.instance.id" | "group.id" | "security.protocol") => {
                Strictness::NeverEmpty
            }
            _ if setting.is_none_or(Setting::is_secret) => Strictness::Secret,
            _ => Strictness::Ordinary,
        };
        self.providers.resolve(&self.line.value, strictness)
    }
}

impl Property {
    pub(super) fn name(&self) -> &str {
        self.setting.map_or(&self.key, |setting| setting.name)
    }

    /// The value for a setting that is asked for anew at each connection.
    pub(super) fn rotating(&self) -> Rotating {
        let Some(template) = self.template.clone() else { return self.value.clone().into() };
        let name = self.name().to_owned();
        Rotating::new(self.value.clone(), move || {
            let mut given = Given::default();
            given.set(&template.line, Some(template.clone()));
            given.all().try_for_each(Property::require_resolved)?;
            let empty =
                || Error::config(format!("{}: {name} has no value now", template.line.origin));
            given.find(&name).map(|entry| entry.value.clone()).ok_or_else(empty)
        })
    }

    pub(super) fn require_resolved(&self) -> Result<()> {
        let error = |fault| Err(self.error(format_args!("{}: {fault}", self.key)));
        self.fault.as_ref().map_or(Ok(()), error)
    }

    /// The value with its placeholders, unless it is an option of a login module.
    pub(super) fn written(&self) -> &str {
        let template = self.template.as_ref().filter(|_| !self.is_from_jaas);
        template.map_or(&self.value, |template| &template.line.value)
    }

    /// Whether something in it looks like a placeholder, and is none.
    pub(super) fn has_false_placeholder(&self) -> bool {
        let template =
            self.template.as_ref().filter(|_| !self.is_from_jaas && self.fault.is_none());
        template.is_some_and(|it| {
            it.line.value.matches("${").count() > it.providers.used_in(&it.line.value).count()
        })
    }

    pub(super) fn holds_pem(&self) -> bool {
        self.value.contains("-----BEGIN")
    }

    /// A key that is not ours may hold someone else's secret, and one for a path a private key.
    pub(super) fn is_hidden(&self) -> bool {
        self.setting.is_none_or(Setting::is_secret) || self.holds_pem()
    }

    /// For messages. A placeholder that leads to the wrong key of a file may give a secret, so it is
    /// shown as it was written.
    pub(super) fn shown(&self) -> &str {
        if self.is_hidden() { HIDDEN } else { self.written() }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&str) -> Parsed<T>) -> Result<T> {
        read(&self.value).map_err(|advice| match self.shown() {
            HIDDEN => self.error(format_args!("{}: {advice}", self.key)),
            value => self.error(format_args!("{} cannot be {value:?}; {advice}", self.key)),
        })
    }

    pub(super) fn error(&self, problem: impl fmt::Display) -> Error {
        Error::config(format!("{}: {problem}", self.origin))
    }
}
