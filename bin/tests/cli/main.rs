//! The commands, through the built binary, on real Apache Kafka. One module for each.
#![cfg(unix)]

mod access;
mod apache;
mod bench;
mod cluster;
mod config;
mod consume;
mod context;
mod decode;
mod decode_partition;
mod demo;
mod doctor;
mod doctor_connecting;
mod doctor_groups;
mod doctor_security;
mod explain;
mod globals;
mod group;
mod harness;
mod html;
#[cfg(feature = "kerberos")]
mod kerberos;
mod lag;
mod learn;
mod limits;
mod log;
#[cfg(feature = "aws")]
mod msk;
mod partitions;
mod pipe;
mod pipe_clusters;
mod produce;
mod records;
mod redrive;
mod released;
mod replicas;
mod request;
mod sandbox;
mod schemas;
mod search;
mod security;
mod settings;
mod share_groups;
mod staging;
mod tap;
mod tap_cluster;
mod topic;
mod txn;
mod verify;
mod without_effect;
