//! What a lesson shows besides frames. In a recording, each is an event between the frames.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm::TopicPartition;
use klamm::admin::Watermarks;
use klamm::wire::{Batch, Batches};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::failure::Result;
use crate::stored::Pieced;
use crate::traffic::bytes::ByteRun;

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Beat {
    Question(Question),
    Say { text: String },
    Bytes { labels: Vec<ByteRun> },
    Log(LogExcerpt),
    Table { header: Vec<String>, rows: Vec<Vec<String>> },
    Answer(Conclusion),
}

/// The first beat, which also tells where and when the lesson ran.
#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    pub(super) text: String,
    pub(super) cluster: String,
    pub(super) date: String,
    pub(super) replay: bool,
}

impl Question {
    pub(super) fn origin(&self) -> String {
        let Self { cluster, date, .. } = self;
        match self.replay {
            true => format!("This is a recording of a real run on {cluster}, from {date}."),
            false => format!("A live run on {cluster}."),
        }
    }
}

/// The last beat.
#[derive(Serialize, Deserialize)]
pub(super) struct Conclusion {
    pub(super) text: String,
    /// The figures that the text is made from.
    pub(super) observed: Json,
    /// The file that implements the rule.
    pub(super) source: String,
}

impl Conclusion {
    pub(super) fn new(text: String, observed: Json) -> Self {
        Self { text, observed, source: String::new() }
    }

    pub(super) fn pointer(&self) -> String {
        format!("The rule is in `{}`.", self.source)
    }
}

/// The whole of a partition at one moment.
#[derive(Serialize, Deserialize)]
pub(super) struct LogExcerpt {
    pub(super) topic: String,
    pub(super) partition: i32,
    #[serde(rename = "last_stable_offset")]
    pub(super) last_stable: i64,
    pub(super) high_watermark: i64,
    /// In base64, as they are stored.
    batches: String,
}

impl LogExcerpt {
    pub(super) fn new(name: &TopicPartition, marks: Watermarks, batches: &[Batch]) -> Self {
        let bytes: Vec<u8> = batches.iter().flat_map(|batch| batch.bytes()).copied().collect();
        Self {
            topic: name.topic().to_owned(),
            partition: name.partition(),
            last_stable: marks.last_stable,
            high_watermark: marks.high,
            batches: STANDARD.encode(bytes),
        }
    }

    pub(super) fn stored(&self) -> Result<Pieced> {
        let mut partition = Pieced::default();
        for batch in Batches::new(STANDARD.decode(&self.batches)?.into()) {
            partition.add(batch?);
        }
        Ok(partition)
    }
}
