//! A plugin's bytes, wherever they came from.

use std::{borrow::Cow, sync::Arc};

use trimtab_engine::Digest;

use crate::blocking::blocking;

/// The bytes of a built-in are borrowed from the binary.
pub type Bytes = Cow<'static, [u8]>;

/// A plugin that has been read, and not yet compiled.
#[derive(Clone)]
pub struct Fetched {
    pub bytes: Arc<Bytes>,
    pub digest: Digest,
    /// The digest of its manifest, if it came from a registry.
    pub manifest: Option<String>,
}

impl Fetched {
    /// Hashes the bytes, of which there may be 64 MiB.
    pub async fn new(bytes: Bytes, manifest: Option<String>) -> Self {
        blocking(move || Self { digest: Digest::of(&bytes), bytes: Arc::new(bytes), manifest })
            .await
    }
}
