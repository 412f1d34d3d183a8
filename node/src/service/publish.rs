//! Takes agents' rows.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use streamgrid_access::Caller;
use streamgrid_model::{
    Batch, MAX_BATCH_ROWS, Timestamp, Value,
    wire::{check_row, decode_row, encode_row},
};
use streamgrid_producer::Message;
use streamgrid_proto::{
    MAX_REQUEST_BYTES,
    v1::{
        Ack, ProducerOpened, PublishRequest, PublishResponse, Rejection, Rows,
        publish_request::Request as Sent, publish_response::Response as Reply,
        publish_service_server::PublishService,
    },
};
use streamgrid_stream::now;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use super::{Answer, Responses, Service};
use crate::host::{Host, Opened};

/// How long a new producer waits for a registry that is restarting.
const REGISTERING: Duration = Duration::from_secs(3);

/// Short messages that are already waiting are stored together, up to this many messages or rows.
const BURST_MESSAGES: usize = 256;
const BURST_ROWS: usize = 256;

/// The most that a message may stand for. Columns that it leaves out, and texts that it states once for
/// many rows, cost the sender next to nothing.
const MAX_UNPACKED_BYTES: usize = 64 << 20;
const VALUE_BYTES: usize = 8;

/// How much text an acknowledgement has for its rejections. The rest are given `UNSTATED`, so that it
/// stays within the 4 MiB that gRPC clients take.
const REASON_BYTES: usize = 1 << 20;
const UNSTATED: &str = "no room to give the reason";

#[tonic::async_trait]
impl PublishService for Service {
    type PublishStream = Responses<PublishResponse>;

    async fn publish(
        &self,
        request: Request<Streaming<PublishRequest>>,
    ) -> Answer<Self::PublishStream> {
        let (caller, mut requests) = (Caller::of(&request)?, request.into_inner());
        let Some(Sent::Open(open)) = requests.message().await?.and_then(|first| first.request)
        else {
            return Err(Status::invalid_argument("the first message must be `open`"));
        };
        let client = (!open.client_id.is_empty()).then(|| open.client_id.parse()).transpose();
        let client = client.map_err(|_| Status::invalid_argument("`client_id` must be a UUID"))?;
        let producer = self.host.open_producer(open, &caller, REGISTERING).await?;
        let opened = Reply::Opened(ProducerOpened {
            name: producer.name.clone(),
            table: Some(producer.table.as_ref().into()),
            columns: producer.admission.columns().iter().map(Into::into).collect(),
            defaults: Some(encode_row(producer.admission.defaults())),
        });
        let agent =
            Agent { host: self.host.clone(), producer, requests, client, number: 0, end: None };
        let acks = stream::try_unfold(agent, async |mut agent| {
            Ok::<_, Status>(agent.next().await?.map(|acks| (acks, agent)))
        });
        let acks = acks.map_ok(|acks| stream::iter(acks).map(|ack| Ok(Reply::Ack(ack))));
        let replies = stream::iter([Ok(opened)]).chain(acks.try_flatten());
        Ok(Response::new(replies.map_ok(|reply| PublishResponse { response: Some(reply) }).boxed()))
    }
}

/// Messages are read only when their acknowledgements can be sent, so nothing queues in between.
struct Agent {
    host: Arc<Host>,
    producer: Opened,
    requests: Streaming<PublishRequest>,
    client: Option<Uuid>,
    /// Of the last message.
    number: u64,
    /// How the requests have ended. The messages before that are answered first.
    end: Option<Result<(), Status>>,
}

impl Agent {
    async fn next(&mut self) -> Result<Option<Vec<Ack>>, Status> {
        if let Some(end) = self.end.take() {
            end?;
            self.producer.session.close(now());
            return Ok(None);
        }
        let first = self.host.draining.run_until_cancelled(self.requests.message()).await;
        let mut request = Some(first.ok_or_else(|| self.host.stopping())?);
        let (mut messages, mut rows, now) = (Vec::new(), 0, now());
        while let Some(next) = request.take() {
            match next.and_then(|next| next.map(|next| self.admit(next, now)).transpose()) {
                Ok(Some(message)) => {
                    rows += message.admitted.batch.len() + message.admitted.rejections.len();
                    messages.push(message);
                }
                end => self.end = Some(end.map(drop)),
            }
            if self.end.is_none() && rows < BURST_ROWS && messages.len() < BURST_MESSAGES {
                request = self.requests.message().now_or_never();
            }
        }
        if messages.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let acks = self.producer.session.publish(messages, now).await;
        Ok(Some(
            acks.map_err(|error| self.host.explain_failure(&self.producer, error))?
                .into_iter()
                .map(encode)
                .collect(),
        ))
    }

    fn admit(&mut self, request: PublishRequest, now: Timestamp) -> Result<Message, Status> {
        let PublishRequest { request, number } = request;
        // A message out of turn would be taken for a repeat, and dropped.
        match self.client {
            Some(_) if number > self.number => self.number = number,
            Some(_) => return Err(Status::invalid_argument("`number` must count upwards from 1")),
            None if number > 0 => {
                return Err(Status::invalid_argument("`number` needs a `client_id`"));
            }
            None => {}
        }
        let admission = &self.producer.admission;
        let admitted = match request {
            Some(Sent::Batch(batch)) => {
                let (sent, declared) = (batch.columns.len(), admission.columns().len());
                if sent != declared {
                    let message = format!("a batch must have {declared} columns, not {sent}");
                    return Err(Status::invalid_argument(message));
                }
                let room = self.room_for_text(batch.rows as usize)?;
                let batch = Batch::try_from(batch)?;
                if batch.has_more_payload_than(room) {
                    return Err(too_large());
                }
                admission.batch(&batch, now)
            }
            Some(Sent::Rows(Rows { rows })) => {
                let room = self.room_for_text(rows.len())?;
                rows.iter().try_for_each(check_row)?;
                let length = |value: Value<'_>| value.payload();
                if room < MAX_REQUEST_BYTES
                    && rows.iter().flat_map(decode_row).map(length).sum::<usize>() > room
                {
                    return Err(too_large());
                }
                admission.rows(rows.iter().map(decode_row), now)
            }
            Some(Sent::Open(_)) | None => {
                return Err(Status::invalid_argument(
                    "after `open`, a message must be `rows` or `batch`",
                ));
            }
        };
        let stamp = self.client.map(|client| (client, number));
        Ok(Message { admitted, stamp, checkpoint: Default::default() })
    }

    /// How much text a message of this many rows may hold.
    fn room_for_text(&self, rows: usize) -> Result<usize, Status> {
        if rows > MAX_BATCH_ROWS {
            return Err(Status::out_of_range("a message may hold at most 65,536 rows"));
        }
        let values = rows * self.producer.table.columns.len();
        MAX_UNPACKED_BYTES.checked_sub(values * VALUE_BYTES).ok_or_else(too_large)
    }
}

fn too_large() -> Status {
    Status::out_of_range(format!(
        "a message may unpack to at most {} MiB, counting each row's text and {VALUE_BYTES} bytes for \
         every column of the table; send fewer rows at a time",
        MAX_UNPACKED_BYTES >> 20
    ))
}

fn encode(ack: streamgrid_producer::Ack) -> Ack {
    let mut bytes = 0;
    let rejections = ack.rejections.into_iter().map(|(row, rejection)| {
        let (column, reason) = (rejection.column.unwrap_or_default(), rejection.reason);
        bytes += column.len() + reason.len();
        match bytes <= REASON_BYTES {
            true => Rejection { row, column, reason },
            false => Rejection { row, column: String::new(), reason: UNSTATED.into() },
        }
    });
    Ack {
        accepted: ack.accepted as u32,
        rejections: rejections.collect(),
        hint: ack.hint.unwrap_or_default(),
    }
}
