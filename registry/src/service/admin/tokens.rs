//! Making and revoking tokens, and telling the registry's own server of them.

use streamgrid_access::{Caller, Keyring};
use streamgrid_proto::{Secret, v1};
use streamgrid_stream::now;
use tonic::Status;

use crate::{
    Registry,
    catalog::{Catalog, Draft, TokenError},
    error::Error,
};

impl Registry {
    /// Brings a keyring up to date.
    pub fn update(&self, keyring: &Keyring) {
        // Under the lock, or an older list could overtake a newer one.
        keyring.follow(self.catalog.lock().tokens());
    }

    /// Keeps a keyring up to date, for as long as it is polled.
    pub async fn keep_updated(&self, keyring: &Keyring) {
        loop {
            let changed = self.changed.notified();
            self.update(keyring);
            changed.await;
        }
    }

    /// Whether the grid has had its first token. The last cannot be revoked.
    pub fn has_tokens(&self) -> bool {
        self.catalog.lock().list_tokens().next().is_some()
    }

    /// Waits until it has, be this the leader or not.
    pub async fn await_tokens(&self) {
        loop {
            let changed = self.changed.notified();
            if self.has_tokens() {
                return;
            }
            changed.await;
        }
    }

    /// Makes this the token `admin`, unless it is a token already.
    pub async fn appoint_admin(&self, secret: &Secret) -> Result<(), Status> {
        let appoint = |it: &Catalog, draft: &mut Draft| {
            it.appoint_admin(secret.hash(), now(), draft);
            Ok(())
        };
        Ok(self.change(&Caller::UNCHECKED, "set the admin token", "", appoint).await?)
    }

    /// A token for the node in this process, which holds until the process ends.
    pub fn own_node_token(&self) -> Secret {
        let secret = Secret::generate();
        self.note(|catalog| catalog.admit_own_node(secret.hash()));
        secret
    }

    pub(super) async fn issue(
        &self,
        caller: &Caller,
        request: v1::CreateTokenRequest,
    ) -> Result<v1::CreateTokenResponse, Error> {
        check_known(caller)?;
        let rights = request.rights.as_ref().map(streamgrid_access::describe).unwrap_or_default();
        let (secret, detail) = (Secret::generate(), format!("{} {rights}", request.name));
        let create =
            |it: &Catalog, draft: &mut Draft| it.create_token(request, secret.hash(), now(), draft);
        let unknown_tables = self.change(caller, "create token", &detail, create).await?;
        self.settle_all().await;
        Ok(v1::CreateTokenResponse { secret: secret.expose().into(), unknown_tables })
    }

    pub(super) async fn revoke(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<v1::RevokeTokenResponse, Status> {
        check_known(caller)?;
        // Whoever finds a token lying about has its text, and not its name.
        let found = Secret::new(name).and_then(|text| self.catalog.lock().token_name(&text.hash()));
        let name = &found.unwrap_or_else(|| Secret::scrub(name));
        self.change(caller, "revoke token", name, |it, draft| it.revoke_token(name, draft)).await?;
        let revision = self.catalog.lock().revision();
        self.settle(revision).await;
        let unconfirmed_nodes = self.catalog.lock().unsettled(revision);
        self.check_still_leading()?;
        Ok(v1::RevokeTokenResponse { unconfirmed_nodes, name: name.clone() })
    }
}

/// Or anyone could leave a token behind, for when `--auth` is turned on.
fn check_known(caller: &Caller) -> Result<(), Error> {
    if caller.name().is_empty() { Err(TokenError::Unchecked.into()) } else { Ok(()) }
}
