//! A broker with an authorizer, and the rights of one of its users.

use std::sync::LazyLock;

use klamm::admin::RawRequest;
use klamm::wire::{Api, Value};
use klamm::{Client, Properties};
use klamm_fixtures::{Listener, Mechanism, Sandbox, User};

use crate::{Kafka, eventually};

const RESOURCES: [(&str, i8); 4] =
    [("topic", 2), ("group", 3), ("cluster", 4), ("transactional-id", 5)];
const OPERATIONS: [(&str, i8); 7] = [
    ("read", 3),
    ("write", 4),
    ("create", 5),
    ("delete", 6),
    ("alter", 7),
    ("describe", 8),
    ("alter-configs", 11),
];

impl Kafka {
    /// A shared broker with ACLs. Its plain [`client`](Self::client) may do everything.
    pub fn with_authorizer() -> &'static Self {
        static SHARED: LazyLock<Kafka> =
            LazyLock::new(|| Kafka::start(Sandbox::builder().security(true)));
        &SHARED
    }

    /// The settings of the user that [`add_acl`](Self::add_acl) is about.
    pub fn restricted_properties(&self) -> String {
        let security = self.sandbox.security().unwrap();
        security.client_properties(Listener::SaslPlaintext, Mechanism::Plain, User::WITHOUT_RIGHTS)
    }

    /// A client of that user.
    pub async fn restricted_client(&self) -> Client {
        let properties = Properties::parse(self.restricted_properties()).unwrap();
        Client::builder().properties(&properties).unwrap().connect().await.unwrap()
    }

    /// Adds an ACL such as `allow read topic orders` or `deny describe group billing-*`, and waits
    /// until it holds.
    pub async fn add_acl(&self, acl: &str) {
        let [permission, operation, resource, name] = acl.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{acl:?} is not four words");
        };
        let number = |table: &[(&str, i8)], word| table.iter().find(|it| it.0 == word).unwrap().1;
        let prefix = name.strip_suffix('*').filter(|prefix| !prefix.is_empty());
        let both = Value::empty()
            .with("Operation", number(&OPERATIONS, operation))
            .with("PermissionType", number(&[("deny", 2), ("allow", 3)], permission));
        let creation = (both.clone())
            .with("ResourceType", number(&RESOURCES, resource))
            .with("ResourceName", prefix.unwrap_or(name))
            .with("ResourcePatternType", if prefix.is_some() { 4 } else { 3 })
            .with("Principal", format!("User:{}", User::WITHOUT_RIGHTS.name()))
            .with("Host", "*");
        let filter = both
            .with("ResourceTypeFilter", number(&RESOURCES, resource))
            .with("ResourceNameFilter", prefix.unwrap_or(name))
            .with("PatternTypeFilter", 1)
            .with("PrincipalFilter", Value::Null)
            .with("HostFilter", Value::Null);
        let admin = self.client().await.admin();
        let ask = async |api, body| {
            admin.request(RawRequest::new(Api::from_name(api).unwrap(), body)).await.unwrap().body
        };
        ask("CreateAcls", Value::empty().with("Creations", vec![creation])).await;
        eventually("the ACL holds", async || {
            ask("DescribeAcls", filter.clone()).await.get("Resources[0]").is_some()
        })
        .await;
    }
}
