use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use redb::{BackendError, StorageBackend, backends::InMemoryBackend};

use super::*;

/// A disk that outlives its store, and fills up after a number of operations.
#[derive(Clone, Debug, Default)]
struct Disk {
    bytes: Arc<InMemoryBackend>,
    /// It fails when this passes zero, and from then on unless it `heals`.
    room: Arc<AtomicI64>,
    heals: bool,
}

impl Disk {
    fn store(&self) -> FileStore {
        let disk = self.clone();
        self.room.store(i64::MAX, Relaxed);
        FileStore::open_with(Box::new(move |builder| builder.create_with_backend(disk.clone())))
            .unwrap()
    }

    fn spend(&self) -> io::Result<()> {
        match self.room.fetch_sub(1, Relaxed) {
            room if room > 0 || (room < 0 && self.heals) => Ok(()),
            _ => Err(io::ErrorKind::StorageFull.into()),
        }
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        self.bytes.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.bytes.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.spend()?;
        self.bytes.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.spend()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.spend()?;
        self.bytes.write(offset, data)
    }
}

fn put(key: &str, value: &str) -> Write {
    (key.into(), Some(value.into()))
}

fn values(store: &mut FileStore) -> io::Result<Vec<String>> {
    let mut values = Vec::new();
    store.load(&mut |_, value| {
        values.push(String::from_utf8_lossy(value).into_owned());
        Ok(())
    })?;
    Ok(values)
}

#[test]
fn a_write_that_fails_at_any_step_leaves_no_trace() {
    for heals in [true, false] {
        for room in 0.. {
            let disk = Disk { heals, ..Disk::default() };
            let mut store = disk.store();
            store.write(&[put("a", "1"), put("b", "2")]).unwrap();
            disk.room.store(room, Relaxed);
            let writes = [put("a", "x"), ("b".into(), None), put("c", "y"), put("a", "z")];
            let Err(error) = store.write(&writes) else {
                assert!(room > 2);
                break;
            };
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            if heals {
                assert_eq!(values(&mut store).unwrap(), ["1", "2"], "step {room}");
            } else {
                assert!(store.write(&writes).is_err());
            }
            disk.room.store(i64::MAX, Relaxed);
            store.write(&[put("d", "3")]).unwrap();
            drop(store);
            assert_eq!(values(&mut disk.store()).unwrap(), ["1", "2", "3"], "step {room}");
        }
    }
}

#[test]
fn damage_is_found_or_does_no_harm() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.redb");
    let wanted = Vec::from_iter((0..200).map(|n| format!("{n:0100}")));
    let writes = Vec::from_iter(wanted.iter().map(|value| put(value, value)));
    FileStore::open(&path).unwrap().write(&writes).unwrap();
    let whole = fs::read(&path).unwrap();

    let used = (0..whole.len()).filter(|&at| whole[at] != 0);
    let places = (0..320).step_by(7).chain(used.step_by(1009));
    let flipped = places.map(|at| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat());
    let cut = [0, 1, 100, 4096, whole.len() / 2].map(|length| whole[..length].to_vec());
    let mut found = 0;
    for (case, bytes) in flipped.chain(cut).enumerate() {
        fs::write(&path, bytes).unwrap();
        match FileStore::open(&path).and_then(|mut store| values(&mut store)) {
            Ok(values) => assert!(values == wanted, "case {case}"),
            Err(error) => {
                assert_eq!(error.kind(), io::ErrorKind::InvalidData, "case {case}: {error}");
                found += 1;
            }
        }
    }
    assert!(found > 40, "{found}");
}

#[test]
fn a_first_start_that_was_cut_short_is_no_damage() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.redb");
    fs::write(path.with_extension("tmp"), "half a header").unwrap();
    assert_eq!(values(&mut FileStore::open(&path).unwrap()).unwrap(), [""; 0]);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}
