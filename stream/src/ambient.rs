//! What drivers take from their surroundings: the time, and fresh ids.
//!
//! State machines are handed these. A simulation that runs the drivers too replaces them for its thread.

use std::{cell::RefCell, time::SystemTime};

use streamgrid_model::Timestamp;
use uuid::Uuid;

/// A clock and a source of ids.
pub trait Ambient {
    /// The time.
    fn now(&mut self) -> Timestamp;

    /// An id that has not been given before.
    fn new_id(&mut self) -> Uuid;

    /// Has [`now`] and [`new_id`] use this one on the current thread.
    fn install(self)
    where
        Self: Sized + 'static,
    {
        AMBIENT.set(Some(Box::new(self)));
    }
}

thread_local! {
    static AMBIENT: RefCell<Option<Box<dyn Ambient>>> = const { RefCell::new(None) };
}

/// The time by this machine's clock.
pub fn now() -> Timestamp {
    AMBIENT.with_borrow_mut(|ambient| {
        ambient.as_mut().map_or_else(|| SystemTime::now().into(), |ambient| ambient.now())
    })
}

/// A random id.
pub fn new_id() -> Uuid {
    AMBIENT.with_borrow_mut(|ambient| {
        ambient.as_mut().map_or_else(Uuid::new_v4, |ambient| ambient.new_id())
    })
}
