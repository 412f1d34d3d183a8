//! Finding where a subscription begins among rows that have left memory.
//!
//! A track knows only the last arrival of each segment, and so would begin up to a segment too early.
//! The records' summaries tell the rest, and one look at a segment serves all its producers. It comes
//! before the start is announced, because the subscriber takes every row after that to be due, from any
//! source.

use std::{collections::BTreeMap, fs::File, io, path::PathBuf};

use foldhash::{HashMap, HashSet};
use streamgrid_model::Timestamp;
use uuid::Uuid;

use super::pass::excuse;
use crate::{
    LinkError, Log, Position,
    archive::{Records, decode_extent, segment_path},
    frame::OpenLeg,
};

/// For each producer, a position up to which all its rows arrived before the start.
pub(crate) type Floors = HashMap<Uuid, Position>;

/// A search of one segment.
#[derive(Debug)]
pub(crate) struct Search {
    path: PathBuf,
    segment: u64,
    offset: u64,
    /// Each producer is followed to its own start: in a republisher's log, only one producer's rows
    /// are in order of arrival.
    sought: HashMap<Uuid, Timestamp>,
}

impl Search {
    /// One for each segment in which a producer of these legs begins.
    pub(super) fn plan(log: &Log, legs: &[OpenLeg]) -> Vec<Self> {
        let Some(directory) = &log.directory else { return Vec::new() };
        let mut searches = BTreeMap::new();
        for OpenLeg { producer, cursors, start, .. } in legs.iter().filter(|leg| !leg.start.backlog)
        {
            let placed = HashSet::from_iter(cursors.iter().map(|&(producer, _)| producer));
            let tracks = match producer {
                Some((producer, _)) => Vec::from_iter(log.tracks.get(producer)),
                None => log.tracks.values().collect(),
            };
            for track in tracks.into_iter().filter(|track| !placed.contains(&track.producer.id)) {
                let Some(extent) = track.rough_start(*start) else { continue };
                let search = searches.entry(extent.segment).or_insert_with(|| Self {
                    path: segment_path(directory, extent.segment),
                    segment: extent.segment,
                    offset: extent.offset,
                    sought: HashMap::default(),
                });
                search.offset = search.offset.min(extent.offset);
                search.sought.insert(track.producer.id, start.arrival);
            }
        }
        searches.into_values().collect()
    }

    /// Where the segment is unreadable the legs begin early, and its rows are reported as a gap.
    pub(crate) fn run(mut self) -> Result<Floors, LinkError> {
        let mut floors = Floors::default();
        self.read(&mut floors).or_else(|error| excuse(&error, &self.path))?;
        Ok(floors)
    }

    fn read(&mut self, floors: &mut Floors) -> io::Result<()> {
        let mut records = Records::new(File::open(&self.path)?, self.offset)?;
        while !self.sought.is_empty()
            && let Some(record) = records.next()?
        {
            let extents = record.summary.extents.iter();
            for (producer, extent) in extents.filter_map(|it| decode_extent(it, self.segment)) {
                if self.sought.get(&producer).is_some_and(|&time| extent.arrival < time) {
                    floors.insert(producer, extent.last);
                } else {
                    self.sought.remove(&producer);
                }
            }
        }
        Ok(())
    }
}
