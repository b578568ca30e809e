//! Removing the groups and topics that a command made for itself.

use std::time::Duration;

use anyhow::Context;
use klamm::admin::Admin;
use klamm::{ErrorCode, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::ending::for_each;
use crate::failure::Result;

const PAUSE: Duration = Duration::from_millis(100);

/// Removes all that it can, and names what stays. Members have `patience` to leave their groups.
pub(crate) async fn remove(
    admin: &Admin,
    groups: impl IntoIterator<Item = String>,
    topics: impl IntoIterator<Item = String>,
    patience: Duration,
) -> Result {
    // Kafka can take 30 s over a share group whose topic has just gone, so groups are tried first.
    // The topics do not wait for members, as an interrupt may not leave the time for that.
    let mut remaining = Vec::new();
    for group in groups {
        if delete_group(admin, &group, Instant::now()).await.is_err() {
            remaining.push(group);
        }
    }
    let topics = for_each(topics, async |topic| match admin.delete_topic(&topic).await {
        Err(error) if error.kind() == ErrorKind::UnknownTopic => Ok(()),
        deleted => deleted.with_context(|| format!("the topic {topic} stays")),
    });
    let (topics, deadline) = (topics.await, Instant::now() + patience);
    let groups = for_each(remaining, async |group| {
        let deleted = delete_group(admin, &group, deadline).await;
        deleted.with_context(|| format!("the group {group} stays"))
    });
    topics.and(groups.await)
}

async fn delete_group(admin: &Admin, group: &str, deadline: Instant) -> klamm::Result<()> {
    while let Err(error) = admin.delete_group(group).await {
        match error.code() {
            Some(ErrorCode::GROUP_ID_NOT_FOUND) => break,
            Some(ErrorCode::NON_EMPTY_GROUP) if Instant::now() < deadline => sleep(PAUSE).await,
            _ => return Err(error),
        }
    }
    Ok(())
}
