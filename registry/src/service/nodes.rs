//! What nodes ask of the registry.

use std::future::poll_fn;

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use streamgrid_access::Caller;
use streamgrid_model::wire::decode_id;
use streamgrid_proto::{
    peer::{registry_service_server::RegistryService, *},
    v1::{ExecuteRequest, ExecuteResponse},
};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status, Streaming};

use super::{Registry, errands::Errand};
use crate::{
    catalog::{Arrival, Registration, SessionId},
    error::Error,
};

/// Ends a session when it is dropped.
struct Attachment {
    registry: Registry,
    session: SessionId,
}

impl Attachment {
    /// It has a task of its own: a response is not polled while its node does not read, and so must
    /// never be in line for the gate.
    async fn serve(self, reports: Streaming<Report>, updates: mpsc::Sender<Update>) {
        tokio::select! {
            biased;
            () = self.listen(reports) => {}
            () = self.tell(&updates) => {}
            () = updates.closed() => {}
        }
    }

    async fn listen(&self, mut reports: Streaming<Report>) {
        while let Some(Ok(report)) = reports.next().await {
            if let Err(error) = self.registry.note(|catalog| catalog.report(&self.session, report))
            {
                return tracing::warn!(node = self.session.node, %error, "a report was refused");
            }
        }
    }

    async fn tell(&self, updates: &mpsc::Sender<Update>) {
        let Self { registry, session } = self;
        while let Ok(room) = updates.reserve().await {
            poll_fn(|context| registry.catalog.lock().poll_news(session, context)).await;
            let _no_draft_is_open = registry.gate.read().await;
            let update = registry.led_catalog().ok().and_then(|mut it| it.take_update(session));
            let Some(update) = update else { return };
            room.send(update);
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        tracing::info!(node = self.session.node, "detached");
        self.registry.note(|catalog| catalog.detach(&self.session));
    }
}

impl Registry {
    pub(super) async fn attach(&self, first: Report, caller: &Caller) -> Result<SessionId, Error> {
        let mut arrival = Arrival::new(first)?;
        arrival.token = caller.hash();
        let turn = self.turn().await;
        turn.commit(|catalog, draft| catalog.admit(&arrival, draft))?;
        let session = self.note(|catalog| catalog.attach(arrival))?;
        // So that its first plans have no republisher that it has just said it does not run.
        turn.keep_house();
        Ok(session)
    }
}

#[tonic::async_trait]
impl RegistryService for Registry {
    type AttendStream = BoxStream<'static, Result<Update, Status>>;

    async fn attend(
        &self,
        request: Request<Streaming<Report>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        self.check_leading()?;
        let (caller, mut reports) = (Caller::of(&request)?, request.into_inner());
        let session = self.attach(reports.message().await?.unwrap_or_default(), &caller).await?;
        tracing::info!(node = session.node, "attached");

        let (sender, mut updates) = mpsc::channel(1);
        tokio::spawn(Attachment { registry: self.clone(), session }.serve(reports, sender));
        let updates = stream::poll_fn(move |context| updates.poll_recv(context));
        Ok(Response::new(updates.map(Ok).boxed()))
    }

    async fn register(
        &self,
        request: Request<RegisterRequest>,
    ) -> Result<Response<Hosted>, Status> {
        let table = self.led_catalog()?.table(&request.get_ref().table)?.clone();
        let registration = Registration::new(request.into_inner(), &table)?;
        self.errand(Errand::Register(registration)).await.map(Response::new)
    }

    async fn retire(
        &self,
        request: Request<RetireRequest>,
    ) -> Result<Response<RetireResponse>, Status> {
        decode_id(&request.get_ref().producer)?;
        self.errand(Errand::Retire(request.into_inner())).await?;
        Ok(Response::new(RetireResponse {}))
    }

    async fn provide(
        &self,
        request: Request<ExecuteRequest>,
    ) -> Result<Response<ExecuteResponse>, Status> {
        let (caller, sql) = (Caller::of(&request)?, request.into_inner().sql);
        self.led_catalog()?.check_only_adds(&sql)?;
        self.run_statement(&caller, &sql).await.map(Response::new)
    }

    async fn find_producers(
        &self,
        request: Request<FindProducersRequest>,
    ) -> Result<Response<FindProducersResponse>, Status> {
        let _no_draft_is_open = self.gate.read().await;
        Ok(Response::new(self.led_catalog()?.find_producers(request.get_ref())?))
    }

    async fn find_holders(
        &self,
        request: Request<FindHoldersRequest>,
    ) -> Result<Response<FindHoldersResponse>, Status> {
        Ok(Response::new(self.led_catalog()?.find_holders(request.get_ref())?))
    }
}
