//! Typed requests and replies, and the frame around them.

use std::ops::RangeInclusive;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, TopicName};
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request, StrBytes};

use super::layout::{Api, api_name};
use super::releases::first_release_with;
use super::value::Value;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::primitive::{take, take_unsigned_varint};

/// A request whose body is encoded, and which only lacks its frame.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) api_key: i16,
    pub(crate) version: i16,
    /// Whether the request's header ends in tagged fields.
    pub(crate) flexible: bool,
    /// The same for the reply's header, or `None` if no reply comes.
    pub(crate) flexible_reply: Option<bool>,
    /// In pieces, so that batches reach the socket without being copied.
    pub(crate) body: Vec<Bytes>,
}

/// What must be remembered of a request to read its reply.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sent {
    pub(crate) api_key: i16,
    pub(crate) version: i16,
    pub(crate) correlation_id: i32,
    pub(crate) flexible_reply: Option<bool>,
}

impl Call {
    pub(crate) fn new<R: Request>(request: &R, version: i16) -> Result<Self> {
        let mut body = Vec::new();
        request.encode(&mut body, version).map_err(|error| {
            let problem = format!("the request cannot be written in version {version}: {error}");
            Error::invalid_input(problem).with_api(api_name(R::KEY))
        })?;
        Ok(Self::with_body::<R>(vec![body.into()], version))
    }

    /// For a message or a version that the typed messages lack.
    pub(crate) fn of_layout(api: &Api, body: &Value, version: i16) -> Result<Self> {
        let body =
            api.request().encode(body, version).map_err(|error| error.with_api(api.name()))?;
        Ok(Self {
            api_key: api.key(),
            version,
            flexible: api.request_header_version(version) >= 2,
            flexible_reply: Some(api.response_header_version(version) >= 1),
            body: vec![body.into()],
        })
    }

    pub(crate) fn with_body<R: Request>(body: Vec<Bytes>, version: i16) -> Self {
        Self {
            api_key: R::KEY,
            version,
            flexible: R::header_version(version) >= 2,
            flexible_reply: Some(R::Response::header_version(version) >= 1),
            body,
        }
    }

    /// The frame's length and the request header.
    pub(crate) fn head(&self, correlation_id: i32, client_id: &str) -> Bytes {
        let header_size = 10 + client_id.len() + usize::from(self.flexible);
        let mut head = Vec::with_capacity(4 + header_size);
        head.put_u32((header_size + self.body.iter().map(Bytes::len).sum::<usize>()) as u32);
        head.put_i16(self.api_key);
        head.put_i16(self.version);
        head.put_i32(correlation_id);
        head.put_i16(client_id.len() as i16);
        head.put_slice(client_id.as_bytes());
        if self.flexible {
            head.put_u8(0);
        }
        head.into()
    }
}

/// Strips the header from a reply, which must be the one to `correlation_id`.
pub(crate) fn reply_body(mut frame: Bytes, correlation_id: i32, flexible: bool) -> Result<Bytes> {
    let cut_short = || Error::protocol("a reply ends inside its header");
    let stated = frame.try_get_i32().map_err(|_| cut_short())?;
    if stated != correlation_id {
        let problem = format!("a reply has correlation id {stated}, where {correlation_id} is due");
        return Err(Error::protocol(problem));
    }
    if flexible {
        let rest = skip_tagged_fields(&frame).ok_or_else(cut_short)?.len();
        frame.advance(frame.len() - rest);
    }
    Ok(frame)
}

fn skip_tagged_fields(mut input: &[u8]) -> Option<&[u8]> {
    for _ in 0..take_unsigned_varint(&mut input)? {
        let _tag = take_unsigned_varint(&mut input)?;
        let size = take_unsigned_varint(&mut input)?;
        take(&mut input, size.try_into().ok()?)?;
    }
    Some(input)
}

/// Decodes bytes that the layout walker has passed. Others could make the decoder allocate whatever
/// they ask for.
pub(crate) fn decode_checked<M: Decodable>(mut body: Bytes, version: i16) -> Result<M> {
    M::decode(&mut body, version)
        .map_err(|error| Error::protocol(format!("a message cannot be decoded: {error}")))
}

/// Checks a reply's triples of topic, partition and error code.
pub(crate) fn check_partitions<'a>(
    codes: impl Iterator<Item = (&'a TopicName, i32, i16)>,
) -> Result<()> {
    most_telling(codes.filter_map(|(topic, partition, code)| {
        Some(Error::check(code).err()?.with_partition(topic, partition))
    }))
}

/// A failure that retrying cannot mend comes first, and "not attempted" only points at another.
pub(crate) fn most_telling(errors: impl IntoIterator<Item = Error>) -> Result<()> {
    let rank = |error: &Error| (error.is(ErrorCode::OPERATION_NOT_ATTEMPTED), error.is_transient());
    errors.into_iter().min_by_key(rank).map_or(Ok(()), Err)
}

pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    text(name)
}

/// What one broker said that it can do.
#[derive(Debug)]
pub(crate) struct Versions(pub(crate) ApiVersionsResponse);

impl Versions {
    pub(crate) fn request(version: i16) -> ApiVersionsRequest {
        let mut request = ApiVersionsRequest::default();
        if version >= 3 {
            request.client_software_name = text("klamm");
            request.client_software_version = text(env!("CARGO_PKG_VERSION"));
        }
        request
    }

    pub(crate) fn new(reply: ApiVersionsResponse) -> Result<Self> {
        Error::check(reply.error_code).map(|()| Self(reply))
    }

    /// The newest version among `usable` that both sides speak.
    pub(crate) fn choose<R: Request>(&self, usable: RangeInclusive<i16>) -> Result<i16> {
        let ours = R::VERSIONS.min.max(*usable.start())..=R::VERSIONS.max.min(*usable.end());
        self.choose_for(R::KEY, ours)
    }

    pub(crate) fn choose_for(&self, api_key: i16, ours: RangeInclusive<i16>) -> Result<i16> {
        let (api, (first, last)) = (api_name(api_key), ours.into_inner());
        let theirs = self.0.api_keys.iter().find(|api| api.api_key == api_key);
        let mut problem = match theirs.map(|api| (api.min_version, api.max_version)) {
            Some((oldest, newest)) if oldest.max(first) <= newest.min(last) => {
                return Ok(newest.min(last));
            }
            Some((oldest, newest)) => {
                format!(
                    "the broker speaks versions {oldest} to {newest}, and not {first} to {last}"
                )
            }
            None => "the broker does not offer this request".to_owned(),
        };
        if theirs.is_none_or(|api| api.max_version < first)
            && let Some(release) = first_release_with(api, first)
        {
            problem += &format!("; it needs Kafka {release} or later");
        }
        Err(Error::new(ErrorKind::Unsupported, problem).with_api(api))
    }

    /// The level that the cluster has finalized for a feature, or 0.
    pub(crate) fn feature_level(&self, name: &str) -> i16 {
        let mut features = self.0.finalized_features.iter();
        features.find(|feature| feature.name.as_str() == name).map_or(0, |f| f.max_version_level)
    }
}
