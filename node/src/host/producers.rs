//! Opening and retiring this node's producers.

use std::{io, sync::Arc, time::Duration};

use streamgrid_access::{Caller, may_continue};
use streamgrid_model::{
    Table, sql,
    wire::{Malformed, decode_id},
};
use streamgrid_producer::{Admission, Producers, PublishError, Session};
use streamgrid_proto::{peer, v1};
use streamgrid_stream::{Producer, blocking, now};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};
use uuid::Uuid;

use super::{Host, State, dropped, made_up_name};

/// The pause between attempts to register a producer.
const RETRY: Duration = Duration::from_millis(150);

/// An agent's open producer.
#[derive(Debug)]
pub(crate) struct Opened {
    pub(crate) name: String,
    pub(crate) table: Arc<Table>,
    pub(crate) admission: Admission,
    pub(crate) session: Session,
}

impl Host {
    /// Continues a producer, which needs no registry, or else registers it. For that it has so much
    /// `patience` with a registry that is away.
    pub(crate) async fn open_producer(
        &self,
        open: v1::OpenProducer,
        caller: &Caller,
        patience: Duration,
    ) -> Result<Opened, Status> {
        let opened = self.admit_agent(&open, caller, patience).await;
        self.refusals.note(&open, opened.as_ref().err());
        opened
    }

    /// For an agent that is turned away before it can be opened.
    pub(crate) fn note_refusal(&self, open: &v1::OpenProducer, refusal: &Status) {
        self.refusals.note(open, Some(refusal));
    }

    pub(crate) fn explain_failure(&self, producer: &Opened, error: PublishError) -> Status {
        let (node, Opened { name, table, .. }) = (&self.name, producer);
        match error {
            PublishError::Closed => self.table_is_gone(table),
            PublishError::Removed => Status::not_found(format!("producer {name} was removed")),
            PublishError::Disk(error) => match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Status::resource_exhausted(format!("the disk of node {node} is full: {error}"))
                }
                _ => Status::internal(format!("node {node} cannot write to its disk: {error}")),
            },
        }
    }

    async fn admit_agent(
        &self,
        open: &v1::OpenProducer,
        caller: &Caller,
        patience: Duration,
    ) -> Result<Opened, Status> {
        let table = caller.visible(self.schema()?).find(&open.table)?.clone();
        if !open.table_id.is_empty() && open.table_id.parse() != Ok(table.id) {
            return Err(dropped(&table));
        }
        self.check_no_stream(&table)?;
        let view = sql::producer_view(&open.view, &table)?;
        caller.check_view(&table, &view.condition)?;
        let types = open
            .types
            .iter()
            .map(|&code| v1::DataType::try_from(code).unwrap_or_default().try_into());
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let admission = Admission::new(table.clone(), view, &open.columns)
            .and_then(|admission| admission.expect(&types).map(|()| admission))
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let name = if open.name.is_empty() {
            made_up_name("producer", streamgrid_stream::new_id())
        } else {
            open.name.clone()
        };

        let view = &admission.view().condition;
        // Another's producer is left to the registry to refuse.
        let open_session = || {
            self.with_producers(&table, |producers| {
                let is_own = may_continue(&producers.owner(&name), caller.name());
                is_own.then(|| producers.session(&name, view, now())).flatten()
            })
        };
        let session = match open_session()? {
            Some(session) => session,
            None => {
                let deadline = Instant::now() + patience;
                while let Err(status) =
                    self.register(&table, &name, open.view.clone(), caller).await
                {
                    if status.code() != Code::Unavailable || Instant::now() >= deadline {
                        return Err(status);
                    }
                    sleep(RETRY).await;
                }
                open_session()?
                    .ok_or_else(|| Status::unavailable(format!("producer {name} is leaving")))?
            }
        };
        Ok(Opened { name, table, admission, session })
    }

    async fn register(
        &self,
        table: &Table,
        name: &str,
        view: String,
        caller: &Caller,
    ) -> Result<(), Status> {
        // Otherwise the registry would answer with the producer that is leaving.
        if let Some(leaving) =
            self.with_producers(table, |producers| producers.leaving_named(name).cloned())?
        {
            self.retire(table.id, &leaving).await?;
        }
        let request = peer::RegisterRequest {
            node: self.name.clone(),
            instance: self.instance.into(),
            table: table.id.into(),
            name: name.to_owned(),
            view,
            owner: caller.name().into(),
        };
        let hosted = self
            .registries
            .client()
            .register(request)
            .await
            .map_err(|status| self.registries.explain_own(status))?;
        blocking(|| self.state.lock().adopt(hosted.into_inner()))?;
        Ok(())
    }

    /// Tells the registry of the producers that are leaving. What fails is tried again the next time.
    pub(super) async fn retire_leaving(&self) {
        let leaving =
            Vec::from_iter(self.state.lock().producers.iter().flat_map(|(&table, producers)| {
                producers.leaving().map(move |producer| (table, producer.clone()))
            }));
        for (table, producer) in leaving {
            if self.retire(table, &producer).await.is_err() {
                break;
            }
        }
    }

    async fn retire(&self, table: Uuid, producer: &Producer) -> Result<(), Status> {
        let end = blocking(|| self.state.lock().producers.get(&table)?.last(producer.id));
        let request = peer::RetireRequest {
            producer: producer.id.into(),
            end: end.map(Into::into),
            instance: self.instance.into(),
        };
        self.registries
            .client()
            .retire(request)
            .await
            .map_err(|status| self.registries.explain_own(status))?;
        blocking(|| {
            self.state
                .lock()
                .producers
                .entry(table)
                .and_modify(|producers| producers.end(producer, now()));
        });
        Ok(())
    }

    fn with_producers<T>(
        &self,
        table: &Table,
        read: impl FnOnce(&Producers) -> T,
    ) -> Result<T, Status> {
        self.state
            .lock()
            .producers
            .get(&table.id)
            .map(read)
            .ok_or_else(|| self.table_is_gone(table))
    }
}

impl State {
    /// Returns the producer's id.
    pub(super) fn adopt(&mut self, hosted: peer::Hosted) -> Result<Uuid, Malformed> {
        let producer = hosted.producer.ok_or(Malformed("the producer is missing"))?;
        let id = decode_id(&producer.id)?;
        if let Some(producers) = self.producers.get_mut(&decode_id(&hosted.table)?) {
            let producer = Producer::decode(producer, &producers.table())?;
            let name = producer.name.clone();
            producers.adopt(producer, hosted.first_incarnation, now());
            producers.set_owner(&name, id, hosted.owner);
        }
        Ok(id)
    }

    /// Ends the producers that the registry has `forgotten`.
    pub(super) fn end_producers(&mut self, forgotten: impl Fn(&Producer) -> bool) {
        for producers in self.producers.values_mut() {
            let ended = Vec::from_iter(producers.hosted().filter(|p| forgotten(p)).cloned());
            for producer in ended {
                let rows = producers.log().lock().tally(Some(producer.id)).retained;
                if rows > 0 {
                    tracing::warn!(
                        producer = producer.name,
                        rows,
                        "not in the registry, so its rows are left to expire"
                    );
                }
                producers.end(&producer, now());
            }
        }
    }
}
