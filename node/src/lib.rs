//! The daemon. A node hosts producers, republishers and consumers, and keeps their logs, plans and
//! retries, so that agents and applications can be thin clients.

mod address;
mod data;
mod error;
mod host;
mod http;
mod lease;
mod listener;
mod peers;
mod registries;
mod server;
mod service;
mod tenure;

pub use error::StartError;
pub use server::{AdminToken, CatalogPlace, NodeConfig, RegistryConfig, Security, Server};
pub use streamgrid_engine::{Scheduler, Techniques};
pub use streamgrid_model::{Functions, InvalidFunction, plan::Accumulator};
