//! Publish rows to a Streamgrid node, and subscribe to queries on it.
//!
//! ```no_run
//! use streamgrid_client::{Client, Event};
//!
//! # async fn example() -> Result<(), streamgrid_client::Error> {
//! let client = Client::connect("127.0.0.1:7654").await?;
//! client.execute("CREATE TABLE cpu (host TEXT, load DOUBLE, PRIMARY KEY (host))").await?;
//! let mut busy = client.subscribe("SELECT host FROM cpu WHERE load > 0.9").await?;
//!
//! let mut agent = client.publisher("cpu").columns(["host", "load"]).open().await?;
//! agent.publish(&["web1".into(), 0.97.into()]).await?;
//! agent.close().await?;
//!
//! if let Some(Event::Rows(rows)) = busy.next().await? {
//!     rows.iter().for_each(|row| println!("{row:?}"));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A query may have windows, groups and joins; see [`Subscription`] for how their results come.
//!
//! Everything runs on the caller's tokio runtime, of either flavour. Publishers and subscriptions
//! [reconnect](Client::retry_for) by themselves, and neither lose nor repeat a row when they do.

mod answer;
mod client;
mod error;
mod notice;
mod publisher;
mod retry;
mod rows;
mod subscription;

pub use answer::Answer;
pub use client::{Client, ClientBuilder, Outcome};
pub use error::{Error, ErrorKind, Rejection};
pub use notice::{Notice, NoticeKind, Position};
pub use publisher::{Publisher, PublisherBuilder};
pub use retry::Connection;
pub use rows::{Row, Rows};
pub use streamgrid_model::{DataType, Field, InvalidSignal, SigSeg, Timestamp, Value};
pub use subscription::{Event, Start, Subscription, SubscriptionBuilder};
