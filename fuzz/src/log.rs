//! A log's directory: it is opened, read, appended to, and opened again.
//!
//! Each step is a file. Under `cfg(fuzzing)` every checksum passes, so what they hold is believed.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use streamgrid_model::sql;
use streamgrid_stream::{OpenError, Scan, Start, Trust, Writer};
use tempfile::TempDir;
use uuid::Uuid;

use crate::{
    script::{step, steps},
    world::{World, drain, second, world},
};

const SETTING: u8 = b'o';
const MANIFEST: u8 = b'm';
const TIP: u8 = b't';
const SEGMENT: u8 = b's';
const INDEX: u8 = b'i';

fn name(kind: u8, number: u8) -> Option<String> {
    let number = if number < 128 { number.into() } else { 1_u64 << (number % 64) };
    match kind {
        MANIFEST => Some("manifest".into()),
        TIP => Some("tip".into()),
        SEGMENT => Some(format!("{number:012}.seg")),
        INDEX => Some(format!("{number:012}.idx")),
        _ => None,
    }
}

/// A disk would take most of the time. So this is in memory if that can be had, along with the three
/// directories above it, which a log flushes too.
fn directory() -> (TempDir, PathBuf) {
    let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let path = root.path().join("table/log");
    fs::create_dir_all(&path).unwrap();
    (root, path)
}

/// Absent if the manifest has other columns than the table.
fn open(directory: &Path, setting: u8) -> Option<Writer> {
    let (table, view) = (world().table.clone(), World::view(setting & 1 == 1));
    let trust = [Trust::All, Trust::Synced, Trust::Nothing][usize::from(setting >> 1) % 3];
    match Writer::open(table, view, Some(directory), trust, second(100)) {
        Err(OpenError::Conflict(_)) => None,
        opened => Some(opened.unwrap().0),
    }
}

/// Reads all that is there, and then by event time and by arrival. Returns how many rows there are.
fn read(writer: &Writer) -> u32 {
    let (log, all, table) = (writer.log(), world().scan(), &world().table);
    let frames = drain(&mut world().reader(log, all.clone(), Start::earliest(second(99))), &all);
    let filter = sql::filter("ts > '1970-01-01 00:00:01' AND host <> 'h2'", table).unwrap();
    let some = Arc::new(Scan::new(Uuid::nil(), table.clone(), filter, Some(vec![1, 2])));
    let mut since = streamgrid_proto::peer::Start::from(Start::now(second(8)).at(9));
    since.heads = false;
    let mut reader = world().reader(log, some.clone(), since.into());
    log.lock().lags();
    drain(&mut reader, &some);
    log.lock().tally(None);
    frames.iter().flat_map(|frame| &frame.spans).map(|span| span.rows).sum()
}

/// Runs one input.
pub fn run(input: &[u8]) {
    let ((_root, directory), mut setting) = (directory(), 0);
    for step in steps(input).into_iter().take(12) {
        match name(step.kind, step.number) {
            Some(name) => fs::write(directory.join(name), step.bytes).unwrap(),
            None => setting = step.number,
        }
    }
    let Some(mut writer) = open(&directory, setting) else { return };
    read(&writer);
    world().publish(&mut writer, 2, setting & 0x10 == 0, second(100));
    read(&writer);
    _ = writer.sweep(second(i64::from(setting >> 5) * 600));
    if setting & 0x08 == 0 {
        writer.close(second(101)).unwrap();
    }
    drop(writer);
    read(&open(&directory, setting).unwrap());
}

/// Directories of one segment and of several, as a stop and as a crash leave them.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (setting, appends) in [(0x00, 1), (0x09, 1), (0x18, 2), (0xe1, 2), (0xc2, 3)] {
        let (_root, directory) = directory();
        let mut writer = open(&directory, setting).unwrap();
        (0..appends).for_each(|n| world().publish(&mut writer, 3, n == 1, second(1 + 2 * n)));
        if setting & 0x08 == 0 {
            writer.close(second(9)).unwrap();
        }
        let mut seed = step(SETTING, setting, &[]);
        let numbered = (0..4).flat_map(|number| [(SEGMENT, number), (INDEX, number)]);
        for (kind, number) in numbered.chain([(MANIFEST, 0), (TIP, 0)]) {
            if let Ok(bytes) = fs::read(directory.join(name(kind, number).unwrap())) {
                seed.extend(step(kind, number, &bytes));
            }
        }
        assert_eq!(i64::from(read(&open(&directory, setting).unwrap())), 6 * appends);
        seeds.push(seed);
    }
    seeds
}
