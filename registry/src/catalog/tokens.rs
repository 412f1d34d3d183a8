//! Tokens, of which only the hashes are known here.

use std::{sync::Arc, time::Duration};

use prost::Message;
use streamgrid_access::{InvalidRights, Tokens, settle};
use streamgrid_model::{Timestamp, wire::Malformed};
use streamgrid_proto::{Secret, peer::HashedToken, store::catalog_record::Record, v1};
use tonic::Code;

use super::{Catalog, Draft, records::Key};
use crate::error::Error;

/// The name of the token that a grid begins with.
const ADMIN: &str = "admin";

/// The name of the token of a node that runs in the registry's own process. No user's has a space.
const OWN_NODE: &str = "the registry's node";

/// Each is read whenever the token is used.
const MAX_GRANTS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error(transparent)]
    Rights(#[from] InvalidRights),
    #[error("a token's name cannot have white space in it")]
    Spaced,
    #[error("that is the text of a token, and names are no secret")]
    Secret,
    #[error("a token's lifetime cannot be zero")]
    Stillborn,
    #[error("there is already a token named {0}; revoke it first")]
    Exists(String),
    #[error("{0} is the last admin token that does not expire; create another first")]
    LastAdmin(String),
    #[error("there are tokens only in a grid that runs with --auth")]
    Unchecked,
    #[error("permission denied: the producer's name {0} belongs to another token")]
    NotOwner(String),
}

impl TokenError {
    pub(crate) fn code(&self) -> Code {
        match self {
            Self::Rights(_) | Self::Spaced | Self::Secret | Self::Stillborn => {
                Code::InvalidArgument
            }
            Self::Exists(_) => Code::AlreadyExists,
            Self::LastAdmin(_) | Self::Unchecked => Code::FailedPrecondition,
            Self::NotOwner(_) => Code::PermissionDenied,
        }
    }
}

impl Catalog {
    pub(crate) fn tokens(&self) -> &Tokens {
        &self.tokens
    }

    /// The stored ones, in the order of their names.
    pub(crate) fn list_tokens(&self) -> impl Iterator<Item = &v1::Token> {
        self.tokens.values().filter_map(|it| it.token.as_ref()).filter(|it| it.name != OWN_NODE)
    }

    pub(crate) fn token_name(&self, hash: &[u8]) -> Option<String> {
        self.tokens.iter().find(|(_, known)| known.hash == hash).map(|(name, _)| name.clone())
    }

    /// Decides on a token with this `hash`, and returns the tables in its grants that do not exist.
    pub(crate) fn create_token(
        &self,
        request: v1::CreateTokenRequest,
        hash: Vec<u8>,
        now: Timestamp,
        draft: &mut Draft,
    ) -> Result<Vec<String>, Error> {
        let v1::CreateTokenRequest { name, rights, lifetime } = request;
        Error::check_name(&name)?;
        match lifetime {
            _ if name.contains(char::is_whitespace) => return Err(TokenError::Spaced.into()),
            _ if Secret::scrub(&name) != name => return Err(TokenError::Secret.into()),
            _ if self.tokens.contains_key(&name) => return Err(TokenError::Exists(name).into()),
            Some(0) => return Err(TokenError::Stillborn.into()),
            _ => {}
        }
        let mut rights = rights.unwrap_or_default();
        Error::check_limit(
            rights.read.len() + rights.write.len(),
            MAX_GRANTS,
            "grants in a token",
        )?;
        Error::check_limit(self.list_tokens().count() + 1, self.limits.tokens, "tokens in a grid")?;
        let others: usize = self.tokens.values().map(Message::encoded_len).sum();
        let what = "bytes in all tokens' grants";
        Error::check_limit(others + rights.encoded_len(), self.limits.token_bytes, what)?;
        let unknown = settle(&mut rights, &self.schema).map_err(TokenError::from)?;

        let expires = lifetime.map(|it| now.saturating_add(Duration::from_nanos(it)).as_nanos());
        let token = v1::Token { name, rights: Some(rights), created: now.as_nanos(), expires };
        put(token, hash, draft);
        Ok(unknown)
    }

    pub(crate) fn revoke_token(&self, name: &str, draft: &mut Draft) -> Result<(), Error> {
        if self.list_tokens().all(|it| it.name != name) {
            return Err(Error::unknown("token", name, self.list_tokens().map(|it| &*it.name)));
        }
        let lasts = |it: &v1::Token| it.expires.is_none() && it.rights.iter().any(|it| it.admin);
        if !self.list_tokens().any(|it| it.name != name && lasts(it)) {
            return Err(TokenError::LastAdmin(name.into()).into());
        }
        draft.delete(Key::Token(name.into()));
        Ok(())
    }

    /// Decides that the token `admin` has this `hash`, in place of any that it had.
    pub(crate) fn appoint_admin(&self, hash: Vec<u8>, now: Timestamp, draft: &mut Draft) {
        if self.tokens.values().all(|known| known.hash != hash) {
            let rights = Some(v1::Rights { admin: true, ..Default::default() });
            let token =
                v1::Token { name: ADMIN.into(), rights, created: now.as_nanos(), expires: None };
            put(token, hash, draft);
        }
    }

    /// Lets the node in this process in. That is not stored, since its token ends with the process.
    pub(crate) fn admit_own_node(&mut self, hash: Vec<u8>) {
        let rights = Some(v1::Rights { node: true, ..Default::default() });
        let token = Some(v1::Token { name: OWN_NODE.into(), rights, ..Default::default() });
        _ = self.put_token(HashedToken { hash, token });
    }

    pub(super) fn put_token(&mut self, hashed: HashedToken) -> Result<(), Malformed> {
        let name = hashed.token.as_ref().ok_or(Malformed("the token is missing"))?.name.clone();
        Arc::make_mut(&mut self.tokens).insert(name, hashed);
        self.broadcast(|outbox| outbox.tokens = true);
        Ok(())
    }

    pub(super) fn delete_token(&mut self, name: &str) {
        Arc::make_mut(&mut self.tokens).remove(name);
        self.broadcast(|outbox| outbox.tokens = true);
    }
}

fn put(token: v1::Token, hash: Vec<u8>, draft: &mut Draft) {
    let key = Key::Token(token.name.clone());
    draft.put(key, Record::Token(HashedToken { hash, token: Some(token) }));
}
