#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| klamm::wire::fuzz::layout(input));
