//! `klamm explain`

mod apis;
mod codes;
mod layout;

use anyhow::bail;
use console::style;
use klamm::wire::{Api, Layout};
use klamm::{ErrorCode, Setting};
use serde_json::{Value as Json, json};

use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::lookup::{self, same};
use crate::traffic::WIDTH;
use crate::ui::{Stdout, Table};

const EXAMPLES: &str = "\
Examples:
  klamm explain Produce --api-version 9         An API's request and response
  klamm explain OffsetCommitValue               Any other layout
  klamm explain PRODUCER_FENCED                 An error code, by name
  klamm explain 47                              or by number
  klamm explain linger.ms                       A setting
  klamm explain apis                            A list: apis, errors or settings";

/// Explain an API, an error code or a setting
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ExplainArgs {
    /// What to explain
    #[arg(allow_negative_numbers = true)]
    name: String,
    /// The version of the API or layout [default: the newest]
    #[arg(long, value_name = "N")]
    api_version: Option<i16>,
}

impl ExplainArgs {
    pub(crate) fn run(self, globals: &Globals) -> Result {
        let mut page = Explanation { out: Stdout::new(), json: globals.json };
        let name = self.name.as_str();
        let number = name.parse::<i16>().ok();
        // A number is an error code, unless it comes with a version.
        if let Some(api) =
            lookup::api(name).ok().filter(|_| number.is_none() || self.api_version.is_some())
        {
            page.api(api, self.api_version)?;
        } else if let Some(layout) = Layout::all().find(|layout| same(layout.name(), name)) {
            page.layout(layout, self.api_version)?;
        } else {
            let is_it =
                |code: &ErrorCode| number == Some(code.number()) || same(&code.to_string(), name);
            match (ErrorCode::all().find(is_it), Setting::find(name), name) {
                (None, None, _) if !["apis", "errors", "settings"].contains(&name) => {
                    bail!(unknown(name))
                }
                _ if self.api_version.is_some() => {
                    return Err(usage(format!("{name} has no versions")));
                }
                (Some(code), ..) => page.code(code)?,
                (_, Some(setting), _) => page.setting(setting)?,
                (.., "apis") => {
                    page.list(Api::all().map(api_as_json), &["api_key", "name", "versions"])?
                }
                (.., "errors") => {
                    page.list(ErrorCode::all().map(code_as_json), &["code", "name", "retriable"])?
                }
                _ => page.list(
                    Setting::all().iter().map(setting_as_json),
                    &["name", "scope", "default"],
                )?,
            }
        }
        page.out.flush()
    }
}

fn unknown(name: &str) -> String {
    if name.parse::<i64>().is_ok() {
        return format!("no error code has the number {name}; `klamm explain errors` lists them");
    }
    let settings = Setting::all().iter();
    let names = (Api::all().map(Api::name))
        .chain(ErrorCode::all().filter_map(ErrorCode::name))
        .chain(settings.flat_map(|it| it.aliases().iter().copied().chain([it.name()])));
    let hint =
        lookup::suggest(name, names).or(lookup::suggest(name, Layout::all().map(Layout::name)));
    let hint = hint.unwrap_or("`klamm explain apis`, `errors` and `settings` list them".into());
    format!("no API, error code or klamm setting is named {name:?}; {hint}")
}

struct Explanation {
    out: Stdout,
    json: bool,
}

impl Explanation {
    fn api(&mut self, api: &Api, version: Option<i16>) -> Result {
        let version = layout::version(api.request(), version)?;
        if self.json {
            let mut json = api_as_json(api);
            json["request"] = layout::as_json(api.request(), version);
            json["response"] = layout::as_json(api.response(), version);
            return self.out.json(&json);
        }
        let (key, versions) = (api.key(), layout::versions(api.request()));
        self.title(api.name(), &format!("API {key}, versions {versions}"))?;
        self.paragraph("", apis::purpose(api.name()))?;
        [api.request(), api.response()].into_iter().try_for_each(|message| {
            self.out.line("")?;
            layout::print(message, version, &mut self.out)
        })
    }

    fn layout(&mut self, layout: &Layout, version: Option<i16>) -> Result {
        let version = layout::version(layout, version)?;
        if self.json {
            return self.out.json(&layout::as_json(layout, version));
        }
        layout::print(layout, version, &mut self.out)
    }

    fn code(&mut self, code: ErrorCode) -> Result {
        if self.json {
            return self.out.json(&code_as_json(code));
        }
        let retriable = if code.is_retriable() { "retriable" } else { "not retriable" };
        self.title(&code.to_string(), &format!("error code {}, {retriable}", code.number()))?;
        let Some((meaning, reaction)) = codes::about(code) else {
            return self.paragraph("", "klamm's producers and consumers do not meet this code.");
        };
        self.paragraph("Meaning", meaning)?;
        self.paragraph("klamm", reaction)
    }

    fn setting(&mut self, setting: &Setting) -> Result {
        if self.json {
            return self.out.json(&setting_as_json(setting));
        }
        self.title(setting.name(), &format!("{} setting", setting.scope()))?;
        self.paragraph("Meaning", setting.description())?;
        self.paragraph("Default", setting.default_value().unwrap_or("none"))?;
        self.paragraph("Aliases", &setting.aliases().join(", "))
    }

    fn list(&mut self, mut rows: impl Iterator<Item = Json>, keys: &[&str]) -> Result {
        if self.json {
            return rows.try_for_each(|row| self.out.json(&row));
        }
        let header: Vec<_> = keys.iter().map(|key| key.to_uppercase()).collect();
        let mut table = Table::new(&Vec::from_iter(header.iter().map(String::as_str)));
        for row in rows {
            let cells = Vec::from_iter(keys.iter().map(|key| match &row[key] {
                Json::String(text) => text.clone(),
                Json::Null => "-".to_owned(),
                other => other.to_string(),
            }));
            table.row(&Vec::from_iter(cells.iter().map(|cell| cell as _)));
        }
        table.print(&mut self.out)
    }

    fn title(&mut self, name: &str, kind: &str) -> Result {
        self.out.line(format_args!("{}: {kind}", style(name).bold()))
    }

    /// Wraps the text beside its label. No text gives no line.
    fn paragraph(&mut self, label: &str, text: &str) -> Result {
        let mut line = if label.is_empty() { String::new() } else { format!("  {label:<8} ") };
        let indent = line.len();
        for word in text.split_whitespace() {
            if line.len() + word.len() > WIDTH {
                self.out.line(line.trim_end())?;
                line = " ".repeat(indent);
            }
            line = line + word + " ";
        }
        if text.is_empty() { Ok(()) } else { self.out.line(line.trim_end()) }
    }
}

fn api_as_json(api: &Api) -> Json {
    json!({
        "kind": "api",
        "name": api.name(),
        "api_key": api.key(),
        "versions": layout::versions(api.request()),
        "purpose": apis::purpose(api.name()),
    })
}

fn code_as_json(code: ErrorCode) -> Json {
    let (meaning, reaction) = codes::about(code).unzip();
    json!({
        "kind": "error",
        "name": code.name(),
        "code": code.number(),
        "retriable": code.is_retriable(),
        "meaning": meaning,
        "klamm": reaction,
    })
}

fn setting_as_json(setting: &Setting) -> Json {
    json!({
        "kind": "setting",
        "name": setting.name(),
        "scope": setting.scope(),
        "default": setting.default_value(),
        "aliases": setting.aliases(),
        "meaning": setting.description(),
    })
}
