//! Starting and ending this node's consumers.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use streamgrid_consumer::Consumer;
use streamgrid_model::sql;
use streamgrid_proto::{peer, v1};
use streamgrid_stream::{Standing, Start, now};
use tokio::{sync::oneshot, time::timeout};
use tonic::Status;
use uuid::Uuid;

use super::{Host, Role, Subscriber, made_up_name};

/// How long a subscription may take to get its plan and try its legs.
const OPENING: Duration = Duration::from_secs(10);

/// Takes a consumer off its node when the application hangs up.
struct Hosted {
    host: Arc<Host>,
    id: Uuid,
}

impl Drop for Hosted {
    fn drop(&mut self) {
        self.host.state.lock().subscribers.remove(&self.id);
        self.host.outbox.subscriber_changed(self.id);
    }
}

impl Host {
    /// Returns once no row published from then on can be missed.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        request: v1::SubscribeRequest,
    ) -> Result<impl Stream<Item = Result<v1::SubscribeResponse, Status>> + use<>, Status> {
        let unknown = |what| {
            move |_| Status::invalid_argument(format!("this node does not know that {what}"))
        };
        let encoding = request.encoding.try_into().map_err(unknown("encoding"))?;
        let start = match request.start.try_into().map_err(unknown("start"))? {
            v1::Start::Unspecified | v1::Start::Now => Start::now(now()),
            v1::Start::Latest | v1::Start::Time => return Err(Status::unimplemented("that start")),
            v1::Start::Earliest => Start::earliest(now()),
        };
        let select = sql::select(&request.sql, &self.schema()?)?;
        if !self.outbox.is_attached() {
            return Err(self.registries.unreachable("a new query needs a plan"));
        }

        let (id, table) = (streamgrid_stream::new_id(), select.table.clone());
        let name = made_up_name("consumer", id);
        let columns = select.outputs.iter().map(|(field, _)| field.into()).collect();
        let filter = select.filter.sql(&table).to_string();
        let description = peer::Consumer { name: name.clone(), table: table.id.into(), filter };
        let (stop, stopped) = oneshot::channel();
        let (consumer, handle) =
            Consumer::start(id, select, start, encoding, self.clone(), stopped);
        let role = Role::Consumer { description, stop };
        {
            let mut state = self.state.lock();
            state.schema.get(table.id).ok_or_else(|| self.table_is_gone(&table))?;
            state.subscribers.insert(
                id,
                Subscriber { table, handle: handle.clone(), standing: Standing::default(), role },
            );
        }
        let hosted = Hosted { host: self.clone(), id };
        self.outbox.subscriber_changed(id);

        // One that stops before it opens has only its reason to tell.
        let opened = timeout(OPENING, handle.opened()).await;
        let opened = opened.map_err(|_| self.registries.unreachable("it has sent no plan"))?;
        let subscribed =
            v1::subscribe_response::Response::Subscribed(v1::Subscribed { columns, name });
        let first = opened
            .map(|_| Ok(v1::SubscribeResponse { response: Some(subscribed), progress: None }));
        Ok(stream::iter(first).chain(consumer.into_responses()).inspect(move |_| {
            let _lives_as_long_as_the_stream = &hosted;
        }))
    }
}
