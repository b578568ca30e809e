//! What a producer must ask before it writes. Each function makes one attempt.

use std::time::Duration;

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::lane::{ANY_VERSION, Lane, Target};
use crate::config::millis;
use crate::error::{Error, Result};
use crate::wire::batch::Identity;
use crate::wire::call::{Versions, text};

impl Lane {
    /// A new producer id, or the next epoch of a transactional id, which fences its older holders.
    /// Stating the `current` identity makes that fail if we are one of those ourselves.
    pub(crate) async fn init_producer(
        &self,
        transactional: Option<(&str, Duration)>,
        current: Identity,
    ) -> Result<Identity> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(transactional.map(|(id, _)| text(id)))
            .with_transaction_timeout_ms(
                transactional.map_or(i32::MAX, |(_, timeout)| millis(timeout)),
            )
            .with_producer_id(current.producer_id.into())
            .with_producer_epoch(current.epoch);
        let read = |reply: InitProducerIdResponse| {
            Error::check(reply.error_code)?;
            Ok(Identity { producer_id: reply.producer_id.0, epoch: reply.producer_epoch })
        };
        let target = transactional.map_or(Target::Any, |(id, _)| Target::transaction(id));
        let oldest = if current == Identity::NONE { 0 } else { 3 };
        self.call(&target, oldest..=i16::MAX, |_| request, read).await
    }

    /// Asks anew, since feature levels change while connections stay open.
    pub(crate) async fn versions(&self, target: &Target) -> Result<Versions> {
        self.call(target, ANY_VERSION, Versions::request, Versions::new).await
    }
}
