//! Where a broker listens.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 9092;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) host: Arc<str>,
    pub(crate) port: u16,
}

impl Address {
    /// An address as a reply states it.
    pub(crate) fn advertised(host: &str, port: i32) -> Result<Self> {
        let invalid =
            |_| Error::protocol(format!("the cluster advertises {host} with port {port}"));
        Ok(Self { host: host.into(), port: port.try_into().map_err(invalid)? })
    }

    /// Parses `host:port,host:port`. The port may be left out, an IPv6 host is in brackets, and a
    /// listener name such as `PLAINTEXT://` in front is passed over.
    pub(crate) fn parse_list(list: &str) -> Result<Vec<Self>> {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let addresses: Vec<Self> = entries
            .map(Self::parse)
            .collect::<Result<_>>()
            .map_err(|error| error.context("bootstrap.servers"))?;
        if addresses.is_empty() {
            return Err(Error::config("bootstrap.servers is empty; give at least one host:port"));
        }
        Ok(addresses)
    }

    pub(crate) fn parse(entry: &str) -> Result<Self> {
        let invalid = || Error::config(format!("{entry:?} is not a host:port"));
        let address = entry.split_once("://").map_or(entry, |(_listener, address)| address);
        let (host, port) = match address.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']').ok_or_else(invalid)?,
            None => address.split_at(address.find(':').unwrap_or(address.len())),
        };
        let port = match port {
            "" => Some(DEFAULT_PORT),
            port => port.strip_prefix(':').and_then(|port| port.parse().ok()),
        };
        if host.is_empty() || host.contains(char::is_whitespace) {
            return Err(invalid());
        }
        Ok(Self { host: host.into(), port: port.ok_or_else(invalid)? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_write_it() {
        let list = Address::parse_list(" a:1, SSL://b ,[::1]:3,").unwrap();
        let printed: Vec<_> = list.iter().map(Address::to_string).collect();
        assert_eq!(printed, ["a:1", "b:9092", "[::1]:3"]);
    }

    #[test]
    fn a_bad_entry_is_named() {
        for entry in ["a:", ":1", "a:99999", "::1", "[::1", "a b:1"] {
            assert!(Address::parse_list(entry).unwrap_err().to_string().contains(entry));
        }
    }
}
