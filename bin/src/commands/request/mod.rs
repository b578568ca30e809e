//! `klamm request`

mod filters;
mod route;

use std::io::Read;

use anyhow::{Context, bail};
use klamm::admin::{RawRequest, Recipient};
use klamm::wire::{Api, Frame, Value};
use klamm_proxy::json::{from_json, to_json};

use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::json::check_size;
use crate::limits::{self, LONGEST_INPUT};
use crate::lookup;
use crate::traffic::names::{children, int};
use crate::traffic::{self, expand::expand};
use crate::ui::{self, Stdout};

const EXAMPLES: &str = r#"Examples:
  klamm request ApiVersions
  klamm request Metadata '{"Topics": [{"Name": "orders"}]}'
  klamm request DescribeTransactions '{"TransactionalIds": ["billing-1"]}'
  klamm request DescribeLogDirs --broker 2 '{"Topics": null}'
  klamm request CreateTopics - < topics.json

`klamm explain API` lists the fields. Those left out take their defaults, but in a request that only
reads, a filter that is left out matches everything. Error codes in the reply are named on stderr. They
are a failure with --check, and where a change such as DeleteRecords was made only in part."#;

/// How the names of the requests begin that administer a cluster.
const CHANGES: &[&str] = &[
    "AddRaftVoter",
    "Alter",
    "Create",
    "Delete",
    "Elect",
    "Expire",
    "IncrementalAlter",
    "OffsetDelete",
    "Renew",
    "Unregister",
    "Update",
    "RemoveRaftVoter",
];
const TIMEOUT_MS: i32 = 25_000;

/// Send any request, and print the reply as JSON
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct RequestArgs {
    /// The API's name or number
    #[arg(value_parser = lookup::api)]
    api: &'static Api,
    /// The body, with Apache's field names; - reads it from stdin
    #[arg(value_name = "JSON", default_value = "{}")]
    body: String,
    /// The version [default: the newest that the broker speaks and the body fits]
    #[arg(long, value_name = "N")]
    api_version: Option<i16>,
    /// The broker [default: the leader or coordinator that the body names, or else any]
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,
    /// Exit with 1 if the reply holds an error code
    #[arg(long)]
    check: bool,
}

impl RequestArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        limits::adopt(globals.properties()?)?;
        let mut body = self.read_body()?;
        self.fill_in(&mut body);
        let admin = globals.connect().await?.admin();
        let recipient = match self.broker {
            Some(id) => Recipient::Broker(id),
            None => route::recipient(&admin, self.api, &body).await?,
        };
        let is_change = CHANGES.iter().any(|start| self.api.name().starts_with(start));
        if is_change && globals.context_in_use()?.is_some() {
            globals.name_the_cluster()?;
        }
        let request = RawRequest::new(self.api, body).to(recipient);
        let request = self.api_version.into_iter().fold(request, RawRequest::version);
        let mut reply = admin.request(request).await?;
        if reply.body.is_null() {
            ui::note("Sent. A Produce with Acks 0 gets no reply.");
            return Ok(());
        }
        let errors = traffic::errors(&reply.body, &Default::default());
        let is_half_made = is_change && item_codes(&reply.body).contains(&0);
        let asked = Frame::request(self.api, reply.version, 0, None, &Value::empty())?;
        reply.body = asked.respond(&reply.body)?.masked(&limits::get()).decode(&limits::get())?;
        expand(self.api.name(), &mut reply.body);

        let (mut out, json) = (Stdout::new(), to_json(&reply.body));
        if out.is_terminal() && !globals.json {
            out.json_text(format!("{json:#}\n").as_bytes())?;
        } else {
            out.json(&json)?;
        }
        out.flush()?;
        let from = format!("{} v{} from {}", self.api.name(), reply.version, reply.broker);
        match errors.as_str() {
            "" if out.is_terminal() => ui::note(from),
            "" => {}
            _ if self.check || is_half_made => bail!("{from}: {errors}"),
            _ => ui::warning(format_args!("{from}: {errors}")),
        }
        Ok(())
    }

    /// The protocol's own defaults for these would have the request refused, time out at once, go
    /// unanswered or pass for a follower's.
    fn fill_in(&self, body: &mut Value) {
        let mut versions =
            self.api_version.map_or(self.api.versions(), |version| version..=version);
        if let Some(version) = versions.rfind(|it| self.api.request().encode(body, *it).is_ok()) {
            filters::open_up(self.api, version, body);
        }
        let oldest = match self.api.name() {
            "ApiVersions" => self.api_version.unwrap_or(*self.api.versions().end()),
            _ => self.api_version.unwrap_or(*self.api.versions().start()),
        };
        let newest = self.api_version.unwrap_or(*self.api.versions().end());
        for field in self.api.request().fields() {
            let value: Value = match field.name() {
                "TimeoutMs" | "timeoutMs" if field.default_value(newest) == 0 => TIMEOUT_MS.into(),
                "Acks" | "ReplicaId" => (-1).into(),
                "ClientSoftwareName" => "klamm".into(),
                "ClientSoftwareVersion" => env!("CARGO_PKG_VERSION").into(),
                _ => continue,
            };
            // One that only some versions have would narrow the choice of version.
            let in_all = field.versions().contains(&oldest) && field.versions().contains(&newest);
            if in_all && body.get(field.name()).is_none() {
                body.set(field.name(), value);
            }
        }
    }

    /// Refuses a body that no version takes, before anything is sent.
    fn read_body(&self) -> Result<Value> {
        let mut text = self.body.clone().into_bytes();
        if text == b"-" {
            text.clear();
            let mut stdin = std::io::stdin().take(LONGEST_INPUT as u64 + 1);
            stdin.read_to_end(&mut text).context("cannot read standard input")?;
        }
        if text.len() > LONGEST_INPUT {
            return Err(usage("the body is longer than 128 MiB"));
        }
        check_size(&text).map_err(|error| usage(format!("the body is too large: {error}")))?;
        let json =
            serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))
                .map_err(|error| usage(format!("the body is not JSON: {error}")))?;
        let layout = self.api.request();
        let body = from_json(layout, &json).map_err(|error| usage(error.to_string()))?;
        let versions = self.api_version.map_or(layout.versions(), |version| version..=version);
        // The version that knows most of the names has the most telling complaint.
        let known = |version: &i16| known_names(layout.fields(), &body, *version);
        let closest = versions.clone().max_by_key(known).unwrap_or_default();
        match layout.encode(&body, closest) {
            Err(error) if !versions.clone().any(|each| layout.encode(&body, each).is_ok()) => {
                let version = self.api_version.filter(|asked| layout.versions().contains(asked));
                let version = version.map_or(String::new(), |it| format!(" --api-version {it}"));
                Err(usage(format!("{error}\nSee `klamm explain {}{version}`.", self.api.name())))
            }
            _ => Ok(body),
        }
    }
}

/// The innermost error codes, each of which is the outcome of one item.
fn item_codes(value: &Value) -> Vec<i64> {
    let inner = Vec::from_iter(children(value).flat_map(item_codes));
    if inner.is_empty() { Vec::from_iter(int(value, "ErrorCode")) } else { inner }
}

fn known_names(fields: &[klamm::wire::Field], value: &Value, version: i16) -> usize {
    if let Some(elements) = value.as_array() {
        return elements.iter().map(|element| known_names(fields, element, version)).sum();
    }
    let present = fields.iter().filter(|field| field.versions().contains(&version));
    let given = present.filter_map(|field| Some((field.fields(), value.get(field.name())?)));
    given.map(|(fields, value)| 1 + known_names(fields, value, version)).sum()
}
