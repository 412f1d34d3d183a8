//! Opening a producer, and the two halves of its stream.

use std::{fmt, sync::Arc, time::Instant};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use streamgrid_model::wire::Malformed;
use streamgrid_proto::{
    MAX_PEER_BYTES,
    v1::{
        OpenProducer, PublishRequest, PublishResponse, publish_request::Request,
        publish_response::Response, publish_service_client::PublishServiceClient,
    },
};
use tokio::sync::oneshot;
use tonic::Streaming;

use super::{Outbox, Publisher};
use crate::{Client, Error, ErrorKind, Rejection, rows::decode_fields};

type Handler = Box<dyn FnMut(Rejection) + Send>;

/// Declares a producer. Made by [`Client::publisher`].
#[must_use = "nothing is declared until `open`"]
pub struct PublisherBuilder {
    client: Client,
    open: OpenProducer,
    on_rejection: Option<Handler>,
}

impl PublisherBuilder {
    pub(crate) fn new(client: Client, table: String) -> Self {
        Self { client, open: OpenProducer { table, ..Default::default() }, on_rejection: None }
    }

    /// Names the producer; otherwise the node makes a name up. The same name and view on the same
    /// node continue an earlier producer.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.open.name = name.into();
        self
    }

    /// Promises a SQL condition on key columns that every row satisfies, such as `site = 'a'`. The
    /// narrower it is, the fewer queries have to visit this producer. The default is `TRUE`.
    pub fn view(mut self, condition: impl Into<String>) -> Self {
        self.open.view = condition.into();
        self
    }

    /// Chooses the columns that each row holds; by default, all of the table's in its order.
    ///
    /// A column left out gets the one value that the view allows it, or else NULL. A missing or
    /// NULL event time becomes the time of arrival.
    pub fn columns(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.open.columns = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Hands each row that the node rejects to `handler`, in order, instead of failing the next
    /// flush. It runs on the runtime, and acknowledgements wait for it.
    pub fn on_rejection(mut self, handler: impl FnMut(Rejection) + Send + 'static) -> Self {
        self.on_rejection = Some(Box::new(handler));
        self
    }

    /// Registers the producer.
    pub async fn open(self) -> Result<Publisher, Error> {
        let Self { client, open, on_rejection } = self;

        // The transport's own task pulls each batch from the outbox, at the last moment. There is
        // no outbox until the node has named the columns.
        let (hand_over, handed_over) = oneshot::channel::<Arc<Mutex<Outbox>>>();
        let batches = stream::once(handed_over)
            .flat_map(stream::iter)
            .flat_map(|outbox| stream::poll_fn(move |cx| outbox.lock().poll_batch(cx)))
            .map(|batch| Request::Batch((&batch).into()));
        let requests = stream::iter([Request::Open(open)])
            .chain(batches)
            .map(|request| PublishRequest { request: Some(request), number: 0 });

        let mut service =
            PublishServiceClient::new(client.channel()).max_decoding_message_size(MAX_PEER_BYTES);
        let responses = service.publish(requests.boxed()).await;
        let mut responses = responses.map_err(|status| client.error(&status))?.into_inner();
        let Some(Response::Opened(opened)) = client.receive(&mut responses).await?.response else {
            return Err(Error::malformed(Malformed("`opened` did not come first")));
        };

        let columns = decode_fields(&opened.columns)?;
        let outbox = Arc::new(Mutex::new(Outbox::new(columns.clone())));
        // If the transport has gone, reading the responses will say why.
        hand_over.send(outbox.clone()).ok();
        let acks = Acks { client, responses, outbox: outbox.clone(), on_rejection };
        tokio::spawn(acks.run());
        Ok(Publisher {
            name: opened.name,
            columns,
            outbox,
            last_number: 0,
            waiting: 0,
            waiting_since: Instant::now(),
        })
    }
}

impl fmt::Debug for PublisherBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublisherBuilder").field("open", &self.open).finish_non_exhaustive()
    }
}

/// The task that reads the node's answers.
struct Acks {
    client: Client,
    responses: Streaming<PublishResponse>,
    outbox: Arc<Mutex<Outbox>>,
    on_rejection: Option<Handler>,
}

impl Acks {
    async fn run(mut self) {
        let error = loop {
            if let Err(error) = self.read_one().await {
                break error;
            }
        };
        self.outbox.lock().end(error);
    }

    async fn read_one(&mut self) -> Result<(), Error> {
        let Some(Response::Ack(ack)) = self.client.receive(&mut self.responses).await?.response
        else {
            return Ok(());
        };
        let rejections = self.outbox.lock().trace(ack).map_err(Error::malformed)?;
        let rejected = rejections.len();
        // Rejections are delivered before the batch is settled, so that a flush comes after them.
        for rejection in rejections {
            match &mut self.on_rejection {
                Some(handler) => handler(rejection),
                None => self.outbox.lock().keep(rejection),
            }
        }
        self.outbox.lock().settle(rejected);
        Ok(())
    }
}

/// If the handler panics or the runtime stops, the caller must not wait for ever.
impl Drop for Acks {
    fn drop(&mut self) {
        let message = "the publisher's background task was stopped".to_owned();
        self.outbox.lock().end(Error::new(ErrorKind::Internal, message));
    }
}
