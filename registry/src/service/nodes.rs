//! What nodes ask of the registry.

use std::pin::pin;

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use streamgrid_model::wire::decode_id;
use streamgrid_proto::peer::{registry_service_server::RegistryService, *};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming};

use super::Registry;
use crate::catalog::SessionId;

/// Ends a session when its stream of reports ends, or is dropped.
struct Attachment {
    registry: Registry,
    session: SessionId,
}

impl Attachment {
    async fn listen(self, reports: Streaming<Report>) {
        let mut reports = pin!(reports);
        while let Some(Ok(report)) = reports.next().await {
            if let Err(error) =
                self.registry.change(|catalog| catalog.report(&self.session, report))
            {
                return tracing::warn!(node = self.session.node, %error, "a report was refused");
            }
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        tracing::info!(node = self.session.node, "detached");
        self.registry.change(|catalog| catalog.detach(&self.session));
    }
}

#[tonic::async_trait]
impl RegistryService for Registry {
    type AttendStream = BoxStream<'static, Result<Update, Status>>;

    async fn attend(
        &self,
        request: Request<Streaming<Report>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        let mut reports = request.into_inner();
        let first = reports.message().await?.unwrap_or_default();
        let session = self.change(|catalog| catalog.attach(first))?;
        tracing::info!(node = session.node, "attached");

        let attachment = Attachment { registry: self.clone(), session: session.clone() };
        let listener = AbortOnDropHandle::new(tokio::spawn(attachment.listen(reports)));
        let catalog = self.catalog.clone();
        let updates = stream::poll_fn(move |context| {
            let _lives_as_long_as_the_updates = &listener;
            catalog.lock().poll_update(&session, context)
        });
        Ok(Response::new(updates.map(Ok).boxed()))
    }

    async fn register(
        &self,
        request: Request<RegisterRequest>,
    ) -> Result<Response<Hosted>, Status> {
        Ok(Response::new(self.change(|catalog| {
            catalog.register(request.into_inner(), streamgrid_stream::new_id())
        })?))
    }

    async fn retire(
        &self,
        request: Request<RetireRequest>,
    ) -> Result<Response<RetireResponse>, Status> {
        let id = decode_id(&request.get_ref().producer)?;
        self.change(|catalog| catalog.retire(id));
        Ok(Response::new(RetireResponse {}))
    }

    async fn find_producers(
        &self,
        request: Request<FindProducersRequest>,
    ) -> Result<Response<FindProducersResponse>, Status> {
        Ok(Response::new(self.catalog.lock().find_producers(request.get_ref())?))
    }

    async fn find_holders(
        &self,
        request: Request<FindHoldersRequest>,
    ) -> Result<Response<FindHoldersResponse>, Status> {
        Ok(Response::new(self.catalog.lock().find_holders(request.get_ref())?))
    }
}
