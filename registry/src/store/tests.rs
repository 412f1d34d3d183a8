//! What every store has to do.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

pub(crate) type Records = BTreeMap<Vec<u8>, Vec<u8>>;

/// Opens a store on what the last one has left, which it is given if there was one.
type Reopen<'a> = &'a mut dyn FnMut(Option<Box<dyn Store>>) -> Box<dyn Store>;

pub(crate) fn put(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Write {
    (key.into(), Some(value.into()))
}

pub(crate) fn records(store: &mut dyn Store) -> Records {
    let mut found = Records::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        assert!(found.last_key_value().is_none_or(|(last, _)| **last < *key), "out of order");
        found.insert(key.into(), value.into());
        Ok(())
    };
    store.load(&mut visit).unwrap();
    found
}

/// Keys that repeat and begin with one another, and values of any size.
pub(crate) fn random_writes(random: &mut StdRng) -> Vec<Write> {
    let count = [1, 3, 126, 400][random.random_range(0..4)];
    let write = |_| {
        let bytes = [0, 9, b'/', b'0', 0xff];
        let key =
            (0..random.random_range(1..5)).map(|_| bytes[random.random_range(0..5)]).collect();
        let length = match random.random_range(0..count.max(8) * 2) {
            0 => (random.random_range(1..4) << 17) + random.random_range(0..3) - 1,
            _ => random.random_range(0..40),
        };
        (key, random.random_ratio(2, 3).then(|| vec![random.random(); length]))
    };
    (0..count).map(write).collect()
}

pub(crate) fn apply(writes: &[Write], records: &mut Records) {
    for (key, value) in writes.iter().cloned() {
        records.remove(&key);
        records.extend(value.map(|value| (key, value)));
    }
}

pub(crate) fn check_store(reopen: Reopen<'_>) {
    let (mut store, mut wanted) = (reopen(None), Records::new());
    assert!(records(&mut *store).is_empty());

    let many = || (0..10_000_u32).map(|n| n.to_be_bytes().to_vec());
    let mut drafts = vec![
        vec![put("a", "1"), put("ab", ""), ("a".into(), None), put("b", "2"), put("b", "3")],
        vec![("absent".into(), None)],
        vec![put("large", vec![7; 3 << 20])],
        vec![put("large", "small")],
        many().map(|key| put(key.clone(), key)).collect(),
        many().map(|key| (key, None)).collect(),
    ];
    let mut random = StdRng::seed_from_u64(1);
    drafts.extend((0..20).map(|_| random_writes(&mut random)));
    for (number, writes) in drafts.iter().enumerate() {
        store.write(writes).unwrap();
        apply(writes, &mut wanted);
        if number % 3 == 2 {
            store = reopen(Some(store));
        }
        assert!(records(&mut *store) == wanted, "after draft {number}");
    }

    let refusal = store.load(&mut |_, _| Err(damaged("unfit"))).unwrap_err();
    assert_eq!(refusal.kind(), io::ErrorKind::InvalidData);
}

#[test]
fn memory_is_a_store() {
    check_store(&mut |last| last.unwrap_or_else(|| Box::new(MemoryStore::default())));
}

#[test]
fn a_file_is_a_store() {
    let directory = tempfile::tempdir().unwrap();
    check_store(&mut |last| {
        drop(last);
        Box::new(FileStore::open(&directory.path().join("catalog.redb")).unwrap())
    });
}
