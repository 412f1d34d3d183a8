//! Who is calling, and what they may do.

use std::{net::IpAddr, sync::Arc};

use streamgrid_model::{Condition, Schema, Table, sql};
use streamgrid_proto::{Secret, v1};
use tonic::{Request, Status};

use crate::{
    grants,
    keyring::{Key, Tenure},
};

/// What a route asks of a token. An admin's has it all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// Any good one. The handler decides the rest.
    Token,
    /// A grant to read something.
    Read,
    /// A grant to write something.
    Write,
    /// `--metrics`
    Metrics,
    /// `--node`
    Node,
    /// `--admin`
    Admin,
}

/// Whether the token of this `name` may continue a producer of that `owner`. Without `--auth` there are no
/// names, and what was created then belongs to nobody.
pub fn may_continue(owner: &str, name: &str) -> bool {
    owner == name || owner.is_empty() || name.is_empty()
}

/// The maker of a call. It is among the extensions of each request that has been let in.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Absent where no token is asked for.
    token: Option<(Arc<Key>, Secret)>,
    /// Where the call has come from, which for a call that a node passes on is that node.
    pub address: Option<IpAddr>,
}

impl Caller {
    /// One who may do everything: any caller of a server without `--auth`, and a server itself.
    pub const UNCHECKED: Self = Self { token: None, address: None };

    pub(crate) fn holding(key: Arc<Key>, secret: Secret) -> Self {
        Self { token: Some((key, secret)), address: None }
    }

    /// The maker of a request. One that nobody has let in is refused.
    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        let caller = request.extensions().get().cloned();
        caller.ok_or_else(|| Status::internal("the call has not been authenticated"))
    }

    /// A request on this caller's behalf, for a service in this process or in another.
    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some((_, secret)) = &self.token {
            secret.sign(&mut request);
        }
        request.extensions_mut().insert(self.clone());
        request
    }

    /// The name of its token. It is empty only if it has none.
    pub fn name(&self) -> &str {
        self.key().map_or("", |key| &key.tenure.name)
    }

    /// The hash of its token. It is empty only if it has none.
    pub fn hash(&self) -> Vec<u8> {
        self.token.as_ref().map(|(_, secret)| secret.hash()).unwrap_or_default()
    }

    /// How long its token holds, if it has one.
    pub fn tenure(&self) -> Option<Tenure> {
        self.key().map(|key| key.tenure.clone())
    }

    /// Whether it has what is needed.
    pub fn has(&self, need: Need) -> bool {
        self.limits().is_none_or(|rights| match need {
            Need::Token => true,
            Need::Read => !rights.read.is_empty(),
            Need::Write => !rights.write.is_empty(),
            Need::Metrics => rights.metrics,
            Need::Node => rights.node,
            Need::Admin => false,
        })
    }

    /// The same, or else a refusal that says what it lacks.
    pub fn check(&self, need: Need) -> Result<(), Status> {
        let lack = match need {
            _ if self.has(need) => return Ok(()),
            Need::Read => "--read",
            Need::Write => "--write",
            Need::Metrics => "--metrics",
            Need::Node => "--node",
            Need::Token | Need::Admin => "--admin",
        };
        Err(self.denied(&format!("was not created with {lack}")))
    }

    /// The tables that it may query, with their fences.
    pub fn readable(&self, schema: Schema) -> Schema {
        let Some(v1::Rights { read, .. }) = self.limits() else { return schema };
        let tables = grants::named(read, &schema).into_iter().filter_map(|table| {
            let fence = grants::union(read, table, sql::view)?;
            Some((table.clone(), (!Condition::always().entails(&fence.condition)).then_some(fence)))
        });
        schema.part(tables)
    }

    /// The tables that it may have described, and open producers on if [their views](Self::check_view) fit.
    pub fn visible(&self, schema: Schema) -> Schema {
        let Some(v1::Rights { read, write, .. }) = self.limits() else { return schema };
        if read.iter().chain(write).any(grants::is_on_all) {
            return schema;
        }
        let tables = [read, write].into_iter().flat_map(|grants| grants::named(grants, &schema));
        schema.part(tables.map(|table| (table.clone(), None)))
    }

    /// Whether any grant to write is on a table of this name.
    pub fn may_write_to(&self, table: &str) -> bool {
        self.limits().is_none_or(|rights| rights.write.iter().any(|it| grants::is_on(it, table)))
    }

    /// Refuses a producer unless all that its `view` admits may be written.
    pub fn check_view(&self, table: &Table, view: &Condition) -> Result<(), Status> {
        let Some(v1::Rights { write, .. }) = self.limits() else { return Ok(()) };
        let name = &table.name;
        match grants::union(write, table, grants::on_keys) {
            Some(grant) if view.entails(&grant.condition) => Ok(()),
            Some(grant) => {
                // A status travels in a header, of which clients take only a few kilobytes.
                let grant = format!("{:.500}", grant.expr.sql(table).to_string());
                Err(self.denied(&format!(
                    "may write to {name} only where {grant}, and the producer's view must say so"
                )))
            }
            None => Err(self.denied(&format!("has no grant to write that fits table {name}"))),
        }
    }

    fn key(&self) -> Option<&Key> {
        self.token.as_ref().map(|(key, _)| &**key)
    }

    /// Its rights, unless it may do everything.
    fn limits(&self) -> Option<&v1::Rights> {
        self.key().map(|key| &key.rights).filter(|rights| !rights.admin)
    }

    fn denied(&self, why: &str) -> Status {
        Status::permission_denied(format!("permission denied: token {} {why}", self.name()))
    }
}
