//! Whether the ACLs let this user at the topic, the group and the transactional id.
//!
//! Any broker can say: it asks its authorizer before it looks whether it is the coordinator.

use klamm::admin::{Admin, RawRequest};
use klamm::wire::{Api, Value};
use klamm::{ErrorCode, Properties};

use super::report::{Finding, Report};
use crate::failure::Result;

/// Their bits in a reply's authorized operations.
const READ_AND_WRITE: [(&str, u32); 2] = [("Read", 3), ("Write", 4)];

pub(super) struct Access<'a> {
    pub(super) admin: &'a Admin,
    pub(super) properties: &'a Properties,
}

impl Access<'_> {
    /// Tells whether all of them may be described, which any other right includes.
    pub(super) async fn check(
        &self,
        topic: Option<&str>,
        group: Option<&str>,
        report: &mut Report,
    ) -> Result<bool> {
        let mut denied = Vec::new();
        if let Some(topic) = topic {
            let body = Value::empty()
                .with("Topics", vec![Value::empty().with("Name", topic)])
                .with("AllowAutoTopicCreation", false)
                .with("IncludeTopicAuthorizedOperations", true);
            let reply = self.ask("Metadata", body).await;
            let allowed = reply.get("Topics[0].TopicAuthorizedOperations").and_then(Value::as_int);
            let lacks =
                |bit| allowed.is_some_and(|allowed| allowed >= 0 && allowed >> bit & 1 == 0);
            let missing = READ_AND_WRITE.iter().filter(|(_, bit)| lacks(*bit));
            let missing = Vec::from_iter(missing.map(|(operation, _)| *operation));
            if is_denied(&reply) {
                denied.push(("topic", topic, &["Read", "Write"][..]));
            } else if !missing.is_empty() && reply.contains("ErrorCode", 0) {
                let operations = missing.join(" or ").to_lowercase();
                let note = Finding::note("acl", format!("this user may not {operations} {topic}"));
                report.add(self.with_grant(note, "topic", topic, &missing))?;
            }
        }
        if let Some(group) = group.or(self.properties.get("group.id")) {
            let body = Value::empty().with("Groups", vec![Value::from(group)]);
            if is_denied(&self.ask("DescribeGroups", body).await) {
                denied.push(("group", group, &["Read"]));
            }
        }
        if let Some(id) = self.properties.get("transactional.id") {
            let body = Value::empty().with("TransactionalIds", vec![Value::from(id)]);
            if is_denied(&self.ask("DescribeTransactions", body).await) {
                denied.push(("transactional-id", id, &["Write"]));
            }
        }
        for (resource, name, operations) in &denied {
            let summary = format!("no ACL lets this user see or use the {resource} {name}");
            report.add(self.with_grant(self.problem(summary), resource, name, operations))?;
        }
        Ok(denied.is_empty())
    }

    /// A broker leaves out the topics that a user may not see, so an empty list proves nothing.
    pub(super) async fn check_empty_cluster(&self, report: &mut Report) -> Result {
        let body = Value::empty().with("IncludeClusterAuthorizedOperations", true);
        if !self.ask("DescribeCluster", body).await.contains("ClusterAuthorizedOperations", 0) {
            return Ok(());
        }
        let summary = "this user sees no topic, and may not describe the cluster".to_owned();
        report.add(self.problem(summary).explain(
            "The cluster has ACLs, which hide topics from those who have no right to them. Give doctor \
             a topic's name to see which ACL it needs.",
        ))
    }

    /// A question that goes unanswered is no sign of an ACL, and other checks report it.
    async fn ask(&self, api: &str, body: Value) -> Value {
        let request = RawRequest::new(Api::from_name(api).expect("it is in the table"), body);
        self.admin.request(request).await.map_or(Value::empty(), |reply| reply.body)
    }

    fn problem(&self, summary: String) -> Finding {
        let logins = ["sasl.username", "ssl.keystore.location", "ssl.certificate.location"];
        let login = logins.into_iter().find(|name| self.properties.get(name).is_some());
        let finding = Finding::problem("acl", summary).fact("failed_step", "ACL");
        finding.blame(self.properties, &[login.unwrap_or("security.protocol")])
    }

    fn with_grant(
        &self,
        finding: Finding,
        resource: &str,
        name: &str,
        operations: &[&str],
    ) -> Finding {
        // Only the broker knows what it makes of a certificate or a token.
        let user = self.properties.get("sasl.username").unwrap_or("NAME");
        let (principal, flag) = (format!("User:{user}"), format!("--{resource}"));
        let mut words = vec!["klamm", "acl", "create", "--allow-principal", &principal];
        words.extend(operations.iter().flat_map(|operation| ["--operation", operation]));
        let grant = shlex::try_join(words.into_iter().chain([&flag, name])).unwrap_or_default();
        let finding = finding.explain(format!("An administrator can allow it with: {grant}"));
        finding.fact("resource", resource).fact("name", name).fact("operations", operations)
    }
}

fn is_denied(reply: &Value) -> bool {
    let refusals = [
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ErrorCode::GROUP_AUTHORIZATION_FAILED,
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ];
    let mut codes = reply.find_all("ErrorCode").into_iter().filter_map(Value::as_int);
    codes.any(|code| refusals.contains(&ErrorCode::new(code as i16)))
}
