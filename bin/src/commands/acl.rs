//! `klamm acl`

use std::collections::BTreeSet;

use anyhow::ensure;
use klamm::admin::AclOperation::{All, Create, Describe, IdempotentWrite, Read, Write};
use klamm::admin::{Acl, AclOperation, Admin, ResourceType};
use serde_json::{Value, json};

use crate::change::{Consent, Plan, await_news};
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::ui::{self, Columns, Rows};

const EXAMPLES: &str = "\
Examples:
  klamm acl list --topic orders --resource-pattern-type match     All that apply to this topic
  klamm acl create --allow-principal User:shop --producer --topic orders --transactional-id shop-1
  klamm acl create --allow-principal User:billing --consumer --topic orders --group billing
  klamm acl create --deny-principal User:intern --operation Read --topic hr- --prefixed
  klamm acl delete --allow-principal User:billing --topic orders

The flags are those of kafka-acls.sh. In list and delete, what is left out matches everything.";

const COLUMNS: Columns = &[
    ("RESOURCE", "resource_type"),
    ("NAME", "name"),
    ("PATTERN", "pattern_type"),
    ("PERMISSION", "permission"),
    ("PRINCIPAL", "principal"),
    ("OPERATION", "operation"),
    ("HOST", "host"),
];

/// List, create and delete access rules
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct AclArgs {
    #[command(subcommand)]
    action: AclAction,
}

#[derive(clap::Subcommand)]
enum AclAction {
    /// List the ACLs that match
    List(Rules),
    /// Add an ACL for each principal, host, operation and resource
    #[command(alias = "add")]
    Create {
        #[command(flatten)]
        rules: Rules,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove the ACLs that match
    #[command(alias = "remove")]
    Delete {
        #[command(flatten)]
        rules: Rules,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct Rules {
    /// A topic, or '*' for all; repeatable, as are the other names
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// A group, or '*'
    #[arg(long, value_name = "ID")]
    group: Vec<String>,
    /// A transactional id, or '*'
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
    /// A delegation token, or '*'
    #[arg(long, value_name = "ID")]
    delegation_token: Vec<String>,
    /// A user for whom others may make tokens
    #[arg(long, value_name = "USER")]
    user_principal: Vec<String>,
    /// How to match the names. With match, list and delete find every ACL that applies to a name
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    resource_pattern_type: Option<Pattern>,
    /// The same as --resource-pattern-type prefixed
    #[arg(long, conflicts_with = "resource_pattern_type")]
    prefixed: bool,
    /// Whom to allow, such as User:billing
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    allow_principal: Vec<String>,
    /// Whom to deny
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    deny_principal: Vec<String>,
    /// In list and delete: a principal, whether it is allowed or denied
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    principal: Vec<String>,
    /// The IP address that is allowed [default: any]
    #[arg(long, value_name = "ADDRESS", requires = "allow_principal")]
    allow_host: Vec<String>,
    /// The IP address that is denied [default: any]
    #[arg(long, value_name = "ADDRESS", requires = "deny_principal")]
    deny_host: Vec<String>,
    /// Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs, ClusterAction
    /// and so on [default: All]
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with_all = ["producer", "consumer"])]
    operation: Vec<AclOperation>,
    /// Write, Describe and Create on the topics, and Write and Describe on the transactional ids
    #[arg(long, requires = "topic")]
    producer: bool,
    /// With --producer, IdempotentWrite on the cluster, for brokers before 2.8
    #[arg(long, requires = "producer")]
    idempotent: bool,
    /// Read and Describe on the topics, and Read on the groups
    #[arg(long, requires_all = ["topic", "group"])]
    consumer: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Pattern {
    Literal,
    Prefixed,
    Any,
    Match,
}

impl AclArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let connect = async || anyhow::Ok(globals.connect().await?.admin());
        match self.action {
            AclAction::List(rules) => {
                let acls = rules.find(&connect().await?).await?;
                Rows::new(COLUMNS, acls.iter().map(object)).print(globals.json, "no ACL matches")
            }
            AclAction::Create { rules, consent } => {
                let acls = rules.spell_out()?;
                change(&connect().await?, acls, true, &consent, globals).await
            }
            AclAction::Delete { rules, consent } => {
                if rules.resources().is_empty() && !rules.names_principals() {
                    return Err(usage(
                        "name the resource or the principal whose ACLs should be deleted",
                    ));
                }
                let admin = connect().await?;
                let acls = rules.find(&admin).await?;
                // To succeed would say that an access is gone which may well be there.
                ensure!(
                    !acls.is_empty(),
                    "no ACL matches; `klamm acl list` shows those that exist"
                );
                change(&admin, acls, false, &consent, globals).await
            }
        }
    }
}

async fn change(
    admin: &Admin,
    acls: BTreeSet<Acl>,
    create: bool,
    consent: &Consent,
    globals: &Globals,
) -> Result {
    let (verb, done) = if create { ("Create", "created") } else { ("Delete", "deleted") };
    let plan = Plan {
        columns: COLUMNS,
        items: acls.iter().map(object).collect(),
        question: Some(format!("{verb} {}?", ui::counted(acls.len() as u64, "ACL"))),
        words: ["ACL", done],
    };
    let work = async {
        let results =
            if create { admin.create_acls(acls).await } else { admin.delete_acls(acls).await };
        await_news(async || {
            let shown = admin.list_acls().await?;
            let mut made = results.iter().filter(|(_, result)| result.is_ok());
            Ok(made.all(|(acl, _)| shown.binary_search(acl).is_ok() == create))
        })
        .await;
        results.into_values().collect()
    };
    consent.carry_out(globals, plan, work).await
}

impl Rules {
    fn resources(&self) -> Vec<(ResourceType, &str)> {
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
            (ResourceType::DelegationToken, &self.delegation_token),
            (ResourceType::User, &self.user_principal),
        ];
        let named =
            named.into_iter().flat_map(|(kind, all)| all.iter().map(move |it| (kind, &**it)));
        let cluster = (ResourceType::Cluster, "kafka-cluster");
        named.chain((self.cluster || self.idempotent).then_some(cluster)).collect()
    }

    /// The cluster has one name, which is no prefix.
    fn pattern(&self, kind: ResourceType) -> Pattern {
        match self.resource_pattern_type.or(self.prefixed.then_some(Pattern::Prefixed)) {
            Some(Pattern::Prefixed) if kind == ResourceType::Cluster => Pattern::Literal,
            None if self.resources().is_empty() => Pattern::Any,
            pattern => pattern.unwrap_or(Pattern::Literal),
        }
    }

    /// The operations that the flags name for a kind of resource, or `None` if they name none at all.
    fn operations(&self, kind: ResourceType) -> Option<Vec<AclOperation>> {
        let (producer, consumer): (&[_], &[_]) = match kind {
            ResourceType::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceType::Group => (&[], &[Read]),
            ResourceType::TransactionalId => (&[Write, Describe], &[]),
            ResourceType::Cluster if self.idempotent => (&[IdempotentWrite], &[]),
            _ => (&[], &[]),
        };
        let mut operations = self.operation.clone();
        operations.extend(producer.iter().filter(|_| self.producer));
        operations.extend(consumer.iter().filter(|_| self.consumer));
        (self.producer || self.consumer || !operations.is_empty()).then_some(operations)
    }

    fn names_principals(&self) -> bool {
        [&self.allow_principal, &self.deny_principal, &self.principal]
            .iter()
            .any(|it| !it.is_empty())
    }

    /// The principals and hosts that are allowed, or denied.
    fn side(&self, allows: bool) -> (&[String], &[String]) {
        match allows {
            true => (&self.allow_principal, &self.allow_host),
            false => (&self.deny_principal, &self.deny_host),
        }
    }

    async fn find(&self, admin: &Admin) -> Result<BTreeSet<Acl>> {
        let resources = self.resources();
        let matches = |acl: &Acl| {
            let pattern = self.pattern(acl.resource_type);
            let is_named = |(kind, name): &(ResourceType, &str)| {
                *kind == acl.resource_type
                    && if pattern == Pattern::Match {
                        acl.applies_to(name)
                    } else {
                        acl.name == *name
                    }
            };
            let (principals, hosts) = self.side(acl.allows);
            let is_whose = self.principal.contains(&acl.principal)
                || principals.contains(&acl.principal)
                    && (hosts.is_empty() || hosts.contains(&acl.host));
            (resources.is_empty() || resources.iter().any(is_named))
                && pattern != if acl.prefixed { Pattern::Literal } else { Pattern::Prefixed }
                && (is_whose || !self.names_principals())
                && self.operations(acl.resource_type).is_none_or(|it| it.contains(&acl.operation))
        };
        Ok(admin.list_acls().await?.into_iter().filter(matches).collect())
    }

    fn spell_out(&self) -> Result<BTreeSet<Acl>> {
        if self.resources().is_empty() {
            return Err(usage(
                "name a resource, with --topic, --group, --transactional-id or --cluster",
            ));
        }
        if !self.names_principals() || !self.principal.is_empty() {
            return Err(usage(
                "say whom the ACL is for, with --allow-principal or --deny-principal",
            ));
        }
        let mut acls = BTreeSet::new();
        for (kind, name) in self.resources() {
            let operations = self.operations(kind).unwrap_or(vec![All]);
            let pattern = self.pattern(kind);
            check(kind, name, pattern, &operations)?;
            for allows in [true, false] {
                let ((principals, hosts), any) = (self.side(allows), ["*".to_owned()]);
                let hosts = if hosts.is_empty() { &any } else { hosts };
                for (principal, host) in
                    principals.iter().flat_map(|it| hosts.iter().map(move |h| (it, h)))
                {
                    acls.extend(operations.iter().map(|operation| {
                        let mut acl = Acl::allow(principal, *operation, kind, name);
                        (acl.allows, acl.prefixed) = (allows, pattern == Pattern::Prefixed);
                        acl.host.clone_from(host);
                        acl
                    }));
                }
            }
        }
        Ok(acls)
    }
}

/// A broker would store these, and they would never hold.
fn check(kind: ResourceType, name: &str, pattern: Pattern, operations: &[AclOperation]) -> Result {
    use AclOperation::*;
    let possible: &[_] = match kind {
        ResourceType::Topic => {
            &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
        }
        ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Cluster => &[
            Create,
            Alter,
            Describe,
            ClusterAction,
            DescribeConfigs,
            AlterConfigs,
            IdempotentWrite,
        ],
        ResourceType::TransactionalId => &[Write, Describe, TwoPhaseCommit],
        ResourceType::User => &[CreateTokens, DescribeTokens],
        _ => &[Describe],
    };
    let impossible = operations.iter().find(|it| **it != All && !possible.contains(it));
    Err(usage(match (pattern, impossible) {
        (Pattern::Any | Pattern::Match, _) => "a new ACL is either literal or prefixed".to_owned(),
        (_, Some(operation)) => format!("a {kind} has no operation {operation}, only {possible:?}"),
        _ if operations.is_empty() => {
            format!("--producer or --consumer gives no right to the {kind} {name}")
        }
        (Pattern::Prefixed, _) if name.ends_with('*') => {
            format!("write the prefix {name} without its *")
        }
        _ if name.len() > 1 && name.ends_with('*') => {
            format!("{name} is no wildcard; leave out the *, and add --prefixed")
        }
        _ => return Ok(()),
    }))
}

fn principal(text: &str) -> Result<String, String> {
    match text.trim().split_once(':') {
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() => Ok(text.trim().to_owned()),
        _ => Err("a principal has a type and a name, as in User:billing".to_owned()),
    }
}

fn object(acl: &Acl) -> Value {
    json!({
        "resource_type": acl.resource_type.to_string(),
        "name": acl.name,
        "pattern_type": if acl.prefixed { "prefixed" } else { "literal" },
        "permission": if acl.allows { "allow" } else { "deny" },
        "principal": acl.principal,
        "operation": acl.operation.to_string(),
        "host": acl.host,
    })
}
