//! What comes over the network in protobuf: frames, plans, link commands and resume tokens.
//!
//! The first step says who receives the rest. The seeds are recordings of a real source.

mod consumer;
mod relay;
mod source;

use std::time::Duration;

use streamgrid_model::{Channels, Condition, sql};
use streamgrid_stream::{Leg, Republisher, SharedLog, Source, Trust, Writer};
use uuid::Uuid;

use crate::{
    script::steps,
    world::{World, second, world},
};

const RELAY: u8 = b'R';
const SOURCE: u8 = b'S';
const SUBSCRIBE: u8 = b'C';
const QUERY: u8 = b'Q';
/// A frame, on the link of the step's number.
const FRAME: u8 = b'f';

/// Runs one input.
pub fn run(input: &[u8]) {
    let [first, ref rest @ ..] = steps(input)[..] else { return };
    match first.kind {
        RELAY => relay::run(first.number, rest),
        SOURCE => source::run(first.number, rest),
        SUBSCRIBE | QUERY => consumer::run(first, rest),
        _ => {}
    }
}

/// Inputs that reach each receiver.
pub fn seeds() -> Vec<Vec<u8>> {
    [relay::seeds(), source::seeds(), consumer::seeds()].concat()
}

/// A log in memory, in which each producer has rows, a gap and more rows.
fn stocked_log(republisher: bool) -> SharedLog {
    let (table, view) = (world().table.clone(), World::view(republisher));
    let (mut writer, _) = Writer::open(table, view, None, Trust::Nothing, second(0)).unwrap();
    world().publish(&mut writer, 3, false, second(1));
    world().publish(&mut writer, 2, true, second(20));
    writer.log().clone()
}

/// Legs to the producers, or to two republishers that each have a part of every producer.
fn plan(direct: bool) -> Vec<Leg> {
    if direct {
        let leg = |producer| Leg { source: Source::Producer(producer), channels: Channels::all() };
        return world().producers.clone().map(leg).into();
    }
    let part = sql::view("host = 'h1'", &world().table).unwrap().condition;
    let parts = [(11, part.clone(), Vec::new()), (12, Condition::always(), vec![part])];
    let leg = |(id, within, except)| {
        let source = Republisher { id: Uuid::from_u128(id), name: "r".into(), node: "n".into() };
        Leg { source: Source::Republisher(source), channels: Channels { within, except } }
    };
    parts.map(leg).into()
}

/// Runs a driver for some seconds of a clock that skips all waiting.
fn drive(work: impl Future) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { _ = tokio::time::timeout(Duration::from_secs(7), work).await });
}
