//! Tokens, as their holders have them.

use std::fmt;

use aws_lc_rs::{digest, rand};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use tonic::{Request, metadata::AsciiMetadataValue};

/// The text of a token. It has no `Display`, and its `Debug` hides it, so that no log can get it.
#[derive(Clone)]
pub struct Secret(AsciiMetadataValue);

impl Secret {
    const SCHEME: &str = "Bearer ";

    /// Takes a token as a file or a variable holds it. Only one word of ASCII can be one.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        let mut header = AsciiMetadataValue::try_from([Self::SCHEME, text].concat()).ok()?;
        header.set_sensitive(true);
        Some(Self(header))
    }

    /// Makes up a token of 256 random bits. Its prefix lets scanners find one that has leaked.
    pub fn generate() -> Self {
        let mut bits = [0; 32];
        rand::fill(&mut bits).expect("the system gives random numbers");
        Self::new(&format!("sg_{}", BASE64_URL_SAFE_NO_PAD.encode(bits))).expect("it is one word")
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0.to_str().expect("it is ASCII")[Self::SCHEME.len()..]
    }

    /// Its SHA-256, which is all that servers keep. So many random bits need no salt or stretching.
    pub fn hash(&self) -> Vec<u8> {
        digest::digest(&digest::SHA256, self.expose().as_bytes()).as_ref().to_vec()
    }

    /// Has a call carry this token, in place of its channel's.
    pub fn sign<T>(&self, request: &mut Request<T>) {
        request.metadata_mut().insert("authorization", self.0.clone());
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}
