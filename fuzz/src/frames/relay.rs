//! A republisher: frames go through a merge into a log, and a reader passes them on.

use std::{collections::HashMap, sync::Arc};

use prost::Message;
use streamgrid_proto::peer;
use streamgrid_stream::{
    Action, Commands, Departure, Frame, Holders, LinkError, Merge, PlanUpdate, Position, Reader,
    Scan, Start, Trust, Writer,
};
use uuid::Uuid;

use super::{FRAME, RELAY, plan, stocked_log};
use crate::{
    script::{Step, step, steps},
    world::{World, drain, second, world},
};

const PLAN: u8 = b'p';
const BREAK: u8 = b'b';
const TICK: u8 = b't';
const HOLDERS: u8 = b'h';
const DEPART: u8 = b'd';
const SWEEP: u8 = b's';

struct Relay {
    scan: Arc<Scan>,
    merge: Merge,
    writer: Writer,
    onward: Reader,
    released: HashMap<Uuid, Position>,
    clock: i64,
}

impl Relay {
    fn new(setting: u8) -> Self {
        let (scan, table, now) = (world().scan(), world().table.clone(), second(10));
        let start = if setting & 1 == 0 { Start::earliest(now) } else { Start::now(now) };
        let merge = Merge::new(scan.clone(), start).with_buffer(1 << (setting >> 4));
        let (writer, _) =
            Writer::open(table, World::view(true), None, Trust::Nothing, now).unwrap();
        let mut onward = Reader::new(writer.log().clone(), scan.clone());
        let leg = peer::OpenLeg {
            channels: Some((&plan(true)[0].channels).into()),
            start: Some(start.into()),
            ..Default::default()
        };
        let open = peer::LinkRequest { open: vec![leg], ..Default::default() };
        onward.handle(Commands::decode(open, &scan.table).unwrap()).unwrap();
        Self { scan, merge, writer, onward, released: HashMap::new(), clock: 10 }
    }

    fn handle(&mut self, step: Step<'_>) -> Option<()> {
        let (merge, number) = (&mut self.merge, u64::from(step.number));
        let producer = &world().producers[usize::from(step.number & 1)];
        match step.kind {
            FRAME => merge.handle_frame(number, Frame::decode(step.message()?, &self.scan).ok()?),
            PLAN => {
                merge.handle_plan(PlanUpdate::decode(step.message()?, number, &world().table).ok()?)
            }
            BREAK => merge.handle_link_error(number, &LinkError::Unreachable(String::new())),
            TICK => (0..number % 64).for_each(|_| merge.tick()),
            HOLDERS => {
                let routes = Vec::from_iter((number & 2 > 0).then(|| plan(false)));
                merge.handle_holders(producer.id, Holders { routes, gone: number & 4 > 0 });
            }
            DEPART => {
                let end =
                    (number % 2 == 0).then_some(Position { incarnation: 1, sequence: number / 2 });
                merge.handle_departures(
                    number,
                    &[Departure { producer: producer.clone(), end }],
                    number < 128,
                );
            }
            SWEEP => {
                self.clock += 60 * i64::from(step.number);
                _ = self.writer.sweep(second(self.clock));
            }
            _ => {}
        }
        Some(())
    }

    fn step(&mut self, step: Step<'_>) -> Vec<Action> {
        self.handle(step);
        if self.merge.has_release() {
            let release = self.merge.take_release();
            let mut row = 0;
            for (producer, span) in &release.spans {
                let cursor = self.released.entry(producer.id).or_default();
                assert!(*cursor <= span.after, "{span:?} goes back from {cursor:?}");
                *cursor = span.after;
                for row in row..row + span.rows {
                    let next = Position { sequence: release.rows.sequence(row), ..span.through };
                    assert!(*cursor < next && next <= span.through, "{next:?} is out of order");
                    *cursor = next;
                }
                (*cursor, row) = (span.through, row + span.rows);
            }
            assert_eq!(row, release.rows.batch.len());
            let now = second(self.clock);
            self.writer.append(&release.spans, &release.rows, Vec::new(), now).unwrap();
            drain(&mut self.onward, &self.scan);
        }
        let counted = self.merge.counters();
        assert_eq!(counted.received, counted.rows + counted.duplicates + counted.held);
        self.merge.take_actions()
    }
}

pub(super) fn run(setting: u8, steps: &[Step<'_>]) {
    let mut relay = Relay::new(setting);
    steps.iter().for_each(|&step| _ = relay.step(step));
    let log = relay.writer.log();
    drain(&mut world().reader(log, relay.scan.clone(), Start::now(second(9)).at(9)), &relay.scan);
    let tally = log.lock().tally(None);
    assert_eq!(tally.appended, tally.retained + tally.expired);
}

/// Plays some steps, each followed by the frames that real logs answer with.
fn record(setting: u8, events: &[Vec<u8>]) -> Vec<u8> {
    let (mut relay, mut readers) = (Relay::new(setting), HashMap::new());
    let mut script = step(RELAY, setting, &[]);
    let mut pending = Vec::from_iter(events.iter().rev().cloned());
    while let Some(next) = pending.pop() {
        let mut answers = Vec::new();
        for action in relay.step(steps(&next)[0]) {
            match action {
                Action::Connect(link, target) => {
                    let log = stocked_log(target.republisher.is_some());
                    readers.insert(link, Reader::new(log, relay.scan.clone()));
                }
                Action::Send(link, commands) => {
                    let reader = readers.get_mut(&link).unwrap();
                    reader.handle(commands).unwrap();
                    let frames = drain(reader, &relay.scan).into_iter();
                    answers.extend(frames.map(|it| step(FRAME, link as u8, &it.encode_to_vec())));
                }
                Action::Disconnect(_) | Action::FindHolders(_) => {}
            }
        }
        pending.extend(answers.into_iter().rev());
        script.extend(next);
    }
    script
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let [direct, split] = [true, false].map(|direct| {
        let legs = plan(direct).iter().map(Into::into).collect();
        step(PLAN, 1, &peer::PlanUpdate { whole: true, legs, ..Default::default() }.encode_to_vec())
    });
    let rest =
        [(HOLDERS, 2), (HOLDERS, 1), (TICK, 60), (BREAK, 1), (TICK, 20), (DEPART, 1), (SWEEP, 99)];
    let rest = rest.map(|(kind, number)| step(kind, number, &[]));
    let plans = [vec![direct.clone()], vec![split.clone()], vec![split, direct]];
    let scripts = plans.map(|plans| [&plans[..], &rest].concat());
    scripts.iter().flat_map(|events| [0xf0, 0x01].map(|setting| record(setting, events))).collect()
}
