//! Segments from an agent, through a republisher on a second node, to an application.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{Client, Event, SigSeg, Value};
use tokio::time::timeout;

use super::sound::{self, MICS, SEGMENT_SAMPLES};
use crate::process::Pair;

/// Both senders have these ready, and send them in turn.
const KINDS: u64 = 16;

fn ready() -> Result<Vec<SigSeg>> {
    (0..KINDS).map(|number| sound::segment(0, number)).collect()
}

pub(super) async fn ours(binary: &Path, samples: u64) -> Result<f64> {
    let nodes = Pair::start(binary, sound::TABLES[0], "segments")?;
    let mut subscription = Client::connect(&nodes.second.address)
        .await?
        .subscribe("SELECT sound FROM segments")
        .await?;
    let agent = Client::connect(&nodes.first.address).await?;
    let mut publisher = agent.publisher("segments").columns(["mic", "sound"]).open().await?;
    let (count, segments) = (sound::segments(samples) * MICS, ready()?);

    let (start, sent) = (Instant::now(), segments.clone());
    let publishing = tokio::spawn(async move {
        for segment in sent.iter().cycle().take(count as usize) {
            publisher.publish(&[0.into(), segment.clone().into()]).await?;
        }
        publisher.close().await
    });
    let (mut expected, mut received) = (segments.iter().cycle(), 0);
    while received < count {
        let event = timeout(Duration::from_secs(30), subscription.next())
            .await
            .context("rows are missing")??;
        let Some(Event::Rows(rows)) = event else { bail!("expected rows, received {event:?}") };
        for (row, wanted) in rows.iter().zip(&mut expected) {
            let Some(Value::Signal(found)) = row.get(0) else { bail!("{row:?} has no signal") };
            ensure!(
                found.start() == wanted.start() && found.materialise() == wanted.materialise(),
                "{found:?} is wrong"
            );
        }
        received += rows.len() as u64;
    }
    let rate = (count * SEGMENT_SAMPLES) as f64 / start.elapsed().as_secs_f64();
    publishing.await??;
    ensure!(
        nodes.first.rows_from(binary, "relay")? == count,
        "the rows went round the republisher"
    );
    Ok(rate)
}

/// The same samples as 32-bit floats, over one connection with nothing in between.
pub(super) fn peer(samples: u64) -> Result<f64> {
    let bytes = |it: &SigSeg| Vec::from_iter(it.samples().flat_map(|x| (x as f32).to_le_bytes()));
    let (count, segments) =
        (sound::segments(samples) * MICS, Vec::from_iter(ready()?.iter().map(bytes)));
    let mut all = segments.iter().cycle().take(count as usize);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (mut sender, mut sent) = (TcpStream::connect(listener.local_addr()?)?, all.clone());
    let start = Instant::now();
    thread::scope(|scope| {
        scope.spawn(move || sent.try_for_each(|segment| sender.write_all(segment)));
        let (mut receiver, mut found) = (listener.accept()?.0, vec![0; segments[0].len()]);
        all.try_for_each(|wanted| {
            receiver.read_exact(&mut found)?;
            ensure!(found == *wanted, "a segment is wrong");
            Ok(())
        })
    })?;
    Ok((count * SEGMENT_SAMPLES) as f64 / start.elapsed().as_secs_f64())
}
