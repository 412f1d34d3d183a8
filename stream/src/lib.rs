//! What producers, republishers and consumers share: the log, and the serving and merging of legs.
//!
//! ```text
//!  publisher                                                         subscriber
//!  Writer ──▶ Log ──▶ Reader ──▶ frames, over one link per log ──▶ Merge ──▶ Release
//!     ╰──▶ segments ───╯
//! ```
//!
//! [`Log`], [`Reader`] and [`Merge`] are state machines that touch neither a socket nor a clock.
//! [`serve`] and [`Subscriber`] drive them. [`Mark`]s go the same way as rows, and [`EventTime`] makes a
//! query's watermark of them.

mod ambient;
mod archive;
mod disk;
mod excerpt;
mod file;
mod frame;
mod log;
mod mark;
mod merge;
mod notice;
mod plan;
mod pool;
mod position;
mod reader;
mod rows;
mod serve;
mod shared;
mod stored;
mod subscriber;
mod time;
mod wire;
mod writer;

pub use ambient::{Ambient, new_id, now};
pub use archive::{Flush, Recovery, Trust};
pub use disk::{blocking, reporting};
pub use excerpt::Excerpt;
pub use file::{load_message, replace_file, save_message};
pub use frame::{Commands, Frame, LinkError, Scan, Span, SpanKind, Start, Target};
pub use log::{Log, SharedLog, Tally};
pub use mark::Mark;
pub use merge::{
    Action, Counters, Departed, Holders, LinkId, Merge, Release, Roster, Standing, TICK,
};
pub use notice::Notice;
pub use plan::{Departure, Leg, PlanUpdate, Producer, Republisher, Source};
pub use pool::{TIMEKEEPER, Tenant, compute};
pub use position::Position;
pub use reader::Reader;
pub use rows::Rows;
pub use serve::serve;
pub use shared::{Demand, Interest, Record, SharedLeg};
pub use stored::{Remainder, Snapshot, answer, history, latest};
pub use subscriber::{Grid, Parked, Subscriber, SubscriberHandle};
pub use time::{EventTime, Timing};
pub use writer::{Checkpoint, ColumnConflict, OpenError, Receipt, SharedWriter, Writer};

type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
