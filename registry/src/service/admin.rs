//! What admins ask of the registry.

mod tokens;

use std::time::Duration;

use streamgrid_access::{AUDIT, Caller, Need};
use streamgrid_proto::{
    Secret,
    peer::stream_status::State,
    v1::{admin_service_server::AdminService, *},
};
use streamgrid_stream::{new_id, reporting};
use tonic::{Code, Request, Response, Status};
use uuid::Uuid;

use super::Registry;
use crate::{
    catalog::{Catalog, Draft},
    error::Error,
};

/// How long a change waits for a silent node. That node catches up when it is heard from again.
const SETTLING: Duration = Duration::from_secs(2);

/// How long a poll waits for a node's counters.
const POLLING: Duration = Duration::from_secs(1);

/// How long a republisher or stream may take to start or stop, a move to another node included.
const PLACING: Duration = Duration::from_secs(15);

/// How much of a statement goes into the log.
const MAX_DETAIL_BYTES: usize = 4096;

type Answer<T> = Result<Response<T>, Status>;

impl Registry {
    /// Takes a request apart. A server has checked what it needs, but one in this process may not have.
    fn admit<T>(&self, request: Request<T>, need: Need) -> Result<(Caller, T), Status> {
        let caller = Caller::of(&request)?;
        caller.check(need)?;
        self.check_leading()?;
        Ok((caller, request.into_inner()))
    }

    /// Commits what an admin asks for. It is logged at once, since the caller may hang up at any time.
    async fn change<T>(
        &self,
        caller: &Caller,
        action: &str,
        detail: &str,
        decide: impl FnOnce(&Catalog, &mut Draft) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let outcome =
            self.turn().await.commit(|it, draft| Ok((decide(it, draft)?, draft.is_empty())));
        match &outcome {
            Ok((_, true)) => {}
            Ok((_, false)) => audit(caller, action, detail, "done"),
            Err(error) => audit(caller, action, detail, &format!("failed: {error}")),
        }
        outcome.map(|(decision, _)| decision)
    }

    /// Executes a statement that the caller may, and waits until it is in force.
    pub(super) async fn run_statement(
        &self,
        caller: &Caller,
        sql: &str,
    ) -> Result<ExecuteResponse, Status> {
        let id = new_id();
        let outcome = self.change(caller, "execute", sql, |it, draft| it.execute(sql, id, draft));
        let outcome = outcome.await.map_err(Status::from);
        // By name from here on, since a republisher that moves gets another id.
        let added = self.catalog.lock().republisher_name(id).map(str::to_owned);
        // Also if another caller has made the change, which may be only a moment ago.
        let is_change = |it: &ExecuteResponse| it.columns.is_empty();
        if outcome.as_ref().map_or_else(|it| it.code() == Code::AlreadyExists, is_change) {
            let stopping = self.catalog.lock().stopping_republishers();
            tokio::join!(self.settle_all(), self.await_removal(&stopping));
        }
        let response = outcome?;
        self.await_stream(id).await?;
        if let Some(name) = added {
            self.await_republisher(&name).await?;
        }
        Ok(response)
    }

    /// For after a wait. A registry that has lost the lead has lost what it was waiting on.
    fn check_still_leading(&self) -> Result<(), Status> {
        self.check_leading().map_err(|lost| {
            let why = lost.message();
            Status::unavailable(format!("the change is stored, but may not be in force yet: {why}"))
        })
    }

    /// Waits for the nodes, so that the caller's next request finds the change on any of them.
    async fn settle(&self, revision: u64) {
        self.wait_for(SETTLING, |catalog| catalog.has_settled(revision).then_some(())).await;
    }

    /// The same, for every change so far.
    async fn settle_all(&self) {
        let revision = self.catalog.lock().revision();
        self.settle(revision).await;
    }

    /// If `table` is that of a new stream, waits until no row published from then on can pass it by.
    async fn await_stream(&self, table: Uuid) -> Result<(), Status> {
        let outcome = |catalog: &Catalog| match catalog.stream_status(table) {
            Some(status) if status.state() == State::Starting => None,
            Some(status) if status.state() == State::Failed => {
                Some(Err(format!("the stream was created, but has failed: {}", status.cause)))
            }
            _ => Some(Ok(())),
        };
        let late = || Err("the stream was created, but has yet to start; see SHOW STREAMS".into());
        let outcome = self.wait_for(PLACING, outcome).await.unwrap_or_else(late);
        self.check_still_leading()?;
        outcome.map_err(Status::failed_precondition)
    }

    /// Waits until a new republisher is in the plans on every node, and returns its own.
    async fn await_republisher(&self, name: &str) -> Result<String, Status> {
        let serving = self.wait_for(PLACING, |catalog| catalog.serving(name).transpose()).await;
        self.check_still_leading()?;
        let (node, revision) = serving.ok_or_else(|| {
            Status::failed_precondition(format!(
                "republisher {name} was added, and is waiting for its node"
            ))
        })??;
        self.settle(revision).await;
        Ok(node)
    }

    /// Waits until these republishers are gone, and their names are free.
    async fn await_removal(&self, ids: &[Uuid]) {
        let are_gone = |catalog: &Catalog| !ids.iter().any(|&id| catalog.has_republisher(id));
        self.wait_for(PLACING, |catalog| are_gone(catalog).then_some(())).await;
    }
}

fn audit(caller: &Caller, action: &str, detail: &str, outcome: &str) {
    let (token, from) = (caller.name(), caller.address.map(tracing::field::display));
    let (detail, outcome) = (Secret::scrub(detail), Secret::scrub(outcome));
    let detail = &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)];
    tracing::info!(target: AUDIT, token, from, action, detail, outcome, "an admin action");
}

#[tonic::async_trait]
impl AdminService for Registry {
    async fn execute(&self, request: Request<ExecuteRequest>) -> Answer<ExecuteResponse> {
        let (caller, ExecuteRequest { sql }) = self.admit(request, Need::Token)?;
        let consulted = self.led_catalog()?.consult(&sql, &caller).inspect_err(|refusal| {
            if refusal.code() == Code::PermissionDenied {
                audit(&caller, "execute", &sql, "denied");
            }
        });
        if let Some(answer) = consulted? {
            return Ok(Response::new(answer));
        }
        self.run_statement(&caller, &sql).await.map(Response::new)
    }

    async fn get_table(&self, request: Request<GetTableRequest>) -> Answer<GetTableResponse> {
        let (caller, GetTableRequest { name }) = self.admit(request, Need::Token)?;
        let table = self.led_catalog()?.visible_table(&name, &caller)?;
        Ok(Response::new(GetTableResponse { table: Some(table) }))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Answer<ExplainResponse> {
        let (caller, ExplainRequest { sql }) = self.admit(request, Need::Read)?;
        Ok(Response::new(self.led_catalog()?.explain(&sql, &caller)?))
    }

    async fn get_topology(
        &self,
        request: Request<GetTopologyRequest>,
    ) -> Answer<GetTopologyResponse> {
        let (caller, request) = self.admit(request, Need::Read)?;
        let poll = request.counters.then(|| self.note(Catalog::begin_poll));
        if let Some(poll) = poll {
            self.wait_for(POLLING, |catalog| catalog.has_answers(poll).then_some(())).await;
        }
        let report = reporting(|| {
            let topology = self.led_catalog()?.topology(poll, &caller);
            Ok(Response::new(topology.word()))
        });
        report.await
    }

    async fn add_republisher(
        &self,
        request: Request<AddRepublisherRequest>,
    ) -> Answer<AddRepublisherResponse> {
        let (caller, request) = self.admit(request, Need::Admin)?;
        let detail = format!("{}: {}", request.name, request.sql);
        let add = |it: &Catalog, draft: &mut Draft| it.add_republisher(&request, new_id(), draft);
        self.change(&caller, "add republisher", &detail, add).await?;
        let node = self.await_republisher(&request.name).await?;
        Ok(Response::new(AddRepublisherResponse { node }))
    }

    async fn preview_republisher(
        &self,
        request: Request<PreviewRepublisherRequest>,
    ) -> Answer<PreviewRepublisherResponse> {
        let change = self.admit(request, Need::Admin)?.1.change;
        let change = change.ok_or_else(|| Status::invalid_argument("set `add` or `remove`"))?;
        Ok(Response::new(self.led_catalog()?.preview(&change, new_id())?))
    }

    async fn remove_producers(
        &self,
        request: Request<RemoveProducersRequest>,
    ) -> Answer<RemoveProducersResponse> {
        let (caller, RemoveProducersRequest { producers: which }) =
            self.admit(request, Need::Admin)?;
        let which = which.ok_or_else(|| Status::invalid_argument("name a producer or a node"))?;
        let (action, detail) = match &which {
            remove_producers_request::Producers::Name(name) => ("remove producer", name),
            remove_producers_request::Producers::Node(name) => ("remove node", name),
        };
        let remove = |it: &Catalog, draft: &mut Draft| it.remove_producers(&which, draft);
        let names = self.change(&caller, action, detail, remove).await?;
        self.settle_all().await;
        Ok(Response::new(RemoveProducersResponse { names }))
    }

    async fn remove_republisher(
        &self,
        request: Request<RemoveRepublisherRequest>,
    ) -> Answer<RemoveRepublisherResponse> {
        let (caller, RemoveRepublisherRequest { name }) = self.admit(request, Need::Admin)?;
        let remove = |it: &Catalog, draft: &mut Draft| it.remove_republisher(&name, draft);
        let id = self.change(&caller, "remove republisher", &name, remove).await?;
        self.await_removal(&[id]).await;
        self.check_still_leading()?;
        Ok(Response::new(RemoveRepublisherResponse {}))
    }

    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Answer<CreateTokenResponse> {
        let (caller, request) = self.admit(request, Need::Admin)?;
        Ok(Response::new(self.issue(&caller, request).await?))
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Answer<RevokeTokenResponse> {
        let (caller, RevokeTokenRequest { name }) = self.admit(request, Need::Admin)?;
        Ok(Response::new(self.revoke(&caller, &name).await?))
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Answer<ListTokensResponse> {
        self.admit(request, Need::Admin)?;
        let tokens = self.led_catalog()?.list_tokens().cloned().collect();
        Ok(Response::new(ListTokensResponse { tokens }))
    }

    async fn export_catalog(
        &self,
        request: Request<ExportCatalogRequest>,
    ) -> Answer<ExportCatalogResponse> {
        let (caller, _) = self.admit(request, Need::Admin)?;
        let file = reporting(|| self.export()).await?;
        audit(&caller, "export catalog", "", "done");
        Ok(Response::new(ExportCatalogResponse { file }))
    }
}
