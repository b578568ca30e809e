//! Reads orders through the registry's codec, or with the argument `alone` by the Avro crate itself.

use std::hint::black_box;

use klamm::Client;
use klamm::schema::{Schema, SchemaFormat, SchemaRegistry};
use peers::orders::{Order, SCHEMA};
use peers::{Job, Meter, Outcome, POLL_RECORDS};

fn main() -> Outcome {
    let (job, is_alone) = (Job::from_env(), std::env::args().len() > 1);
    job.block_on(async {
        let registry = SchemaRegistry::new(&std::env::var("REGISTRY")?)?;
        registry.register("orders", &Schema::new(SchemaFormat::Avro, SCHEMA)).await?;
        let (codec, schema, mut meter) = (registry.avro(), SCHEMA.parse()?, Meter::new(job));
        let consumer = Client::connect(&job.bootstrap).await?.consumer();
        let consumer = consumer.buffer_bytes(job.buffer_bytes).max_poll_records(POLL_RECORDS);
        let mut consumer = consumer.subscribe([&job.topic]).await?;
        while meter.is_running() {
            let records = consumer.next().await?.ok_or("the topic ended")?;
            for record in &records {
                let order: Order = match is_alone {
                    true => serde_avro_fast::from_datum_slice(
                        &record.value().ok_or("null")?[5..],
                        &schema,
                    )?,
                    false => record.decode(&codec).await?.ok_or("null")?,
                };
                black_box(order);
            }
            meter.add(records.len());
        }
        Ok(())
    })
}
