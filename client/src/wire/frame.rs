//! Requests and responses as they travel: a size, a header and a body.

use bytes::Bytes;

use super::{Api, Label, Layout, Limits, Value};
use crate::error::{Error, ErrorCode, Result};

/// One request or response. Its body stays bytes until [`decode`](Self::decode) is called, so a
/// frame of an unknown API or version can still be passed on. Cloning is cheap.
///
/// ```
/// use klamm::wire::{Api, Frame, Limits, Value};
///
/// let api = Api::from_name("FindCoordinator").unwrap();
/// let sent = Frame::request(api, 3, 1, Some("me"), &Value::empty().with("Key", "billing"))?;
/// let received = Frame::parse_request(sent.encode().split_off(4))?;
/// assert_eq!(received.client_id(), Some("me"));
/// assert_eq!(received.decode(&Limits::default())?["Key"], "billing");
/// # Ok::<(), klamm::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    is_request: bool,
    api_key: i16,
    version: i16,
    correlation_id: i32,
    client_id: Option<String>,
    header: Bytes,
    body: Bytes,
}

impl Frame {
    /// Reads the header of a request, given without the four bytes of its size. Fails only if that
    /// header is malformed.
    pub fn parse_request(bytes: impl Into<Bytes>) -> Result<Self> {
        let mut body = bytes.into();
        let api_key = i16::from_be_bytes(body.first_chunk().copied().unwrap_or_default());
        let version = body.get(2..4).map_or(0, |bytes| i16::from_be_bytes([bytes[0], bytes[1]]));
        let (layout, header_version) = header_layout(true, api_key, version)?;
        let (fields, length) = layout.decode_prefix(&body, header_version)?;
        let client_id = fields.get("ClientId").and_then(Value::as_bytes);
        Ok(Self {
            is_request: true,
            api_key,
            version,
            correlation_id: correlation_id(&fields),
            client_id: client_id.map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
            header: body.split_to(length),
            body,
        })
    }

    /// Reads the header of a response, given without the four bytes of its size. A response does
    /// not name its API or version: they are those of the request with the same correlation id,
    /// which is in the first four of these bytes.
    pub fn parse_response(bytes: impl Into<Bytes>, api_key: i16, version: i16) -> Result<Self> {
        let mut body = bytes.into();
        let (layout, header_version) = header_layout(false, api_key, version)?;
        let (fields, length) = layout.decode_prefix(&body, header_version)?;
        let (correlation_id, header) = (correlation_id(&fields), body.split_to(length));
        Ok(Self {
            is_request: false,
            api_key,
            version,
            correlation_id,
            client_id: None,
            header,
            body,
        })
    }

    /// Builds a request.
    pub fn request(
        api: &Api,
        version: i16,
        correlation_id: i32,
        client_id: Option<&str>,
        body: &Value,
    ) -> Result<Self> {
        let fields = Value::empty()
            .with("RequestApiKey", api.key())
            .with("RequestApiVersion", version)
            .with("CorrelationId", correlation_id)
            .with("ClientId", client_id);
        let (layout, header_version) = header_layout(true, api.key(), version)?;
        Self::parse_request(layout.encode(&fields, header_version)?)?.with_body(body)
    }

    /// Builds the response to this request.
    pub fn respond(&self, body: &Value) -> Result<Self> {
        let fields = Value::empty().with("CorrelationId", self.correlation_id);
        let (layout, header_version) = header_layout(false, self.api_key, self.version)?;
        let header = layout.encode(&fields, header_version)?;
        Self::parse_response(header, self.api_key, self.version)?.with_body(body)
    }

    /// This frame with another body.
    pub fn with_body(&self, body: &Value) -> Result<Self> {
        let code = body.get("ErrorCode").and_then(Value::as_int);
        let version = self.body_version(code);
        let mut body = std::borrow::Cow::Borrowed(body);
        if version != self.version
            && let Value::Struct(fields) = body.to_mut()
        {
            fields.retain(|(name, _)| name == "ErrorCode" || name == "ApiKeys");
        }
        Ok(self.with_body_bytes(self.known_layout()?.encode(&body, version)?))
    }

    /// This frame with other bytes after its header, which need not make sense.
    #[must_use]
    pub fn with_body_bytes(&self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.clone() }
    }

    /// Whether this is a request, not a response.
    pub fn is_request(&self) -> bool {
        self.is_request
    }

    /// The number of its API.
    pub fn api_key(&self) -> i16 {
        self.api_key
    }

    /// Its API, if the table has it.
    pub fn api(&self) -> Option<&'static Api> {
        Api::from_key(self.api_key)
    }

    /// The name of its API, or `Unknown`.
    pub fn api_name(&self) -> &'static str {
        super::layout::api_name(self.api_key)
    }

    /// The layout of its body, if the table has its API.
    pub fn layout(&self) -> Option<&'static Layout> {
        self.api().map(if self.is_request { Api::request } else { Api::response })
    }

    /// The version that the request asked for.
    pub fn version(&self) -> i16 {
        self.version
    }

    /// The number that ties a response to its request.
    pub fn correlation_id(&self) -> i32 {
        self.correlation_id
    }

    /// The client id of a request.
    pub fn client_id(&self) -> Option<&str> {
        self.client_id.as_deref()
    }

    /// The bytes of its header.
    pub fn header(&self) -> &Bytes {
        &self.header
    }

    /// The bytes after its header.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Decodes its body. Fails if that is malformed, or of an unknown API or version.
    pub fn decode(&self, limits: &Limits) -> Result<Value> {
        self.known_layout()?.decode(&self.body, self.stored_version(), limits)
    }

    /// Decodes one top-level field of its body, if that has it, without copying the others.
    pub fn decode_field(&self, name: &str, limits: &Limits) -> Result<Option<Value>> {
        self.known_layout()?.decode_field(&self.body, self.stored_version(), limits, name)
    }

    /// The bytes on the wire: size, header and body.
    pub fn encode(&self) -> Vec<u8> {
        let size = (self.header.len() + self.body.len()) as u32;
        [&size.to_be_bytes()[..], &self.header, &self.body].concat()
    }

    /// Labels the bytes that [`encode`](Self::encode) gives, as [`Layout::label`] does. The paths
    /// of the header's fields start with `Header`.
    pub fn label(&self, limits: &Limits, mut each: impl FnMut(Label)) -> Result<()> {
        let meaning = format!("{} bytes follow", self.header.len() + self.body.len());
        each(Label::new(0..4, "Size".to_owned(), meaning));
        let mut moved = |label: Label, by: usize| {
            each(Label { range: label.range.start + by..label.range.end + by, ..label });
        };
        let (layout, version) = header_layout(self.is_request, self.api_key, self.version)?;
        layout.label(&self.header, version, limits, |label| {
            let path = format!("Header.{}", label.path).trim_end_matches('.').to_owned();
            moved(Label { path, ..label }, 4);
        })?;
        let start = 4 + self.header.len();
        self.known_layout()?.label(&self.body, self.stored_version(), limits, |l| moved(l, start))
    }

    fn known_layout(&self) -> Result<&'static Layout> {
        self.layout().ok_or_else(|| Error::protocol(format!("no API has the key {}", self.api_key)))
    }

    fn stored_version(&self) -> i16 {
        self.body_version(self.body.first_chunk().map(|code| i16::from_be_bytes(*code).into()))
    }

    /// A broker that lacks the version of an ApiVersions request says so in version 0.
    fn body_version(&self, error_code: Option<i64>) -> i16 {
        let unsupported = error_code == Some(ErrorCode::UNSUPPORTED_VERSION.number().into());
        let falls_back = unsupported && !self.is_request && self.api_key == Api::API_VERSIONS;
        if falls_back { 0 } else { self.version }
    }
}

/// For an unknown API this is the oldest header, which every newer one starts with.
fn header_layout(is_request: bool, api_key: i16, version: i16) -> Result<(&'static Layout, i16)> {
    let api = Api::from_key(api_key);
    let (name, header_version) = if is_request {
        ("RequestHeader", api.map_or(1, |api| api.request_header_version(version)))
    } else {
        ("ResponseHeader", api.map_or(0, |api| api.response_header_version(version)))
    };
    let layout =
        Layout::from_name(name).ok_or_else(|| Error::protocol("the table lacks a header"))?;
    Ok((layout, header_version))
}

fn correlation_id(header: &Value) -> i32 {
    header.get("CorrelationId").and_then(Value::as_int).unwrap_or_default() as i32
}
