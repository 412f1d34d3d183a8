//! Random queries, whole and in partitions.

use streamgrid_model::plan::Partition;

use super::*;

const COUNT: u32 = 3;

#[test]
fn the_results_of_its_partitions_add_up_to_that_of_a_query() {
    let mut split = 0;
    for seed in seeds() {
        let mut random = StdRng::seed_from_u64(seed);
        let streams = Streams::new(&mut random);
        let text = Queries { random: &mut random, may_wait: seed % 2 == 0 }.query();
        let mut run = |partition| {
            let query = sql::query(&text, &streams.schema.clone().partitioned(partition)).ok()?;
            let program = Program::new(&query, Mode::Continuous).unwrap();
            Some(Run::new(&program, &streams, &mut random).finish(&text))
        };
        let parts = (0..COUNT).map(|index| run(Some(Partition { index, count: COUNT })));
        // It may have no key.
        let Some(parts) = parts.collect::<Option<Vec<_>>>() else { continue };
        split += usize::from(parts.iter().filter(|part| !part.is_empty()).count() > 1);
        let (whole, parts) = (run(None).unwrap(), Vec::from_iter(parts.into_iter().flatten()));
        for instant in INSTANTS.step_by(7).chain([1_000]) {
            let [found, wanted] = [&parts, &whole].map(|changes| result_at(changes, instant));
            assert_eq!(found, wanted, "at {instant}, seed {seed}: {text}");
        }
    }
    assert!(split > seeds().count() / 10, "only {split} were split");
}
