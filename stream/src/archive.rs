//! A log's directory: numbered segments of records, an index for each finished one, and a manifest.
//!
//! Only the segments hold what cannot be had again. An index saves reading its segment at a start. The
//! manifest says which segments there should be, and carries what outlives them.

mod codec;
mod record;
mod recover;
mod tip;

use std::{
    collections::VecDeque,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use streamgrid_model::{Field, Timestamp};
use streamgrid_proto::store;
use uuid::Uuid;

use crate::{Log, Producer, Receipt, Rows, log::Extent, save_message};
pub(crate) use codec::{decode_extent, decode_payload};
pub(crate) use record::{Record, Records};
pub(crate) use recover::recover;
pub use recover::{Recovery, Trust};
use tip::TipFile;

/// The most of a record's buffer that is kept for the next.
const SPARE_BYTES: usize = 1 << 20;

pub(crate) fn segment_path(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("{number:012}.seg"))
}

fn index_path(directory: &Path, number: u64) -> PathBuf {
    segment_path(directory, number).with_extension("idx")
}

#[derive(Clone, Copy, Debug, Default)]
struct Segment {
    number: u64,
    bytes: u64,
    /// The earliest and latest arrival of its extents' last rows, if it has any.
    arrivals: Option<(Timestamp, Timestamp)>,
    indexed: bool,
}

impl Segment {
    fn empty(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    fn note(&mut self, &Extent { arrival, .. }: &Extent) {
        let (oldest, newest) = self.arrivals.unwrap_or((arrival, arrival));
        self.arrivals = Some((oldest.min(arrival), newest.max(arrival)));
    }
}

/// Files to force onto the disk. That can take long, and needs no lock.
#[derive(Debug)]
#[must_use]
pub struct Flush(Vec<PathBuf>);

impl Flush {
    /// Waits for the disk.
    pub fn run(self) -> io::Result<()> {
        self.0.iter().try_for_each(|path| match File::open(path) {
            // It has expired meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            file => file?.sync_all(),
        })
    }
}

#[derive(Debug)]
pub(crate) struct Archive {
    pub(crate) directory: Arc<Path>,
    /// Their numbers ascend, but may lie far apart if files have gone or been put there.
    finished: VecDeque<Segment>,
    finished_bytes: u64,
    open: Segment,
    /// That of the open segment, once the manifest names it, and the tip.
    files: Option<(File, TipFile)>,
    /// The first segment that may not be on the disk in full.
    unflushed: Option<u64>,
    buffer: Vec<u8>,
}

impl Archive {
    /// The oldest segment.
    pub(crate) fn first(&self) -> u64 {
        self.finished.front().unwrap_or(&self.open).number
    }

    pub(crate) fn open_segment(&self) -> u64 {
        self.open.number
    }

    /// Whether [`Self::write`] can go ahead without a [`Self::save`].
    pub(crate) fn is_writable(&self) -> bool {
        self.files.is_some()
    }

    /// Whether the open segment has this many `bytes`, or rows from `age` before `now`.
    pub(crate) fn is_ripe(&self, bytes: u64, age: Duration, now: Timestamp) -> bool {
        let old = self.open.arrivals.is_some_and(|(oldest, _)| oldest < now.saturating_sub(age));
        old || self.open.bytes >= bytes
    }

    /// Appends a record, and puts its place in the `extents`. A failure leaves no trace.
    pub(crate) fn write(
        &mut self,
        newcomers: &[Arc<Producer>],
        extents: &mut [(Uuid, Extent)],
        rows: &Rows,
        receipts: &[Receipt],
        sync: bool,
    ) -> io::Result<()> {
        let (file, tip) = self.files.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let summary = store::Summary {
            producers: newcomers.iter().map(|producer| producer.as_ref().into()).collect(),
            extents: extents.iter().map(|(id, extent)| codec::encode_extent(*id, extent)).collect(),
            receipts: receipts.iter().cloned().map(codec::encode_receipt).collect(),
        };
        let offset = self.open.bytes;
        record::encode(&summary, &codec::encode_payload(rows), offset, &mut self.buffer)?;
        file.write_all_at(&self.buffer, offset)
            .and_then(|()| if sync { file.sync_data() } else { Ok(()) })
            .inspect_err(|_| _ = file.set_len(offset))?;

        self.open.bytes += self.buffer.len() as u64;
        // The rows are stored, and a tip that is behind only says less.
        _ = tip.write(self.open.number, self.open.bytes, false);
        self.unflushed = self.unflushed.or((!sync).then_some(self.open.number));
        for (_, extent) in extents {
            (extent.segment, extent.offset) = (self.open.number, offset);
            self.open.note(extent);
        }
        self.buffer.clear();
        self.buffer.shrink_to(SPARE_BYTES);
        Ok(())
    }

    /// Finishes the open segment, unless it is empty.
    pub(crate) fn roll(&mut self) {
        if self.open.bytes > 0 {
            self.finished.push_back(self.open);
            self.finished_bytes += self.open.bytes;
            (self.open, self.files) = (Segment::empty(self.open.number + 1), None);
        }
    }

    /// Gives up the oldest segments while there are more than `room` bytes, or all their rows arrived
    /// before `horizon`. Returns their numbers, for [`Self::delete`].
    pub(crate) fn expire(&mut self, room: u64, horizon: Timestamp) -> Vec<u64> {
        let mut expired = Vec::new();
        while let Some(segment) = self.finished.pop_front_if(|segment| {
            self.finished_bytes + self.open.bytes > room
                || segment.arrivals.is_none_or(|(_, newest)| newest < horizon)
        }) {
            self.finished_bytes -= segment.bytes;
            expired.push(segment.number);
        }
        expired
    }

    pub(crate) fn delete(&self, segment: u64) {
        for path in [segment_path(&self.directory, segment), index_path(&self.directory, segment)] {
            if let Err(error) = fs::remove_file(&path)
                && error.kind() != io::ErrorKind::NotFound
            {
                tracing::warn!(%error, "cannot delete {}", path.display());
            }
        }
    }

    /// What [`Self::save`] needs of the log, so that the log's lock is not held meanwhile.
    pub(crate) fn snapshot(
        &self,
        log: &Log,
        receipts: impl Iterator<Item = Receipt>,
        columns: &[Field],
        synced: bool,
    ) -> Snapshot {
        let index = |segment: &Segment| {
            let extents = log.tracks.iter().flat_map(|(&id, track)| {
                let newest_first = track.extents.iter().rev();
                let count = newest_first.take_while(|e| e.segment >= segment.number).count();
                let recent = track.extents.range(track.extents.len() - count..);
                recent
                    .filter(|e| e.segment == segment.number)
                    .map(move |e| codec::encode_extent(id, e))
            });
            (segment.number, store::Index { bytes: segment.bytes, extents: extents.collect() })
        };
        let tracks = log.tracks.values().map(|track| store::Track {
            producer: Some(track.producer.as_ref().into()),
            low: Some(track.low.into()),
            last: Some(track.last.into()),
            horizon: track.horizon.map(Timestamp::as_nanos),
        });
        Snapshot {
            indexes: self.finished.iter().filter(|segment| !segment.indexed).map(index).collect(),
            manifest: store::Manifest {
                first: self.first(),
                open: self.open.number,
                tracks: tracks.collect(),
                receipts: receipts.map(codec::encode_receipt).collect(),
                synced,
                columns: columns.iter().map(Into::into).collect(),
            },
        }
    }

    /// Writes the missing indexes, the open segment and the manifest. If `durable`, everything is on
    /// the disk before the manifest is.
    pub(crate) fn save(&mut self, snapshot: &Snapshot, durable: bool) -> io::Result<()> {
        let (file, tip) = match self.files.take() {
            Some(files) => files,
            None => {
                fs::create_dir_all(&self.directory)?;
                let path = segment_path(&self.directory, self.open.number);
                self.unflushed.get_or_insert(self.open.number);
                let file = File::options().write(true).create(true).truncate(false).open(path)?;
                (file, TipFile::open(&self.directory)?)
            }
        };
        for (number, index) in &snapshot.indexes {
            save_message(&index_path(&self.directory, *number), index, false)?;
        }
        self.finished.iter_mut().for_each(|segment| segment.indexed = true);
        if durable && let Some(first) = self.unflushed {
            self.files_from(first).run()?;
            self.unflushed = None;
        }
        save_message(&self.directory.join("manifest"), &snapshot.manifest, durable)?;
        // Last, since the old one may be what shows the loss that the manifest has now noted.
        tip.write(self.open.number, self.open.bytes, durable)?;
        self.files = Some((file, tip));
        Ok(())
    }

    /// Notes that nothing follows the last [`Self::save`].
    pub(crate) fn close(self) -> io::Result<()> {
        self.files.map_or(Ok(()), |(_, tip)| tip.close(self.open.number))
    }

    /// What has been written since the last time.
    pub(crate) fn flush(&mut self) -> Option<Flush> {
        let first = self.unflushed.take()?;
        Some(self.files_from(first))
    }

    /// These segments, and the directories up to the data directory, which lead to them.
    fn files_from(&self, first: u64) -> Flush {
        let finished = self.finished.range(self.finished.partition_point(|s| s.number < first)..);
        let segments = finished.chain([&self.open]);
        let segments = segments.map(|segment| segment_path(&self.directory, segment.number));
        Flush(segments.chain(self.directory.ancestors().take(4).map(Path::to_owned)).collect())
    }
}

/// See [`Archive::snapshot`].
#[derive(Debug)]
pub(crate) struct Snapshot {
    indexes: Vec<(u64, store::Index)>,
    manifest: store::Manifest,
}
