use std::collections::HashSet;

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::*;
use crate::store::tests::{Records, apply, put, random_writes};

/// etcd's keys, which it changes under etcd's limits.
#[derive(Default)]
struct Keys(BTreeMap<String, Vec<u8>>);

impl Keys {
    fn transact(&mut self, batch: &Batch) {
        assert!(batch.len() <= 126 && batch.iter().map(Op::bytes).sum::<usize>() < 1 << 20);
        let mut named = HashSet::new();
        for op in batch {
            match op {
                Op::Put(key, value) => {
                    assert!(named.insert(key));
                    self.0.insert(key.clone(), value.clone());
                }
                Op::Clear(prefix) => {
                    let clashes =
                        |op: &Op| matches!(op, Op::Put(key, _) if key.starts_with(prefix));
                    assert!(!batch.iter().any(clashes));
                    self.0.retain(|key, _| !key.starts_with(prefix));
                }
            }
        }
    }

    fn read(&self, layout: &Layout) -> io::Result<Records> {
        let mut assembly = Assembly::default();
        self.0.iter().try_for_each(|(name, part)| assembly.add(layout, name.as_bytes(), part))?;
        Ok(assembly.finish(layout, &[])?.records)
    }
}

#[test]
fn a_large_change_is_whole_or_absent_after_every_transaction() {
    let (layout, mut random) = (Layout::new("/grid"), StdRng::seed_from_u64(2));
    let (mut keys, mut wanted) = (Keys::default(), Records::new());
    for round in 0..30 {
        let mut writes = random_writes(&mut random);
        writes.push(put("large", vec![round; usize::from(round % 7) * PART_BYTES]));
        let mut journal = layout.to_journal(&writes);
        let last = journal.pop().unwrap();
        for batch in &journal {
            keys.transact(batch);
            assert!(keys.read(&layout).unwrap() == wanted, "round {round}");
        }
        // Its leader dies here, and leaves a part of a journal behind.
        if round % 4 == 1 {
            continue;
        }
        apply(&writes, &mut wanted);
        let mut fold = layout.to_records(&writes);
        fold.shuffle(&mut random);
        for batch in [last].iter().chain(&fold).chain([&vec![Op::Clear(layout.journal())]]) {
            keys.transact(batch);
            assert!(keys.read(&layout).unwrap() == wanted, "round {round}");
        }
    }
}

#[test]
fn a_missing_part_or_a_stray_key_is_named() {
    let layout = Layout::new("/grid");
    let damage = |change: &dyn Fn(&mut Keys)| {
        let mut keys = Keys::default();
        keys.transact(&layout.to_records(&[put("a", vec![1; 2 * PART_BYTES])])[0]);
        change(&mut keys);
        keys.read(&layout).unwrap_err().to_string()
    };
    for part in 0..3 {
        let error = damage(&|keys| _ = keys.0.remove(&format!("/grid/records/61/{part:06}")));
        assert_eq!(error, "/grid/records/61 lacks a part");
    }
    for name in ["/grid/records/6/000000", "/grid/records/61/x", "/grid/records/zz/0"] {
        let error = damage(&|keys| _ = keys.0.insert(name.into(), Vec::new()));
        assert_eq!(error, format!("{name} is no key of a catalog"));
    }
}
