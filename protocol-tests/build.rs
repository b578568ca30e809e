//! Lets a test of what an older Kafka lacks, such as KIP-848's groups, be listed as ignored there.

fn main() {
    println!("cargo::rerun-if-env-changed=KLAMM_KAFKA_VERSION");
    let version = std::env::var("KLAMM_KAFKA_VERSION").unwrap_or_default();
    let version: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    for (name, next_release) in [("kafka_3", [4, 0]), ("before_kafka_4_4", [4, 4])] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if !version.is_empty() && version[..] < next_release[..] {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
