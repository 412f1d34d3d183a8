//! The events of the `nexmark` crate, as column batches.

use anyhow::Result;
use nexmark::{EventGenerator, config::NexmarkConfig, event::Event};
use streamgrid_model::{BatchBuilder, Schema, Timestamp, Value};

use crate::standing::{self, Slice};

/// In the order of their names, which is that of a [`Schema`].
const TABLES: [&str; 3] = [
    "CREATE TABLE auction (id BIGINT, item_name TEXT, description TEXT, initial_bid BIGINT,
       reserve BIGINT, ts TIMESTAMP, expires TIMESTAMP, seller BIGINT, category BIGINT, extra TEXT)",
    "CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, channel TEXT, url TEXT,
       ts TIMESTAMP, extra TEXT)",
    "CREATE TABLE person (id BIGINT, name TEXT, email_address TEXT, credit_card TEXT, city TEXT,
       state TEXT, ts TIMESTAMP, extra TEXT)",
];

/// How many events come between two watermarks.
const SLICE: u64 = 4096;

/// 2024-01-01 in milliseconds. The default is the clock, under which no two runs have the same windows.
const START: u64 = 1_704_067_200_000;

pub(super) fn schema() -> Result<Schema> {
    let mut schema = Schema::default();
    standing::create(&mut schema, TABLES.map(String::from))?;
    Ok(schema)
}

pub(super) fn generate(schema: &Schema, events: u64) -> impl Iterator<Item = Slice> {
    generate_by(schema, events, SLICE)
}

/// The same, with so many events in a `slice`.
pub(super) fn generate_by(schema: &Schema, events: u64, slice: u64) -> impl Iterator<Item = Slice> {
    let mut generator =
        EventGenerator::new(NexmarkConfig { base_time: START, ..Default::default() });
    let mut tables = Vec::from_iter(schema.iter().map(|table| BatchBuilder::new(table.types())));
    (0..events).step_by(slice as usize).map(move |first| {
        for event in generator.by_ref().take(slice.min(events - first) as usize) {
            push(&mut tables, &event);
        }
        let batches = tables.iter_mut().map(BatchBuilder::finish).collect();
        Slice { batches, watermark: time(generator.timestamp()).as_nanos() }
    })
}

fn push(tables: &mut [BatchBuilder], event: &Event) {
    let number = |n: usize| Value::BigInt(n as i64);
    let ts = Value::from(time(event.timestamp()));
    let pushed = match event {
        Event::Auction(it) => tables[0].push([
            number(it.id),
            Value::from(&it.item_name),
            Value::from(&it.description),
            number(it.initial_bid),
            number(it.reserve),
            ts,
            Value::from(time(it.expires)),
            number(it.seller),
            number(it.category),
            Value::from(&it.extra),
        ]),
        Event::Bid(it) => tables[1].push([
            number(it.auction),
            number(it.bidder),
            number(it.price),
            Value::from(&it.channel),
            Value::from(&it.url),
            ts,
            Value::from(&it.extra),
        ]),
        Event::Person(it) => tables[2].push([
            number(it.id),
            Value::from(&it.name),
            Value::from(&it.email_address),
            Value::from(&it.credit_card),
            Value::from(&it.city),
            Value::from(&it.state),
            ts,
            Value::from(&it.extra),
        ]),
    };
    pushed.expect("the values have the types of their table");
}

fn time(milliseconds: u64) -> Timestamp {
    Timestamp::from_nanos(milliseconds as i64 * 1_000_000)
}
