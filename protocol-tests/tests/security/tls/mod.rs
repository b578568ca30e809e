//! Certificates and stores that `openssl` and `keytool` make here, on a broker whose own change.

mod algorithms;
mod cipher_suites;
mod forms;
mod rotation;
mod trust;
mod workshop;
