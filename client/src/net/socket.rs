//! A byte stream, with or without TLS.

use tokio::io::{AsyncRead, AsyncWrite};

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}
