//! Takes agents' rows.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use streamgrid_model::{Batch, MAX_BATCH_ROWS, wire::decode_row};
use streamgrid_proto::v1::{
    Ack, ProducerOpened, PublishRequest, PublishResponse, Rejection,
    publish_request::Request as Sent, publish_response::Response as Reply,
    publish_service_server::PublishService,
};
use streamgrid_stream::now;
use tonic::{Request, Response, Status, Streaming};

use super::{Answer, Responses, Service};
use crate::host::{Host, Opened};

#[tonic::async_trait]
impl PublishService for Service {
    type PublishStream = Responses<PublishResponse>;

    async fn publish(
        &self,
        request: Request<Streaming<PublishRequest>>,
    ) -> Answer<Self::PublishStream> {
        let mut requests = request.into_inner();
        let Some(Sent::Open(open)) = requests.message().await?.and_then(|first| first.request)
        else {
            return Err(Status::invalid_argument("the first message must be `open`"));
        };
        let producer = self.host.open_producer(open).await?;
        let opened = Reply::Opened(ProducerOpened {
            name: producer.name.clone(),
            table: Some(producer.table.as_ref().into()),
            columns: producer.admission.columns().iter().map(Into::into).collect(),
        });
        let agent = Agent { host: self.host.clone(), producer, requests };
        let acks = stream::try_unfold(agent, async |mut agent| {
            Ok(agent.next().await?.map(|ack| (Reply::Ack(ack), agent)))
        });
        let replies = stream::iter([Ok(opened)]).chain(acks);
        Ok(Response::new(
            replies
                .map(|reply| reply.map(|reply| PublishResponse { response: Some(reply) }))
                .boxed(),
        ))
    }
}

/// A message is read only when its acknowledgement can be sent, so nothing queues in between.
struct Agent {
    host: Arc<Host>,
    producer: Opened,
    requests: Streaming<PublishRequest>,
}

impl Agent {
    async fn next(&mut self) -> Result<Option<Ack>, Status> {
        let Some(request) = self.host.draining.run_until_cancelled(self.requests.message()).await
        else {
            return Err(self.host.stopping());
        };
        let Some(PublishRequest { request, .. }) = request? else { return Ok(None) };
        let (Opened { admission, session, table, .. }, now) = (&self.producer, now());
        let admitted = match request {
            Some(Sent::Batch(batch)) => admission.batch(&Batch::try_from(batch)?, now),
            Some(Sent::Rows(rows)) if rows.rows.len() <= MAX_BATCH_ROWS => {
                admission.rows(rows.rows.iter().map(decode_row), now)
            }
            Some(Sent::Rows(_)) => {
                return Err(Status::out_of_range("a message may hold at most 65,536 rows"));
            }
            Some(Sent::Open(_)) | None => {
                return Err(Status::invalid_argument(
                    "after `open`, a message must be `rows` or `batch`",
                ));
            }
        };
        session.append(&admitted, now).map_err(|_| self.host.table_is_gone(table))?;
        let rejections = admitted.rejections.into_iter().map(|(row, rejection)| Rejection {
            row,
            column: rejection.column.unwrap_or_default(),
            reason: rejection.reason,
        });
        Ok(Some(Ack { accepted: admitted.batch.len() as u32, rejections: rejections.collect() }))
    }
}
