#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(mut properties) = klamm::Properties::parse(input) else { return };
    // These come last and so count, which keeps an input from having files read.
    properties.set("config.providers", "env", "fuzz");
    properties.set("config.providers.env.class", "EnvVarConfigProvider", "fuzz");
    // A few bytes of input then reach the parser of durations.
    if let Some(duration) = properties.get("d").map(|text| format!("by_duration:{text}")) {
        properties.set("auto.offset.reset", &duration, "fuzz");
    }
    let _ = (properties.check(), properties.warnings(), properties.effective());
});
