//! Reading a log's directory at a start.
//!
//! Nothing is written here but the cut of a torn tail. Until the owner has logged what may be missing,
//! the directory must go on showing it.

use std::{
    collections::{BTreeSet, VecDeque},
    fs::{self, File},
    io,
    path::Path,
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use streamgrid_model::{Field, Table, Timestamp};
use streamgrid_proto::{peer, store};
use uuid::Uuid;

use super::{Archive, Records, Segment, codec, decode_extent, index_path, segment_path, tip::Tip};
use crate::{
    Map, Producer, load_message,
    log::{Extent, Track},
    writer::Receipts,
};

/// Numbers from here on are not believed, so that counting on cannot overflow.
const MAX_SEGMENT: u64 = 1 << 62;

/// How much of what was written before this start the disk is sure to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// All of it.
    All,
    /// What was forced onto it, since the power may have failed.
    Synced,
    /// Nothing is sure: the directory is new, or may be an older copy.
    #[default]
    Nothing,
}

/// Which producers are known to have lost nothing from the ends of their tracks.
#[derive(Debug, Default)]
pub struct Recovery {
    trusted: bool,
    /// If there is damage: the producers that have records after the last of it.
    survivors: Option<HashSet<Uuid>>,
    /// The extents of producers whose own description was in a damaged record.
    pub(crate) orphans: HashMap<Uuid, Vec<Extent>>,
}

impl Recovery {
    /// Whether the log knows of the last row that was acknowledged to this producer.
    pub fn is_whole(&self, producer: Uuid) -> bool {
        self.trusted
            && self.survivors.as_ref().is_none_or(|survivors| survivors.contains(&producer))
    }
}

/// What has been found so far.
pub(crate) struct Found<'a> {
    directory: &'a Path,
    table: &'a Table,
    tip: Option<Tip>,
    /// Those that have no track yet.
    producers: HashMap<Uuid, Arc<Producer>>,
    pub(crate) tracks: Map<Uuid, Track>,
    pub(crate) receipts: Receipts,
    pub(crate) columns: Vec<Field>,
    pub(crate) recovery: Recovery,
}

pub(crate) fn recover<'a>(
    directory: &'a Path,
    table: &'a Table,
    trust: Trust,
) -> io::Result<(Archive, Found<'a>)> {
    let mut numbers = list_segments(directory)?;
    let manifest: Option<store::Manifest> = load_message(&directory.join("manifest"))?;
    let manifest =
        manifest.filter(|manifest| manifest.first <= manifest.open && manifest.open < MAX_SEGMENT);
    let tip = Tip::load(directory)?;
    let trusted = manifest
        .as_ref()
        .filter(|_| tip.is_some_and(|tip| !tip.copied))
        .is_some_and(|manifest| trust == Trust::All || (trust == Trust::Synced && manifest.synced));
    let mut found = Found {
        directory,
        table,
        producers: HashMap::default(),
        tracks: Map::default(),
        receipts: Receipts::default(),
        tip,
        columns: Vec::new(),
        recovery: Recovery { trusted, ..Recovery::default() },
    };
    let oldest = numbers.first().copied().unwrap_or(0);
    let manifest =
        manifest.unwrap_or(store::Manifest { first: oldest, open: oldest, ..Default::default() });
    let (first, open) = (manifest.first, manifest.open);
    found.take_manifest(manifest);

    let mut archive = Archive {
        directory: directory.into(),
        finished: VecDeque::new(),
        finished_bytes: 0,
        open: Segment::empty(first),
        files: None,
        unflushed: Some(first),
        buffer: Vec::new(),
    };
    let live = numbers.split_off(&first);
    // The node stopped between giving these up and deleting them.
    numbers.into_iter().for_each(|number| archive.delete(number));
    let mut expected = first;
    for number in live {
        if number != expected {
            found.damage(expected, "is missing");
        }
        let index =
            if number < open { load_message(&index_path(directory, number))? } else { None };
        archive.open = match index {
            Some(index) => found.take_index(number, &index),
            None => found.scan(number, number >= open)?,
        };
        archive.roll();
        expected = number + 1;
    }
    if expected <= open {
        if trusted {
            found.damage(expected, "is missing");
        }
        archive.open = Segment::empty(open);
    }
    Ok((archive, found))
}

/// The numbers of the segments that have a file or an index.
fn list_segments(directory: &Path) -> io::Result<BTreeSet<u64>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
        entries => entries?,
    };
    let number = |name: &str| {
        let stem = name.strip_suffix(".seg").or(name.strip_suffix(".idx"))?;
        stem.parse().ok().filter(|&number| number < MAX_SEGMENT && stem == format!("{number:012}"))
    };
    let numbers = entries.map(|entry| Ok(entry?.file_name().to_str().and_then(number)));
    numbers.filter_map(Result::transpose).collect()
}

impl Found<'_> {
    fn take_manifest(&mut self, manifest: store::Manifest) {
        for stored in manifest.tracks {
            let Some(producer) = stored.producer.and_then(|producer| self.decode(producer)) else {
                continue;
            };
            let [low, last] = [stored.low, stored.last].map(|at| at.unwrap_or_default().into());
            let mut track = Track::at(producer.clone(), low, Ord::max(low, last));
            track.horizon = stored.horizon.map(Timestamp::from_nanos);
            self.tracks.insert(producer.id, track);
        }
        self.take_receipts(manifest.receipts);
        self.columns = manifest.columns.iter().map_while(|field| field.try_into().ok()).collect();
    }

    fn take_index(&mut self, number: u64, index: &store::Index) -> Segment {
        let mut segment = Segment {
            bytes: index.bytes.clamp(1, 1 << 40),
            indexed: true,
            ..Segment::empty(number)
        };
        for (producer, extent) in index.extents.iter().filter_map(|e| decode_extent(e, number)) {
            self.take_extent(&mut segment, producer, extent);
        }
        segment
    }

    /// Reads a segment's records. One that was still `open` may end in a write that never finished.
    fn scan(&mut self, number: u64, open: bool) -> io::Result<Segment> {
        let (mut segment, path) = (Segment::empty(number), segment_path(self.directory, number));
        let file = match File::options().read(true).write(open).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.damage(number, "is missing");
                return Ok(segment);
            }
            file => file?,
        };
        let mut records = Records::new(&file, 0)?;
        while let Some(record) = records.next()? {
            if record.follows_damage {
                self.damage(number, "is damaged");
            }
            let stored = records.payload(&record)?.is_some();
            let store::Summary { producers, extents, receipts } = record.summary;
            for producer in producers {
                self.producers
                    .extend(self.decode(producer).map(|producer| (producer.id, producer)));
            }
            for (producer, extent) in extents.iter().filter_map(|e| decode_extent(e, number)) {
                self.take_extent(
                    &mut segment,
                    producer,
                    Extent { offset: record.offset, ..extent },
                );
            }
            // Readers will report damaged rows, and an agent that still has them may send them again.
            if stored {
                self.take_receipts(receipts);
            }
        }
        segment.bytes = records.end;
        let tail = file.metadata()?.len() - records.end;
        let acknowledged = self.tip.filter(|tip| tip.segment == number).map_or(0, |tip| tip.bytes);
        if records.damaged || records.end < acknowledged || (tail > 0 && !open) {
            self.damage(number, "is damaged");
        } else if tail > 0 {
            tracing::warn!("cutting a torn tail of {tail} bytes off {}", path.display());
            file.set_len(records.end)?;
        }
        Ok(segment)
    }

    fn take_extent(&mut self, segment: &mut Segment, id: Uuid, extent: Extent) {
        segment.note(&extent);
        if let Some(producer) = self.producers.remove(&id) {
            self.tracks
                .entry(id)
                .or_insert_with(|| Track::at(producer, extent.after, extent.after));
        }
        match self.tracks.get_mut(&id) {
            Some(track) => track.recover(extent),
            None => self.recovery.orphans.entry(id).or_default().push(extent),
        }
        self.recovery.survivors.iter_mut().for_each(|survivors| _ = survivors.insert(id));
    }

    fn take_receipts(&mut self, receipts: Vec<store::Receipt>) {
        receipts.into_iter().filter_map(codec::decode_receipt).for_each(|r| self.receipts.add(r));
    }

    fn decode(&self, producer: peer::Producer) -> Option<Arc<Producer>> {
        Producer::decode(producer, self.table).ok().map(Arc::new)
    }

    fn damage(&mut self, segment: u64, what: &str) {
        tracing::warn!("{} {what}", segment_path(self.directory, segment).display());
        self.recovery.survivors = Some(HashSet::default());
    }
}
