//! Cutting a byte stream into frames.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::error::{Error, ErrorKind, Result};
use crate::recycle::{Block, Recycler};

const SMALL_FRAME: usize = 8 << 10;
/// How much is reserved on the word of a frame's length alone.
const TRUSTED_SIZE: usize = 1 << 20;

/// Gives each frame an allocation of about its own size, so that whoever keeps one keeps little more.
pub(super) struct FrameReader<R> {
    stream: R,
    max_frame_bytes: usize,
    recycler: Recycler,
    buffer: BytesMut,
    /// A frame that is read straight into its own allocation, and its full size.
    partial: Option<(Block, usize)>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub(super) fn new(stream: R, max_frame_bytes: usize, recycler: Recycler) -> Self {
        Self { stream, max_frame_bytes, recycler, buffer: BytesMut::new(), partial: None }
    }

    /// Dropping the future loses no bytes.
    pub(super) async fn next(&mut self) -> Result<Bytes> {
        loop {
            if let Some((frame, _)) = self.partial.take_if(|(frame, size)| frame.len() == *size) {
                return Ok(frame.into());
            }
            let read = if let Some((frame, size)) = &mut self.partial {
                let missing = *size - frame.len();
                if frame.len() == frame.capacity() {
                    let trusted = TRUSTED_SIZE.max(8 * frame.len());
                    frame.reserve_exact(missing.min(trusted));
                }
                self.stream.read_buf(&mut (&mut **frame).limit(missing)).await
            } else if let Some(length) = self.buffer.first_chunk() {
                let size = self.check_length(*length)?;
                self.buffer.advance(4);
                let start = self.buffer.split_to(size.min(self.buffer.len()));
                let mut frame = self.recycler.take(size..=size + size / 8);
                frame.extend_from_slice(&start);
                self.partial = Some((frame, size));
                continue;
            } else {
                self.buffer.reserve(SMALL_FRAME);
                self.stream.read_buf(&mut self.buffer).await
            };
            if read.map_err(lost)? == 0 {
                return Err(Error::new(ErrorKind::Connection, "the broker closed the connection"));
            }
        }
    }

    pub(super) fn into_inner(self) -> R {
        self.stream
    }

    fn check_length(&self, length: [u8; 4]) -> Result<usize> {
        let (size, limit) = (u32::from_be_bytes(length) as usize, self.max_frame_bytes);
        match length {
            _ if size <= limit => Ok(size),
            [b'H', b'T', b'T', b'P'] => {
                Err(Error::protocol("the peer is an HTTP server, not Kafka"))
            }
            // A TLS alert or handshake record.
            [0x15 | 0x16, 3, ..] => Err(Error::protocol(
                "the port expects TLS; set security.protocol to SSL or SASL_SSL",
            )),
            _ => Err(Error::protocol(format!(
                "a reply states a size of {size} bytes, above max_frame_bytes, {limit}; is the peer Kafka?"
            ))),
        }
    }
}

pub(super) fn lost(cause: io::Error) -> Error {
    let lost = || Error::new(ErrorKind::Connection, format!("the connection was lost: {cause}"));
    super::tls::refusal(&cause).unwrap_or_else(lost).with_source(cause)
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn frames_come_whole_however_the_bytes_arrive() {
        let frames = [vec![], vec![1; 3], vec![2; 3 * TRUSTED_SIZE], vec![3; SMALL_FRAME]];
        for pipe_size in [4_093, 1 << 16] {
            let (mut writer, stream) = tokio::io::duplex(pipe_size);
            let sent = frames.clone();
            tokio::spawn(async move {
                for frame in sent {
                    writer.write_u32(frame.len() as u32).await.unwrap();
                    writer.write_all(&frame).await.unwrap();
                }
            });
            let mut reader = FrameReader::new(stream, 4 * TRUSTED_SIZE, Recycler::default());
            for frame in &frames {
                assert!(reader.next().await.unwrap() == frame);
            }
            assert_eq!(reader.next().await.unwrap_err().kind(), ErrorKind::Connection);
        }
    }

    #[tokio::test]
    async fn another_protocol_is_named() {
        let cases: [(&[u8], &str); 3] = [
            (b"HTTP/1.1 400", "HTTP"),
            (&[0x15, 3, 3, 0, 2], "TLS"),
            (&[0xff; 4], "max_frame_bytes"),
        ];
        for (bytes, named) in cases {
            let error =
                FrameReader::new(bytes, 1 << 20, Recycler::default()).next().await.unwrap_err();
            assert!(error.to_string().contains(named), "{error}");
        }
    }
}
