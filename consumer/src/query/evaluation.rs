//! A one-time query that has operators: its scans are read one after another, into a graph.

use std::{collections::VecDeque, sync::Arc};

use futures_util::future::try_join_all;
use streamgrid_engine::{Allowance, Begin, Graph, Mode};
use streamgrid_proto::v1;
use streamgrid_stream::{Notice, Release};
use tonic::Status;

use super::reading::Reading;
use crate::{
    Compiled, Directory, input,
    message::{Body, Parcels},
    worker::{self, Worker, ended},
};

pub(super) struct Evaluation {
    worker: Worker<Computation>,
    /// Those that have yet to end, with the source of each.
    readings: VecDeque<(usize, Reading)>,
    notices: VecDeque<Notice>,
}

enum Input {
    /// Of this source.
    Release(usize, Box<Release>),
    End,
}

enum Next {
    Message(Body),
    Read,
    End,
}

struct Computation {
    graph: Graph,
    memory: usize,
    encoding: v1::Encoding,
    outgoing: Parcels,
    finished: bool,
}

impl Evaluation {
    pub(super) async fn prepare(
        query: &Compiled,
        latest_only: bool,
        encoding: v1::Encoding,
        memory: Allowance,
        grid: Arc<dyn Directory>,
    ) -> Result<Self, Status> {
        let (program, sources) = (&query.program, query.program.sources());
        let readings = sources.iter().map(|source| {
            let scan = input::scan(source, source.filter.clone());
            Reading::prepare(query.fence(scan), latest_only, grid.clone())
        });
        let mut readings = Vec::from_iter(try_join_all(readings).await?.into_iter().enumerate());
        readings.sort_by_key(|&(source, _)| sources[source].begin != Begin::Lookup);

        let (memory, graph) = (memory.cap(), worker::start(program, memory));
        let outgoing = Parcels::default();
        let interrupter = graph.interrupter();
        let computation = Computation { graph, memory, encoding, outgoing, finished: false };
        let worker = Worker::new(computation, interrupter);
        Ok(Self { worker, readings: readings.into(), notices: VecDeque::new() })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Body>, Status> {
        let mut input = None;
        loop {
            if input.is_none()
                && let Some(notice) = self.notices.pop_front()
            {
                return Ok(Some(notice.into()));
            }
            input = match self.worker.step(move |it| it.next(input)).await? {
                Next::Message(body) => return Ok(Some(body)),
                Next::Read | Next::End if !self.notices.is_empty() => None,
                Next::Read => Some(self.read().await?),
                Next::End => return Ok(None),
            };
        }
    }

    async fn read(&mut self) -> Result<Input, Status> {
        while let Some((source, reading)) = self.readings.front_mut() {
            if let Some(mut release) = reading.next().await? {
                self.notices.extend(release.notices.drain(..).map(|(_, notice)| notice));
                return Ok(Input::Release(*source, Box::new(release)));
            }
            self.readings.pop_front();
        }
        Ok(Input::End)
    }
}

impl Computation {
    fn next(&mut self, input: Option<Input>) -> Result<Next, Status> {
        let (graph, ended) = (&mut self.graph, |error| ended(error, self.memory, Mode::Once));
        match input {
            Some(Input::Release(source, release)) if !release.rows.batch.is_empty() => {
                graph.push(source, &release.rows.batch, &input::runs(&release)).map_err(ended)?;
            }
            Some(Input::End) => {
                self.finished = true;
                graph.finish().map_err(ended)?;
            }
            _ => {}
        }
        loop {
            if let Some((rows, _)) = self.outgoing.next(usize::MAX, self.encoding)? {
                return Ok(Next::Message(rows));
            }
            if let Some(accuracy) = graph.take_accuracy() {
                return Ok(Next::Message(accuracy.into()));
            }
            match graph.take() {
                Some(output) => self.outgoing = Parcels::new(output.batch, 0),
                None if self.finished || graph.is_over() => return Ok(Next::End),
                None => return Ok(Next::Read),
            }
        }
    }
}
