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
    const PREFIX: &str = "sg_";

    /// Of 256 bits in base 64.
    const DIGITS: usize = 43;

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
        Self::new(&[Self::PREFIX, &BASE64_URL_SAFE_NO_PAD.encode(bits)].concat())
            .expect("it is one word")
    }

    /// A user's text, less any [generated](Self::generate) token that was put there by mistake.
    pub fn scrub(mut text: &str) -> String {
        let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let mut clean = String::new();
        while let Some((before, rest)) = text.split_once(Self::PREFIX) {
            let is_token =
                rest.as_bytes().get(..Self::DIGITS).is_some_and(|it| it.iter().all(is_digit));
            clean.extend([before, Self::PREFIX, if is_token { "(hidden)" } else { "" }]);
            text = if is_token { &rest[Self::DIGITS..] } else { rest };
        }
        clean + text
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_hidden_wherever_it_stands() {
        let secret = Secret::generate();
        let text = format!("msg_é sg_{0}, '{0}'", secret.expose());
        assert!(!Secret::scrub(&text).contains(&secret.expose()[3..]));
        assert_eq!(Secret::scrub(&format!("msg_é '{}'", secret.expose())), "msg_é 'sg_(hidden)'");
        assert!(!format!("{secret:?}").contains("sg_"));
    }
}
