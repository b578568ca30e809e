//! Access control lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    DescribeAclsRequest, DescribeAclsResponse,
};

use super::route::{Admin, Recipient};
use crate::error::{Error, ErrorCode, Result};
use crate::wire::call::text;

const ANY: i8 = 1;
const DENY: i8 = 2;
const ALLOW: i8 = 3;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;

/// An enum whose variants have Kafka's names, and its numbers on the wire.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $number:literal,)+ }) => {
        $(#[$doc])*
        ///
        /// It prints as its name, and parses from that in any letter case, with or without `-` and `_`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $name {
            /// One that this library has no name for. A broker refuses it.
            Unknown = 0,
            $($(#[$about])* $variant = $number,)+
        }

        impl $name {
            const KNOWN: &[Self] = &[$(Self::$variant),+];

            fn of(number: i8) -> Self {
                Self::KNOWN.iter().copied().find(|it| *it as i8 == number).unwrap_or(Self::Unknown)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                let plain = name.trim().replace(['-', '_'], "");
                let is_it = |it: &Self| it.to_string().eq_ignore_ascii_case(&plain);
                Self::KNOWN.iter().copied().find(is_it).ok_or_else(|| {
                    Error::invalid_input(format!("{name:?} is none of {:?}", Self::KNOWN))
                })
            }
        }
    };
}

numbered! {
    /// The kind of thing that an [`Acl`] is about.
    ResourceType {
        /// A topic.
        Topic = 2,
        /// A group of any type.
        Group = 3,
        /// The cluster, whose name is `kafka-cluster`.
        Cluster = 4,
        /// A transactional id.
        TransactionalId = 5,
        /// A delegation token.
        DelegationToken = 6,
        /// A user, for whom others may make tokens.
        User = 7,
    }
}

numbered! {
    /// What an [`Acl`] allows or denies.
    AclOperation {
        /// Every operation.
        All = 2,
        /// Fetching from a topic, or being a member of a group.
        Read = 3,
        /// Producing to a topic, or using a transactional id.
        Write = 4,
        /// Creating a topic.
        Create = 5,
        /// Deleting a topic, its records or a group.
        Delete = 6,
        /// Adding partitions, or on the cluster changing ACLs, users and replicas.
        Alter = 7,
        /// Seeing that it exists. An allowed `Read`, `Write`, `Delete` or `Alter` includes it.
        Describe = 8,
        /// Acting as a broker.
        ClusterAction = 9,
        /// Reading settings.
        DescribeConfigs = 10,
        /// Changing settings.
        AlterConfigs = 11,
        /// Producing with idempotence, which brokers before 2.8 ask for.
        IdempotentWrite = 12,
        /// Making delegation tokens for a user.
        CreateTokens = 13,
        /// Seeing a user's delegation tokens.
        DescribeTokens = 14,
        /// Taking part in a two-phase commit (KIP-939).
        TwoPhaseCommit = 15,
    }
}

/// One access rule.
///
/// ```
/// use klamm::admin::{Acl, AclOperation, ResourceType};
///
/// let acl = Acl::allow("User:billing", AclOperation::Read, ResourceType::Topic, "orders-").prefixed();
/// assert!(acl.applies_to("orders-eu"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[doc(alias = "AclBinding")]
pub struct Acl {
    /// The kind of thing that it is about.
    pub resource_type: ResourceType,
    /// That thing's name, or `*` for all of the kind.
    pub name: String,
    /// Whether it is about every name that starts so.
    pub prefixed: bool,
    /// Whom it is about, such as `User:billing`, or `User:*` for all.
    pub principal: String,
    /// The IP address that they connect from, or `*` for any.
    pub host: String,
    /// What they may or may not do.
    pub operation: AclOperation,
    /// Whether it allows. One that denies overrides all that allow.
    pub allows: bool,
}

impl Acl {
    /// Allows an operation, from any host.
    pub fn allow(
        principal: impl Into<String>,
        operation: AclOperation,
        resource_type: ResourceType,
        name: impl Into<String>,
    ) -> Self {
        let (name, principal, host) = (name.into(), principal.into(), "*".to_owned());
        Self { resource_type, name, prefixed: false, principal, host, operation, allows: true }
    }

    /// Denies an operation, from any host.
    pub fn deny(
        principal: impl Into<String>,
        operation: AclOperation,
        resource_type: ResourceType,
        name: impl Into<String>,
    ) -> Self {
        Self { allows: false, ..Self::allow(principal, operation, resource_type, name) }
    }

    /// Makes it a rule for every name that starts with its own.
    #[must_use]
    pub fn prefixed(self) -> Self {
        Self { prefixed: true, ..self }
    }

    /// Whether it holds for the resource of its kind with this name.
    pub fn applies_to(&self, name: &str) -> bool {
        match self.prefixed {
            true => name.starts_with(&self.name),
            false => self.name == name || self.name == "*",
        }
    }

    fn pattern_type(&self) -> i8 {
        if self.prefixed { PREFIXED } else { LITERAL }
    }

    fn permission_type(&self) -> i8 {
        if self.allows { ALLOW } else { DENY }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource_type, name, principal, host, operation, .. } = self;
        let verb = if self.allows { "allow" } else { "deny" };
        let prefix = if self.prefixed { " prefix" } else { "" };
        write!(f, "{verb} {principal} from {host} to {operation} {resource_type}{prefix} {name}")
    }
}

impl Admin {
    /// Every ACL, in order. A cluster with no authorizer is an error with the code `SECURITY_DISABLED`.
    #[doc(alias = "describeAcls")]
    pub async fn list_acls(&self) -> Result<Vec<Acl>> {
        let everything = DescribeAclsRequest::default()
            .with_resource_type_filter(ANY)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        self.ask(Recipient::Any, everything, read_acls).await
    }

    /// Adds ACLs, with a result for each. One that exists already is no error. Brokers apply them a
    /// moment after this returns.
    #[doc(alias = "createAcls")]
    pub async fn create_acls(
        &self,
        acls: impl IntoIterator<Item = Acl>,
    ) -> BTreeMap<Acl, Result<()>> {
        let acls = Vec::from_iter(BTreeSet::from_iter(acls));
        let creations = acls.iter().map(|acl| {
            AclCreation::default()
                .with_resource_type(acl.resource_type as i8)
                .with_resource_name(text(&acl.name))
                .with_resource_pattern_type(acl.pattern_type())
                .with_principal(text(&acl.principal))
                .with_host(text(&acl.host))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission_type())
        });
        let request = CreateAclsRequest::default().with_creations(creations.collect());
        let read = |acls: &[Acl], reply: CreateAclsResponse| {
            let results = reply.results.iter();
            let results = results.map(|it| check(it.error_code, it.error_message.as_deref()));
            Ok(acls.iter().cloned().zip(results).collect())
        };
        name_each(self.change_each(acls, request, read).await)
    }

    /// Removes exactly these ACLs, with a result for each. One that does not exist is no error.
    #[doc(alias = "deleteAcls")]
    pub async fn delete_acls(
        &self,
        acls: impl IntoIterator<Item = Acl>,
    ) -> BTreeMap<Acl, Result<()>> {
        let acls = Vec::from_iter(BTreeSet::from_iter(acls));
        let filters = acls.iter().map(|acl| {
            DeleteAclsFilter::default()
                .with_resource_type_filter(acl.resource_type as i8)
                .with_resource_name_filter(Some(text(&acl.name)))
                .with_pattern_type_filter(acl.pattern_type())
                .with_principal_filter(Some(text(&acl.principal)))
                .with_host_filter(Some(text(&acl.host)))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission_type())
        });
        let request = DeleteAclsRequest::default().with_filters(filters.collect());
        let read = |acls: &[Acl], reply: DeleteAclsResponse| {
            let results = reply.filter_results.iter().map(|filter| {
                check(filter.error_code, filter.error_message.as_deref())?;
                let mut matches = filter.matching_acls.iter();
                matches.try_for_each(|it| check(it.error_code, it.error_message.as_deref()))
            });
            Ok(acls.iter().cloned().zip(results).collect())
        };
        name_each(self.change_each(acls, request, read).await)
    }
}

fn name_each(mut results: BTreeMap<Acl, Result<()>>) -> BTreeMap<Acl, Result<()>> {
    for (acl, result) in &mut results {
        *result = result.clone().map_err(|error| error.context(acl));
    }
    results
}

fn check(code: i16, message: Option<&str>) -> Result<()> {
    Error::check_explained(code, message).map_err(|error| match error.code() {
        Some(ErrorCode::SECURITY_DISABLED) => {
            error.hint("the brokers need an authorizer.class.name")
        }
        _ => error,
    })
}

fn read_acls(reply: DescribeAclsResponse) -> Result<Vec<Acl>> {
    check(reply.error_code, reply.error_message.as_deref())?;
    let mut acls = Vec::new();
    for resource in &reply.resources {
        acls.extend(resource.acls.iter().map(|entry| Acl {
            resource_type: ResourceType::of(resource.resource_type),
            name: resource.resource_name.to_string(),
            prefixed: resource.pattern_type == PREFIXED,
            principal: entry.principal.to_string(),
            host: entry.host.to_string(),
            operation: AclOperation::of(entry.operation),
            allows: entry.permission_type == ALLOW,
        }));
    }
    acls.sort();
    Ok(acls)
}
