//! The topic on the destination that says how far each copy between clusters is, and who runs it.
//!
//! Two instances may have different transactional ids, so neither fences the other by starting. Instead
//! each writes a claim, and the log puts the claims in order. An instance fences the ids of all earlier
//! claims before it reads the positions, so their transactions have ended by then and no more can come.
//! A claim is deleted only once its instance cannot write any more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use klamm::admin::{ConfigResource, NewTopic};
use klamm::{
    Client, ConsumedRecord, ErrorCode, ErrorKind, Isolation, Offset, OffsetReset, Record,
    Transaction, TransactionalProducer,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::limits;

const VERSION: u64 = 1;
/// Compaction leaves the newest segment alone, and each start reads all of the topic.
const SEGMENT_BYTES: &str = "8388608";
const CLAIM_PATIENCE: Duration = Duration::from_secs(5);
pub(super) const TAKEN_OVER: &str = "another instance has taken this copy over";

/// What makes a copy the same copy.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub(super) struct CopyName {
    pub(super) group: String,
    pub(super) from: String,
    pub(super) to: String,
}

/// What an offset is an offset of. A broker that is too old tells no topic id.
pub(super) struct Source {
    pub(super) cluster_id: String,
    pub(super) topic_id: Option<String>,
}

/// The version is in the value, so that a later format is found under the same key, and refused.
#[derive(Serialize, Deserialize)]
struct Key {
    #[serde(flatten)]
    copy: CopyName,
    #[serde(flatten)]
    entry: Entry,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Partition(i32),
    /// A random name for one run of the command.
    Claim(String),
}

struct Claim {
    offset: i64,
    transactional_id: String,
}

pub(super) struct Positions {
    /// Of the destination.
    client: Client,
    topic: String,
    copy: CopyName,
    source: Source,
    instance: String,
    /// Those that stand, by instance, as far as the topic has been read for them.
    claims: BTreeMap<String, Claim>,
    claims_read_to: i64,
}

impl Positions {
    /// Fails if the copy has had another source. That is known before anyone is fenced.
    pub(super) async fn open(
        client: &Client,
        topic: &str,
        copy: CopyName,
        source: Source,
    ) -> Result<Self> {
        prepare_topic(client, topic).await?;
        let mut positions = Self {
            client: client.clone(),
            topic: topic.to_owned(),
            copy,
            source,
            instance: format!("{:032x}", fastrand::u128(..)),
            claims: BTreeMap::new(),
            claims_read_to: 0,
        };
        positions.read_claims().await?;
        Ok(positions)
    }

    /// Makes this instance the only one that can write, and gives each partition's next offset.
    pub(super) async fn claim(
        &mut self,
        producer: &mut TransactionalProducer,
    ) -> Result<BTreeMap<i32, i64>> {
        let claim = json!({ "version": VERSION, "transactional_id": producer.id() });
        self.write_claims(producer, vec![(self.instance.clone(), Some(claim))]).await?;
        if let Err(error) = self.fence_the_others(producer.id()).await {
            // A claim that stayed would make the instance that runs give up.
            let _ = self.write_claims(producer, vec![(self.instance.clone(), None)]).await;
            return Err(error);
        }
        let fenced = self.claims.keys().filter(|instance| **instance != self.instance);
        self.write_claims(producer, fenced.map(|it| (it.clone(), None)).collect()).await?;
        let mut next = BTreeMap::new();
        let each = |entry, _, value: Option<Value>| {
            if let Entry::Partition(partition) = entry {
                match value {
                    Some(value) => next.insert(partition, self.offset_in(&value)?),
                    None => next.remove(&partition),
                };
            }
            Ok(())
        };
        self.read(0, Isolation::ReadCommitted, each).await?;
        Ok(next)
    }

    async fn fence_the_others(&mut self, own_id: &str) -> Result {
        self.require_the_last_claim().await?;
        let ids = self.claims.values().map(|claim| &claim.transactional_id);
        for id in BTreeSet::from_iter(ids.filter(|id| *id != own_id)) {
            match self.client.admin().fence_producer(id).await {
                // If it still runs, it looks for later claims before it commits again.
                Err(error) if error.code() == Some(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND) => {}
                fenced => fenced.with_context(|| {
                    format!("this copy runs or ran as {id}, and that id cannot be fenced")
                })?,
            }
        }
        Ok(())
    }

    /// Fencing does not outlast a transactional id that expires. So an instance that has been idle asks
    /// this inside its transaction, where a claim that comes later finds its id and fences it.
    pub(super) async fn require_the_last_claim(&mut self) -> Result {
        let asked = Instant::now();
        // A later claim is withdrawn in a moment if its instance is refused.
        while let Some(id) = self.later_claim().await? {
            ensure!(asked.elapsed() < CLAIM_PATIENCE, "{TAKEN_OVER}, as {id}");
            tokio::time::sleep(CLAIM_PATIENCE / 20).await;
        }
        Ok(())
    }

    /// The id of a claim after this instance's own. It fails if a successor has deleted that one.
    pub(super) async fn later_claim(&mut self) -> Result<Option<String>> {
        self.read_claims().await?;
        match self.claims.iter().max_by_key(|(_, claim)| claim.offset) {
            Some((instance, _)) if *instance == self.instance => Ok(None),
            Some((_, Claim { transactional_id: id, .. })) => {
                ensure!(self.claims.contains_key(&self.instance), "{TAKEN_OVER}, as {id}");
                Ok(Some(id.clone()))
            }
            None => bail!("this copy's records in {} were deleted", self.topic),
        }
    }

    /// Adds each partition's next offset to the transaction that holds the records before it.
    pub(super) async fn write(
        &self,
        transaction: &Transaction<'_>,
        next: &BTreeMap<i32, i64>,
    ) -> Result {
        let Source { cluster_id, topic_id } = &self.source;
        for (partition, offset) in next {
            let value = json!({
                "version": VERSION,
                "cluster_id": cluster_id,
                "topic_id": topic_id,
                "offset": offset,
            });
            transaction.enqueue(self.record(Entry::Partition(*partition), Some(value))?).await?;
        }
        Ok(())
    }

    async fn write_claims(
        &self,
        producer: &mut TransactionalProducer,
        claims: Vec<(String, Option<Value>)>,
    ) -> Result {
        let transaction = producer.begin().await?;
        for (instance, value) in claims {
            transaction.enqueue(self.record(Entry::Claim(instance), value)?).await?;
        }
        Ok(transaction.commit().await?)
    }

    fn record(&self, entry: Entry, value: Option<Value>) -> Result<Record<'_>> {
        let key = serde_json::to_vec(&Key { copy: self.copy.clone(), entry })?;
        let value = value.map(|value| value.to_string().into_bytes());
        Ok(Record::to(&self.topic).partition(0).key(key).value(value))
    }

    /// Uncommitted, since the open transaction of the instance to be fenced would hide the claims.
    async fn read_claims(&mut self) -> Result {
        let mut changes = Vec::new();
        let each = |entry, offset, value: Option<Value>| {
            match (entry, value) {
                (Entry::Partition(_), Some(value)) => _ = self.offset_in(&value)?,
                (Entry::Partition(_), None) => {}
                (Entry::Claim(instance), None) => changes.push((instance, None)),
                (Entry::Claim(instance), Some(value)) => {
                    let id = value["transactional_id"].as_str().context("a claim has no id")?;
                    changes
                        .push((instance, Some(Claim { offset, transactional_id: id.to_owned() })));
                }
            }
            Ok(())
        };
        self.claims_read_to =
            self.read(self.claims_read_to, Isolation::ReadUncommitted, each).await?;
        for (instance, claim) in changes {
            match claim {
                Some(claim) => self.claims.insert(instance, claim),
                None => self.claims.remove(&instance),
            };
        }
        Ok(())
    }

    fn offset_in(&self, position: &Value) -> Result<i64> {
        let (CopyName { group, from, .. }, source) = (&self.copy, &self.source);
        let (cluster, topic) = (position["cluster_id"].as_str(), position["topic_id"].as_str());
        let anew = "another -g starts a new copy, from the beginning";
        ensure!(
            cluster == Some(&source.cluster_id),
            "the copy {group} has read {from} of the cluster {}, and this is {}; {anew}",
            cluster.unwrap_or_default(),
            source.cluster_id,
        );
        ensure!(
            topic.zip(source.topic_id.as_deref()).is_none_or(|(then, now)| then == now),
            "{from} was deleted and created again since the copy {group} read it; {anew}"
        );
        position["offset"]
            .as_i64()
            .filter(|offset| *offset >= 0)
            .context("a position has no offset")
    }

    /// Gives this copy's entries to `each`, up to the end as it is now, and then the offset to go on at.
    async fn read(
        &self,
        mut offset: i64,
        isolation: Isolation,
        mut each: impl FnMut(Entry, i64, Option<Value>) -> Result,
    ) -> Result<i64> {
        let consumer = (self.client.consumer().isolation(isolation))
            .start_at(if offset == 0 { Offset::Beginning } else { Offset::At(offset) })
            .offset_reset(OffsetReset::Fail)
            .stop_at(Offset::End)
            // Other copies write here too, and one that died leaves a transaction until it times out.
            .open_transaction_timeout(limits::operation_timeout());
        let reading = async {
            let mut consumer = consumer.assign([(&self.topic, 0)]).await?;
            while let Some(records) = consumer.next().await? {
                for record in &records {
                    offset = record.offset() + 1;
                    if let Some((entry, value)) = self.parse(&record)? {
                        each(entry, record.offset(), value)?;
                    }
                }
            }
            anyhow::Ok(offset)
        };
        reading.await.with_context(|| format!("the positions in {}", self.topic))
    }

    fn parse(&self, record: &ConsumedRecord<'_>) -> Result<Option<(Entry, Option<Value>)>> {
        let key = serde_json::from_slice::<Key>(record.key().unwrap_or_default());
        let Some(key) = key.ok().filter(|key| key.copy == self.copy) else { return Ok(None) };
        let Some(bytes) = record.value() else { return Ok(Some((key.entry, None))) };
        let value: Value = serde_json::from_slice(bytes).unwrap_or_default();
        ensure!(
            value["version"] == VERSION,
            "the record at offset {} has version {}, and this klamm reads version {VERSION}",
            record.offset(),
            value["version"],
        );
        Ok(Some((key.entry, Some(value))))
    }
}

async fn prepare_topic(client: &Client, name: &str) -> Result {
    let admin = client.admin();
    let topic = NewTopic::new(name).partitions(1).config("cleanup.policy", "compact");
    match admin.create_topic(topic.config("segment.bytes", SEGMENT_BYTES)).await {
        Ok(()) => return Ok(()),
        Err(error) if error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {}
        // An administrator may have made it for a user who may not create topics.
        Err(error) if admin.describe_topic(name).await.is_err() => {
            return Err(error).context("the copy needs a compacted topic for its positions");
        }
        Err(_) => {}
    }
    let policy = match admin.describe_configs(ConfigResource::Topic(name.to_owned())).await {
        Err(error) if error.kind() == ErrorKind::Authorization => return Ok(()),
        settings => settings?.remove("cleanup.policy").and_then(|entry| entry.value),
    };
    ensure!(
        policy.is_none_or(|policy| policy == "compact"),
        "topic {name} needs cleanup.policy=compact, or the copy's positions in it would expire"
    );
    Ok(())
}
