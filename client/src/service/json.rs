//! Keys, values and state as JSON.

use serde_core::Serialize;
use serde_core::de::{Deserialize, DeserializeOwned};

use super::input::Input;
use super::state::State;
use crate::error::{Error, Result};
use crate::record::Record;

fn read<'a, T: Deserialize<'a>>(what: &str, bytes: Option<&'a [u8]>) -> Result<T> {
    serde_json::from_slice(bytes.unwrap_or(b"null")).map_err(|cause| {
        Error::invalid_input(format!("{what} is not the expected JSON: {cause}")).with_source(cause)
    })
}

fn write(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| {
        Error::invalid_input(format!("a value cannot be written as JSON: {cause}"))
            .with_source(cause)
    })
}

impl Input {
    /// Reads the value as JSON. A null value reads as `null`, so an `Option` can take a tombstone.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        read("the value", self.value())
    }

    /// Reads the key as JSON.
    pub fn json_key<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        read("the key", self.key())
    }
}

impl Record<'_> {
    /// Sets the value to this, as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(self.value(write(value)?))
    }

    /// Sets the key to this, as JSON. A string then has its quotes.
    pub fn json_key(self, key: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(self.key(write(key)?))
    }
}

impl State {
    /// As [`get`](Self::get), with the value read as JSON.
    pub fn get_json<T: DeserializeOwned>(&mut self, key: impl AsRef<[u8]>) -> Result<Option<T>> {
        self.get(key)?.map(|value| read("a value in the state", Some(&value))).transpose()
    }

    /// As [`put`](Self::put), with the value written as JSON.
    pub fn put_json(
        &mut self,
        key: impl AsRef<[u8]>,
        value: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.put(key, write(value)?);
        Ok(())
    }
}
