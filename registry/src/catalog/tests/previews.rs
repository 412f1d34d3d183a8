//! Previews, against the changes themselves.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_access::Caller;
use streamgrid_proto::v1::preview_republisher_request::Change;

use super::*;

/// The condition of every leg, by subscriber and source.
fn legs(grid: &Grid) -> BTreeMap<(String, String), String> {
    let v1::GetTopologyResponse { publishers, consumers, .. } =
        grid.catalog.topology(None, &Caller::UNCHECKED).word();
    let readers = publishers.into_iter().map(|it| (it.name, it.sources));
    let readers = readers.chain(consumers.into_iter().map(|it| (it.name, it.sources)));
    let legs = readers.flat_map(|(reader, sources)| {
        sources.into_iter().map(move |source| ((reader.clone(), source.name), source.r#where))
    });
    legs.collect()
}

fn adding(name: &str, view: &str) -> Change {
    let sql = format!("SELECT * FROM t WHERE {view}");
    Change::Add(v1::AddRepublisherRequest { name: name.into(), sql, node: String::new() })
}

fn sites(rng: &mut StdRng) -> String {
    let first = rng.random_range(0..6);
    format!("site BETWEEN {first} AND {}", first + rng.random_range(0..5))
}

fn selection(rng: &mut StdRng) -> String {
    format!("{} AND n > {}", sites(rng), rng.random_range(0..2))
}

#[test]
fn a_preview_foretells_every_leg() {
    let mut replanned = 0;
    for seed in 0..10 {
        let (mut grid, rng) = (Grid::with(&["a", "b"]), &mut StdRng::seed_from_u64(seed));
        for n in 0..5 {
            grid.produce("a", &format!("p{n}"), &sites(rng)).unwrap();
            grid.consume("b", &selection(rng)).unwrap();
        }
        for _ in 0..25 {
            let name = format!("r{}", rng.random_range(0..6));
            let change = match grid.catalog.republisher_named(&name) {
                Some(_) => Change::Remove(v1::RemoveRepublisherRequest { name }),
                None => adding(&name, &selection(rng)),
            };
            let (mut foretold, preview) = (legs(&grid), grid.catalog.preview(&change, Uuid::max()));
            let plans = preview.unwrap().plans;
            assert!(plans[1..].iter().all(|plan| !plan.legs.is_empty()), "seed {seed}");
            replanned += plans.len() - 1;
            for plan in plans {
                for v1::LegChange { source, before, after } in plan.legs {
                    let was = foretold.insert((plan.name.clone(), source), after);
                    assert_eq!(was.unwrap_or_default(), before, "seed {seed}");
                }
            }
            foretold.retain(|_, condition| !condition.is_empty());

            let done = grid.commit(|catalog, id, draft| match &change {
                Change::Add(request) => catalog.add_republisher(request, id, draft),
                Change::Remove(it) => catalog.remove_republisher(&it.name, draft).map(drop),
            });
            done.unwrap();
            grid.settle();
            assert_eq!(legs(&grid), foretold, "seed {seed}, {change:?}");
        }
    }
    assert!(replanned > 200, "only {replanned} plans changed");
}

#[test]
fn a_long_preview_counts_what_it_leaves_out() {
    let mut grid = Grid::with(&["a"]);
    for site in 0..105 {
        grid.produce("a", &format!("p{site}"), &format!("site = {site}")).unwrap();
        grid.consume("a", &format!("site = {site}")).unwrap();
    }
    let preview = grid.catalog.preview(&adding("all", "TRUE"), Uuid::max()).unwrap();
    assert_eq!((preview.plans.len(), preview.more_plans), (100, 6));
    let own = &preview.plans[0];
    assert_eq!((own.sources_after, own.legs.len(), own.more_legs), (105, 100, 5));
}
