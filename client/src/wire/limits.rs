//! How much a peer's bytes may make us allocate.

/// Bounds on what is decoded. The defaults lie above what real clusters send; past a bound comes an
/// error that names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub(crate) frame_bytes: usize,
    pub(crate) elements: usize,
    pub(crate) decompressed_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { frame_bytes: 128 << 20, elements: 1_000_000, decompressed_bytes: 128 << 20 }
    }
}

impl Limits {
    /// The largest frame. Default: 128 MiB.
    #[must_use]
    pub fn max_frame_bytes(mut self, bytes: usize) -> Self {
        self.frame_bytes = bytes;
        self
    }

    /// The most array elements and tagged fields in one message, all arrays together. In an array
    /// of plain numbers, eight count as one. Default: 1,000,000.
    #[must_use]
    pub fn max_elements(mut self, elements: usize) -> Self {
        self.elements = elements;
        self
    }

    /// The largest size of one batch's records after decompression. Default: 128 MiB.
    #[must_use]
    pub fn max_decompressed_bytes(mut self, bytes: usize) -> Self {
        self.decompressed_bytes = bytes;
        self
    }
}
