//! The commands, through the built binary, on real Apache Kafka. One module for each.
#![cfg(unix)]

mod apache;
mod bench;
mod cluster;
mod config;
mod consume;
mod decode;
mod demo;
mod doctor;
mod doctor_connecting;
mod doctor_security;
mod explain;
mod globals;
mod group;
mod harness;
mod html;
#[cfg(feature = "kerberos")]
mod kerberos;
mod learn;
mod limits;
mod log;
#[cfg(feature = "aws")]
mod msk;
mod partitions;
mod pipe;
mod produce;
mod records;
mod released;
mod request;
mod sandbox;
mod schemas;
mod search;
mod security;
mod staging;
mod tap;
mod tap_cluster;
mod topic;
mod txn;
mod verify;
mod without_effect;
