//! Saying what a consumer waits for, when it might seem to hang.

use klamm::ConsumerHandle;
use klamm::admin::Admin;

use crate::ui::counted;

/// Where the command ends, if anywhere.
pub(super) struct Goal {
    /// The offset before which it stops.
    pub(super) stop: Option<i64>,
    /// How many more records `-c` asks for.
    pub(super) records: Option<u64>,
}

/// `None` for a reader that only follows a quiet topic.
pub(super) async fn reason(admin: &Admin, consumer: &ConsumerHandle, goal: Goal) -> Option<String> {
    let partitions = consumer.assignment();
    if partitions.is_empty() {
        return Some("waiting for the group to assign partitions".to_owned());
    }
    let (watermarks, lag) = (admin.watermarks_by_partition(partitions).await, consumer.lag());
    let mut short = Vec::new();
    for (name, marks) in watermarks {
        let marks = match marks {
            Ok(marks) => marks,
            Err(error) => return Some(format!("waiting for {name}: {error}")),
        };
        let is_wanted = goal.stop.is_none_or(|stop| marks.last_stable < stop);
        if marks.last_stable < marks.high
            && is_wanted
            && lag.contains_key(&name)
            && consumer.position(&name).await.is_ok_and(|position| position < marks.high)
        {
            return Some(format!(
                "waiting for the open transaction at offset {} of {name}",
                marks.last_stable
            ));
        }
        short.extend(goal.stop.filter(|stop| marks.high < *stop).map(|it| (name, marks.high, it)));
    }
    let Some((name, end, stop)) = short.first() else {
        let more = counted(goal.records?, "more record");
        return Some(format!("waiting for {more}; -e would stop at the end"));
    };
    let others = match short.len() - 1 {
        0 => String::new(),
        count => format!(", and for {}", counted(count as u64, "more partition")),
    };
    Some(format!(
        "waiting for {name}, which ends at offset {end}, to reach {stop}{others}; -e would stop at \
         the end"
    ))
}
