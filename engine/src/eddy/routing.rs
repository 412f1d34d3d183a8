//! When an eddy explores, and when it changes its order.

/// How eddies choose.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Routing {
    /// There are none: conjuncts and joins keep their written order.
    Fixed,
    /// By cost and selectivity.
    #[default]
    Observed,
    /// Anew for each batch, from this seed. Tests show by it that the order changes no answer.
    Random(u64),
}

/// The work that goes into exploring, for each unit that goes into results.
const SHARE: f64 = 1.0 / 40.0;

/// A new order must cost less than this share of the old, or noise would keep changing it.
const GAIN: f64 = 0.95;

/// Pays for exploration with a share of the real work. An order that has turned bad does more work, and
/// so is looked into sooner.
#[derive(Debug)]
pub(crate) struct Explorer {
    credit: f64,
    dice: u64,
    is_random: bool,
    /// How often the order has changed.
    pub(crate) changes: u64,
}

impl Explorer {
    pub(crate) fn new(routing: Routing) -> Self {
        let seed = if let Routing::Random(seed) = routing { Some(seed) } else { None };
        Self { credit: 0.0, dice: seed.unwrap_or(0), is_random: seed.is_some(), changes: 0 }
    }

    pub(crate) fn is_random(&self) -> bool {
        self.is_random
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.credit >= 0.0 || self.is_random
    }

    /// Credit is not saved up, so exploration never comes in bursts.
    #[inline]
    pub(crate) fn earn(&mut self, work: f64) {
        self.credit = (self.credit + work * SHARE).min(0.0);
    }

    pub(crate) fn spend(&mut self, work: f64) {
        self.credit -= work;
    }

    /// Whether another order, of the `new` cost, takes the place of one of the `old`.
    pub(crate) fn adopts(&mut self, new: f64, old: f64) -> bool {
        let adopts = self.is_random || new < old * GAIN;
        self.changes += u64::from(adopts);
        adopts
    }

    /// A number below `bound`, by SplitMix64.
    pub(crate) fn roll(&mut self, bound: usize) -> usize {
        self.dice = self.dice.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.dice ^ (self.dice >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((u128::from(mixed) * bound as u128) >> 64) as usize
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.roll(last + 1)));
    }

    /// Up to `most` items, in order: a random one of each stretch. A fixed stride could fall in step
    /// with channels that take turns.
    pub(crate) fn sample<T: Copy>(&mut self, items: &[T], most: usize) -> Vec<T> {
        let count = items.len().min(most);
        let start = |stretch: usize| stretch * items.len() / count;
        (0..count).map(|it| items[start(it) + self.roll(start(it + 1) - start(it))]).collect()
    }
}

/// A measurement, as `explain` shows it.
pub(crate) fn figure(value: f64) -> String {
    let decimals = [10.0, 1.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

/// The start of some SQL, which is enough to tell it by.
pub(crate) fn brief(mut sql: String) -> String {
    if let Some((end, _)) = sql.char_indices().nth(80) {
        sql.replace_range(end.., "…");
    }
    sql
}
