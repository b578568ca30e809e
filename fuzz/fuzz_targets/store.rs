#![no_main]

use klamm::{Client, KeyStore, Tls};

// With no password nothing is derived from one, which is slow on purpose.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let store = KeyStore::bytes(input);
    let store = if input.starts_with(b"-") { store.key_password("secret") } else { store };
    let tls = Tls::new().trust(store.clone()).client_certificate(store);
    let _ = Client::builder().bootstrap("127.0.0.1:1").tls(tls).build();
});
