//! Keys and values as plain JSON.

use serde_core::Serialize;
use serde_core::de::{Deserialize, DeserializeOwned};

use super::{Decoder, Encoder, Field, FieldWriter, unencodable};
use crate::error::{BoxError, Result};
use crate::record::Record;

/// JSON through serde, with no schema. The methods with `json` in their names are short for it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Json;

impl Json {
    #[inline]
    pub(crate) fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, BoxError> {
        Ok(serde_json::from_slice(bytes)?)
    }

    pub(crate) fn write(is_key: bool, value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
        serde_json::to_vec(value).map_err(|cause| unencodable(is_key, cause.into()))
    }
}

impl<T: Serialize + Sync + ?Sized> Encoder<T> for Json {
    async fn encode(&self, value: &T, field: &mut FieldWriter<'_>) -> Result<(), BoxError> {
        Ok(serde_json::to_writer(field.bytes(), value)?)
    }
}

impl<T: DeserializeOwned> Decoder<T> for Json {
    async fn decode(&self, field: Field<'_>) -> Result<T, BoxError> {
        Self::read(field.bytes())
    }
}

impl Record<'_> {
    /// Sets the value to this, as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(self.value(Json::write(false, value)?))
    }

    /// Sets the key to this, as JSON. A string then has its quotes.
    pub fn json_key(self, key: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(self.key(Json::write(true, key)?))
    }
}
