//! TLS, SASL, ACLs and properties files, on one broker that has every kind of listener.

mod access;
mod delegation;
mod mechanisms;
mod other_clients;
mod pipeline;
mod properties;
mod providers;
mod refusals;
mod rotation;
mod secrets;
mod sessions;
mod setup;
mod stores;
mod support;
mod tls;
mod token_endpoint;
