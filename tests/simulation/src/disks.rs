//! What each log held, and when, read from the nodes' segments without the product's reader.
//!
//! Applications never see a row's position, so only this can tell which rows a gap is about.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use prost::Message;
use streamgrid_client::Value;
use streamgrid_model::Batch;
use streamgrid_proto::{store, v1};
use uuid::Uuid;

use crate::{
    process::{Machine, Millis, now},
    rows::ID,
};

/// An incarnation and a sequence number.
pub(crate) type Position = (u64, u64);

/// The time in which a record was seen on a disk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Life {
    pub(crate) from: Millis,
    /// The greatest time while it is there.
    pub(crate) until: Millis,
    /// It did not expire, but went with its disk.
    pub(crate) wiped: bool,
}

/// A row in its producer's own log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    /// A name is given to a new producer once the old one has left.
    pub(crate) producer: Uuid,
    pub(crate) position: Position,
    life: usize,
}

/// All the rows of a republisher's view in `(after, last]`.
pub(crate) struct Held {
    pub(crate) republisher: Uuid,
    pub(crate) node: Machine,
    pub(crate) producer: Uuid,
    pub(crate) after: Position,
    pub(crate) last: Position,
    pub(crate) life: usize,
}

#[derive(Default)]
struct Segment {
    bytes: Vec<u8>,
    /// Where each record ends, and its life.
    records: Vec<(usize, usize)>,
    seen: Millis,
}

#[derive(Default)]
pub(crate) struct Disks {
    segments: BTreeMap<Machine, BTreeMap<PathBuf, Segment>>,
    pub(crate) lives: Vec<Life>,
    /// By row: each time that it was stored.
    stored: BTreeMap<usize, Vec<Stored>>,
    /// By producer: when its last row of the run was stored.
    pub(crate) last_rows: BTreeMap<Uuid, Millis>,
    pub(crate) held: Vec<Held>,
    /// All that have had a directory.
    pub(crate) republishers: BTreeSet<Uuid>,
}

impl Disks {
    pub(crate) fn stored(&self, row: usize) -> &[Stored] {
        self.stored.get(&row).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn life(&self, stored: &Stored) -> Life {
        self.lives[stored.life]
    }

    /// Looks at the producers' log of a node, and at the republishers' too if `all`.
    pub(crate) fn scan(&mut self, node: Machine, data: &Path, all: bool) {
        let mut segments = self.segments.remove(&node).unwrap_or_default();
        for log in list(&data.join("logs")).iter().flat_map(|table| list(table)) {
            let republisher: Option<Uuid> = log.file_name().unwrap().to_str().unwrap().parse().ok();
            self.republishers.extend(republisher);
            if republisher.is_some() && !all {
                continue;
            }
            for path in list(&log).into_iter().filter(|it| it.extension() == Some("seg".as_ref())) {
                let segment = segments.entry(path.clone()).or_default();
                segment.seen = now();
                if fs::metadata(&path).unwrap().len() != segment.bytes.len() as u64 {
                    self.read(segment, fs::read(path).unwrap(), node, republisher);
                }
            }
        }
        for (_, gone) in segments.extract_if(.., |_, segment| all && segment.seen < now()) {
            gone.records.iter().for_each(|&(_, life)| self.lives[life].until = gone.seen);
        }
        self.segments.insert(node, segments);
    }

    /// Notes what is left, now that a node's directory has been replaced just after a scan.
    pub(crate) fn replaced(&mut self, node: Machine) {
        self.segments.entry(node).or_default().retain(|path, segment| {
            let bytes = fs::read(path).unwrap_or_default();
            let same = bytes.iter().zip(&segment.bytes).take_while(|(a, b)| a == b).count();
            for (_, life) in segment.records.extract_if(.., |&mut (end, _)| end > same) {
                self.lives[life] = Life { until: now(), wiped: true, ..self.lives[life] };
            }
            segment.bytes.truncate(segment.records.last().map_or(0, |&(end, _)| end));
            !segment.records.is_empty()
        });
    }

    fn read(&mut self, segment: &mut Segment, bytes: Vec<u8>, node: Machine, owner: Option<Uuid>) {
        assert!(bytes.starts_with(&segment.bytes), "a segment was rewritten");
        let mut rest = &bytes[segment.bytes.len()..];
        while let Some((header, body)) = rest.split_first_chunk::<20>() {
            let length = |word: usize| u32::from_le_bytes(header.as_chunks().0[word]) as usize;
            let (summary, payload) = body.split_at(length(0));
            let (payload, next) = payload.split_at(length(1));
            let (extents, life) =
                (store::Summary::decode(summary).unwrap().extents, self.lives.len());
            self.lives.push(Life { from: now(), until: Millis::MAX, wiped: false });
            segment.records.push((bytes.len() - next.len(), life));
            rest = next;

            let mut ids = if owner.is_none() { ids(payload) } else { Vec::new() }.into_iter();
            for extent in extents {
                let producer = Uuid::from_slice(&extent.producer).unwrap();
                let (after, last) = (position(extent.after), position(extent.last));
                if let Some(republisher) = owner {
                    self.held.push(Held { republisher, node, producer, after, last, life });
                    continue;
                }
                for sequence in last.1 + 1 - extent.rows..=last.1 {
                    let (id, position) = (ids.next().unwrap(), (last.0, sequence));
                    let stored = self.stored.entry(id).or_default();
                    // An old copy of a directory can bring a row back.
                    if !stored.iter().any(|it| (it.producer, it.position) == (producer, position)) {
                        tracing::trace!("row {id} is at {position:?} of {producer}");
                        stored.push(Stored { producer, position, life });
                        self.last_rows.insert(producer, now());
                    }
                }
            }
        }
        segment.bytes = bytes;
    }
}

fn position(position: Option<v1::Position>) -> Position {
    position.map(|it| (it.incarnation, it.sequence)).unwrap()
}

fn ids(payload: &[u8]) -> Vec<usize> {
    let mut ids = Vec::new();
    for part in store::Payload::decode(payload).unwrap().parts {
        let batch = Batch::try_from(part.batch.unwrap_or_default()).unwrap();
        ids.extend((0..batch.len()).map(|row| match batch.columns()[ID].get(row) {
            Value::BigInt(id) => id as usize,
            other => panic!("{other:?} is no id"),
        }));
    }
    ids
}

pub(crate) fn list(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}
