//! Values of the state as Rust's types.

use super::view::State;
use crate::codec::{Decoder, Encoder, Field, FieldWriter, failure};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::record::Headers;

impl State {
    /// As [`get`](Self::get), with the value decoded.
    pub async fn get_with<T>(
        &mut self,
        decoder: &impl Decoder<T>,
        key: impl AsRef<[u8]>,
    ) -> Result<Option<T>> {
        let Some(value) = self.value_of(&key.as_ref().into())? else { return Ok(None) };
        let decoded =
            decoder.decode(Field::value(self.changelog(), &value, Headers::default())).await;
        decoded.map(Some).map_err(|cause| self.undecodable(cause))
    }

    /// As [`put`](Self::put), with the value encoded. The encoder may not add headers.
    pub async fn put_with<T: ?Sized>(
        &mut self,
        encoder: &impl Encoder<T>,
        key: impl AsRef<[u8]>,
        value: &T,
    ) -> Result<()> {
        let FieldWriter { bytes, headers, .. } =
            FieldWriter::encode((self.changelog(), false), encoder, value).await?;
        if let Some((name, _)) = headers.iter().find(|(_, value)| value.is_some()) {
            let problem = format!("a value in the state cannot have the header {name}");
            return Err(self.error.insert(Error::config(problem)).clone());
        }
        self.put(key, bytes);
        Ok(())
    }

    /// As [`get`](Self::get), with the value read as JSON.
    #[cfg(feature = "json")]
    pub fn get_json<T: serde_core::de::DeserializeOwned>(
        &mut self,
        key: impl AsRef<[u8]>,
    ) -> Result<Option<T>> {
        let Some(value) = self.value_of(&key.as_ref().into())? else { return Ok(None) };
        crate::codec::Json::read(&value).map(Some).map_err(|cause| self.undecodable(cause))
    }

    /// As [`put`](Self::put), with the value written as JSON.
    #[cfg(feature = "json")]
    pub fn put_json(
        &mut self,
        key: impl AsRef<[u8]>,
        value: &(impl serde_core::Serialize + ?Sized),
    ) -> Result<()> {
        self.put(key, crate::codec::Json::write(false, value)?);
        Ok(())
    }

    /// That is no fault of the record, and every other record of the key would fail too.
    fn undecodable(&mut self, cause: BoxError) -> Error {
        let error = failure(ErrorKind::Storage, "a value in the state cannot be decoded", cause);
        if error.kind() == ErrorKind::Storage {
            self.error = Some(error.clone());
        }
        error
    }
}
