//! Finding where a subscription begins among rows that have left memory.
//!
//! A track knows only the last arrival of each segment, and so would begin up to a segment too early.
//! The records' summaries tell the rest, and one look serves all producers. It comes before the start
//! is announced, because the subscriber takes every row after that to be due, from any source.

use std::{fs::File, io, path::PathBuf};

use foldhash::{HashMap, HashSet};
use streamgrid_model::Timestamp;
use uuid::Uuid;

use crate::{
    Log, Position,
    archive::{Records, decode_extent, segment_path},
    frame::OpenLeg,
};

#[derive(Debug)]
pub(super) struct Search {
    path: PathBuf,
    segment: u64,
    offset: u64,
    time: Timestamp,
}

impl Search {
    /// The search that these legs need, if any producer of theirs begins on the disk.
    pub(super) fn plan(log: &Log, legs: &[OpenLeg]) -> Option<Self> {
        let directory = log.directory.as_ref()?;
        let mut places = Vec::new();
        for OpenLeg { producer, cursors, start, .. } in legs.iter().filter(|leg| !leg.start.backlog)
        {
            let placed = HashSet::from_iter(cursors.iter().map(|&(producer, _)| producer));
            let tracks = match producer {
                Some((producer, _)) => Vec::from_iter(log.tracks.get(producer)),
                None => log.tracks.values().collect(),
            };
            let unplaced = tracks.into_iter().filter(|track| !placed.contains(&track.producer.id));
            let extents = unplaced.filter_map(|track| track.rough_start(*start));
            places.extend(extents.map(|extent| (extent.segment, extent.offset, start.arrival)));
        }
        let (segment, offset, time) = places.into_iter().min()?;
        Some(Self { path: segment_path(directory, segment), segment, offset, time })
    }

    /// Notes for each producer a position up to which all its rows arrived before the time.
    pub(super) fn run(&self, floors: &mut HashMap<Uuid, Position>) -> io::Result<()> {
        let mut records = Records::new(File::open(&self.path)?, self.offset)?;
        while let Some(record) = records.next()? {
            let extents = record.summary.extents.iter();
            for (producer, extent) in extents.filter_map(|it| decode_extent(it, self.segment)) {
                if extent.arrival >= self.time {
                    return Ok(());
                }
                let floor = floors.entry(producer).or_default();
                *floor = extent.last.max(*floor);
            }
        }
        Ok(())
    }
}
