//! A consumer: a request and a resume token, and the frames that its links bring.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU8, Ordering},
    },
};

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use prost::Message;
use streamgrid_consumer::{Compiled, Directory, Roll, Subscription, query};
use streamgrid_model::{Expr, Table};
use streamgrid_proto::{peer, v1};
use streamgrid_stream::{
    Commands, Frame, Grid, Holders, LinkError, PlanUpdate, Producer, Scan, Standing, Target, answer,
};
use tokio::sync::mpsc;
use tonic::Status;
use uuid::Uuid;

use super::{FRAME, QUERY, SUBSCRIBE, drive, plan, stocked_log};
use crate::{
    script::{Step, step, steps},
    world::world,
};

/// A piece of the resume token, without its length and checksum. The first one's number is the
/// token's version, less one.
const PIECE: u8 = b'k';
const MAGIC: &[u8] = b"SGRT";

/// What a query may hold.
const MEMORY: usize = 1 << 20;

/// Numbers its links, and answers each with the frames of that number.
#[derive(Default)]
struct Sources {
    links: AtomicU8,
    frames: Arc<Mutex<Vec<(u8, peer::Frame)>>>,
    /// Real logs answer instead, and their frames are kept.
    recording: bool,
}

impl Grid for Sources {
    fn link(
        &self,
        target: Target,
        scan: Arc<Scan>,
        mut commands: mpsc::Receiver<Commands>,
    ) -> BoxStream<'static, Result<Frame, LinkError>> {
        let (link, frames) = (self.links.fetch_add(1, Ordering::Relaxed), self.frames.clone());
        let commands = stream::poll_fn(move |context| commands.poll_recv(context));
        if self.recording {
            let log = stocked_log(target.republisher.is_some());
            let keep = move |frame: Result<Frame, _>| {
                let frame = peer::Frame::from(frame?);
                frames.lock().unwrap().push((link, frame.clone()));
                Ok(frame)
            };
            let frames = answer(log, scan.clone(), commands.map(Ok)).map(keep);
            return frames.map(move |frame| Ok(Frame::decode(frame?, &scan).unwrap())).boxed();
        }
        let mut frames = frames.lock().unwrap();
        let own = frames.extract_if(.., |(number, _)| *number == link);
        let own = Vec::from_iter(own.filter_map(|(_, frame)| Frame::decode(frame, &scan).ok()));
        stream::iter(own).map(Ok).chain(commands.filter_map(async |_| None)).boxed()
    }

    fn find_holders(&self, _: &Scan, _: &Producer) -> BoxFuture<'static, Option<Holders>> {
        async { Some(Holders { routes: vec![plan(false)], gone: false }) }.boxed()
    }

    fn report(&self, _: Uuid, _: &Standing) {}
}

impl Directory for Sources {
    fn roll(&self, _: &Table, _: &Expr, _: Option<u64>) -> BoxFuture<'_, Result<Roll, Status>> {
        let present = world().producers.to_vec();
        async { Ok(Roll { revision: 5, present, ..Roll::default() }) }.boxed()
    }
}

/// Makes the call that `first` holds, and leaves the last resume token in `token`.
async fn call(first: Step<'_>, sources: Arc<Sources>, token: &mut Vec<u8>) -> Option<()> {
    if first.kind == QUERY {
        let request: v1::QueryRequest = first.message()?;
        let compiled = Compiled::once(&request.sql, &world().schema, Default::default()).ok()?;
        let responses = query(&compiled, &request, MEMORY, sources).await.ok()?;
        responses.for_each(async |response| _ = survived(response)).await;
        return Some(());
    }
    let mut request: v1::SubscribeRequest = first.message()?;
    request.resume.append(token);
    let compiled = Compiled::continuous(&request.sql, &world().schema, Default::default()).ok()?;
    let (subscription, taps) =
        survived(Subscription::prepare(&compiled, &request, MEMORY, sources).await)?;
    for tap in &taps {
        let legs = plan(first.number & 1 == 0);
        tap.handle.plan(PlanUpdate { revision: 5, whole: true, legs, dropped: Vec::new() }).await;
    }
    let mut responses = pin!(survived(subscription.open(String::new()).await)?);
    loop {
        if let Some(progress) = survived(responses.next().await?)?.progress {
            token.truncate(if progress.whole { 0 } else { token.len() });
            token.extend(progress.token);
        }
    }
}

fn survived<T>(outcome: Result<T, Status>) -> Option<T> {
    outcome.inspect_err(|status| assert_ne!(status.code(), tonic::Code::Internal)).ok()
}

pub(super) fn run(first: Step<'_>, rest: &[Step<'_>]) {
    let (sources, mut token, mut sum) = (Sources::default(), Vec::new(), crc32fast::Hasher::new());
    for step in rest {
        if step.kind == FRAME {
            sources.frames.lock().unwrap().extend(step.message().map(|frame| (step.number, frame)));
        } else if step.kind == PIECE {
            if token.is_empty() {
                token.extend(MAGIC.iter().chain([&step.number.wrapping_add(1)]));
            }
            let start = token.len();
            prost::encode_length_delimiter(step.bytes.len(), &mut token).unwrap();
            token.extend(step.bytes);
            sum.update(&token[start..]);
            token.extend(sum.clone().finalize().to_le_bytes());
        }
    }
    drive(call(first, Arc::new(sources), &mut token));
}

/// The script of a call that real logs answer, and the token that it ends with.
fn record(first: Vec<u8>, mut token: Vec<u8>) -> (Vec<u8>, Vec<u8>) {
    let (mut script, mut pieces) = (first.clone(), token.get(MAGIC.len() + 1..).unwrap_or(&[]));
    while let Ok(length) = prost::decode_length_delimiter(&mut pieces) {
        script.extend(step(PIECE, token[MAGIC.len()] - 1, &pieces[..length]));
        pieces = &pieces[length + 4..];
    }
    let sources = Arc::new(Sources { recording: true, ..Sources::default() });
    drive(call(steps(&first)[0], sources.clone(), &mut token));
    for (link, frame) in sources.frames.lock().unwrap().iter() {
        script.extend(step(FRAME, *link, &frame.encode_to_vec()));
    }
    (script, token)
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let windows = "SELECT host, sum(n) FROM cpu [RANGE 5 SECONDS] WHERE up GROUP BY host";
    ["SELECT host, 6 / n FROM cpu WHERE up", windows].map(seeds_of).concat()
}

fn seeds_of(sql: &str) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for latest in [false, true] {
        let request = v1::QueryRequest { sql: sql.into(), latest, encoding: 2 };
        seeds.push(record(step(QUERY, 0, &request.encode_to_vec()), Vec::new()).0);
    }
    for (plan, start, limit) in [(0, 2, 3), (1, 2, 0), (0, 3, 1), (1, 3, 0), (0, 4, 2), (1, 1, 0)] {
        let request = v1::SubscribeRequest { sql: sql.into(), start, limit, ..Default::default() };
        let first = step(SUBSCRIBE, plan, &request.encode_to_vec());
        let (fresh, token) = record(first.clone(), Vec::new());
        seeds.extend([fresh, record(first, token).0]);
    }
    seeds
}
