//! Lets a test of what an older Kafka lacks, such as KIP-848's groups, be listed as ignored there.

fn main() {
    println!("cargo::rerun-if-env-changed=KLAMM_KAFKA_VERSION");
    let version = std::env::var("KLAMM_KAFKA_VERSION").unwrap_or_default();
    let version: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    let conditions = [
        ("before_kafka_3_0", [3, 0]),
        ("before_kafka_3_5", [3, 5]),
        ("before_kafka_3_6", [3, 6]),
        ("before_kafka_3_7", [3, 7]),
        ("kafka_3", [4, 0]),
        ("before_kafka_4_2", [4, 2]),
        ("before_kafka_4_4", [4, 4]),
    ];
    for (name, next_release) in conditions {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if !version.is_empty() && version[..] < next_release[..] {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
