//! Finding groups, for the commands that look at many.

use klamm::ErrorCode;
use klamm::admin::{Admin, GroupDescription};

use crate::failure::Result;
use crate::lookup;

pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A result for each named group, or else for every group.
pub(crate) async fn describe(
    admin: &Admin,
    named: &[String],
) -> Result<Vec<Result<GroupDescription>>> {
    let mut ids = named.to_vec();
    let mut groups = Vec::new();
    if named.is_empty() {
        let (listed, topics) = tokio::try_join!(admin.list_groups(), admin.list_topics())?;
        ids.extend(listed.into_iter().map(|group| group.id));
        let log = topics.iter().filter(|topic| topic.name == OFFSETS_TOPIC);
        let mut log = log.flat_map(|topic| &topic.partitions);
        if let Some(offline) = log.find(|partition| partition.leader.is_none()) {
            let name = format!("{OFFSETS_TOPIC}-{}", offline.partition);
            groups.push(Err(anyhow::anyhow!("{name} has no leader, so its groups are missing")));
        }
    }
    for (id, group) in admin.describe_groups(ids).await {
        match group {
            // It was deleted after it was listed.
            Err(error) if is_unknown(&error) && named.is_empty() => {}
            Err(error) if is_unknown(&error) => {
                let hint = similar(admin, &id).await.map(|hint| format!("; {hint}"));
                groups.push(Err(anyhow::anyhow!("{error}{}", hint.unwrap_or_default())));
            }
            group => groups.push(group.map_err(Into::into)),
        }
    }
    Ok(groups)
}

pub(crate) fn is_unknown(error: &klamm::Error) -> bool {
    error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND)
}

/// `did you mean billing?`, if some group has nearly this id.
pub(crate) async fn similar(admin: &Admin, id: &str) -> Option<String> {
    let listed = admin.list_groups().await.ok()?;
    lookup::suggest(id, listed.iter().map(|group| &*group.id))
}
