//! The tokens that a server takes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use streamgrid_model::Timestamp;
use streamgrid_proto::{Secret, peer::HashedToken, v1};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::Caller;

/// A grid's tokens, by name.
pub type Tokens = Arc<BTreeMap<String, HashedToken>>;

/// Why a call is not let in, or not let go on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// A grid has at least its admin's.
    #[error("this server has yet to learn the grid's tokens")]
    NoTokens,
    /// The call carries none.
    #[error(
        "authentication is required: give a token in STREAMGRID_TOKEN, --token-file or the header \
         Authorization"
    )]
    Missing,
    /// Nothing is kept of a revoked one.
    #[error("authentication failed: the token is unknown, or has been revoked")]
    Unknown,
    /// During a call.
    #[error("token {0} has been revoked")]
    Revoked(String),
    /// Before a call, or during it.
    #[error("token {0} expired at {1}")]
    Expired(String, Timestamp),
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoTokens => Self::unavailable(refusal.to_string()),
            _ => Self::unauthenticated(refusal.to_string()),
        }
    }
}

/// How long a token holds.
#[derive(Clone, Debug)]
pub struct Tenure {
    /// The token's name.
    pub name: String,
    /// Absent if it never does.
    pub expires: Option<Timestamp>,
    /// Cancelled when it leaves the keyring.
    pub revoked: CancellationToken,
}

#[derive(Debug)]
pub(crate) struct Key {
    pub(crate) rights: v1::Rights,
    pub(crate) tenure: Tenure,
}

/// Finds tokens by their hashes. So the time that a search takes tells nothing of any token's text.
#[derive(Debug, Default)]
pub struct Keyring(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    followed: Tokens,
    keys: HashMap<Vec<u8>, Arc<Key>>,
}

impl Keyring {
    /// Takes just these from now on, and revokes the others. The very same ones again cost nothing.
    pub fn follow(&self, tokens: &Tokens) {
        let mut state = self.0.lock();
        if Arc::ptr_eq(&state.followed, tokens) {
            return;
        }
        let mut keys = HashMap::with_capacity(tokens.len());
        for HashedToken { hash, token } in tokens.values() {
            // A token never changes, so its hash says all.
            let key = state.keys.remove(hash).unwrap_or_else(|| {
                let v1::Token { name, rights, expires, .. } = token.clone().unwrap_or_default();
                let (expires, revoked) =
                    (expires.map(Timestamp::from_nanos), CancellationToken::new());
                Arc::new(Key {
                    rights: rights.unwrap_or_default(),
                    tenure: Tenure { name, expires, revoked },
                })
            });
            keys.insert(hash.clone(), key);
        }
        state.keys.values().for_each(|key| key.tenure.revoked.cancel());
        *state = State { followed: tokens.clone(), keys };
    }

    /// Whose call carries this.
    pub fn admit(&self, secret: Option<Secret>, now: Timestamp) -> Result<Caller, Refusal> {
        let secret = secret.ok_or(Refusal::Missing)?;
        Ok(Caller::holding(self.find(&secret.hash(), now)?, secret))
    }

    /// How long the token with this hash goes on holding.
    pub fn tenure(&self, hash: &[u8], now: Timestamp) -> Result<Tenure, Refusal> {
        Ok(self.find(hash, now)?.tenure.clone())
    }

    fn find(&self, hash: &[u8], now: Timestamp) -> Result<Arc<Key>, Refusal> {
        let state = self.0.lock();
        match state.keys.get(hash) {
            None if state.keys.is_empty() => Err(Refusal::NoTokens),
            None => Err(Refusal::Unknown),
            Some(key) => match key.tenure.expires {
                Some(end) if end <= now => Err(Refusal::Expired(key.tenure.name.clone(), end)),
                _ => Ok(key.clone()),
            },
        }
    }
}
