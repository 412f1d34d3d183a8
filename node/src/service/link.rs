//! Serves this node's logs to other nodes.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use streamgrid_model::wire::{Malformed, decode_id};
use streamgrid_proto::peer::{Frame, LinkRequest, link_service_server::LinkService};
use streamgrid_stream::{Commands, LinkError, Scan, Target, answer};
use tonic::{Request, Response, Streaming};

use super::{Answer, Responses, Service};
use crate::{host::while_served, peers::link_status};

#[tonic::async_trait]
impl LinkService for Service {
    type LinkStream = Responses<Frame>;

    async fn link(&self, request: Request<Streaming<LinkRequest>>) -> Answer<Self::LinkStream> {
        let mut requests = request.into_inner();
        let mut first = requests.message().await?.unwrap_or_default();
        let header = first.header.take().ok_or(Malformed("a link must begin with a header"))?;
        let republisher =
            (!header.republisher.is_empty()).then(|| decode_id(&header.republisher)).transpose()?;
        let target = Target { node: header.node.clone(), republisher };
        let (log, table, served) =
            self.host.find_served(&target, decode_id(&header.table)?).map_err(link_status)?;
        let scan = Arc::new(Scan::decode(header, table.clone())?);

        let commands = stream::iter([Ok(first)]).chain(requests).map(move |request| {
            let request =
                request.map_err(|status| LinkError::Unreachable(status.message().to_owned()))?;
            Commands::decode(request, &table).map_err(|error| LinkError::Refused(error.to_string()))
        });
        Ok(Response::new(
            while_served(answer(log, scan, commands), served)
                .map(|frame| frame.map(Frame::from).map_err(link_status))
                .boxed(),
        ))
    }
}
