//! Streamgrid's gRPC services and messages, generated from the `.proto` files beside this crate.

mod codec;
mod dial;
#[doc(hidden)]
pub mod network;
mod secret;
pub mod tls;

pub use dial::{BadAddress, Channel, Dialer, endpoint};
pub use secret::Secret;

#[allow(missing_docs, clippy::large_enum_variant)]
mod generated {
    /// The public API, package `streamgrid.v1`.
    pub mod v1 {
        tonic::include_proto!("streamgrid.v1");
    }

    pub(crate) mod peer {
        /// What nodes and the registry say to one another, package `streamgrid.peer.v1`.
        pub mod v1 {
            tonic::include_proto!("streamgrid.peer.v1");
        }
    }

    pub(crate) mod store {
        /// What a data directory holds, package `streamgrid.store.v1`.
        pub mod v1 {
            tonic::include_proto!("streamgrid.store.v1");
        }
    }
}

pub use generated::{peer::v1 as peer, store::v1 as store, v1};

/// The encoded `FileDescriptorSet` of all packages, for server reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The largest message that a node takes from a client.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;

/// The largest message between servers, and from a server to an admin. Plans and topologies grow
/// with the grid.
pub const MAX_PEER_BYTES: usize = 256 << 20;

/// The HTTP/2 window of one stream, which bounds what is in flight to a slow reader.
pub const STREAM_WINDOW: u32 = 2 << 20;

/// The HTTP/2 window of a connection. It is the largest there is, so that streams whose readers
/// have stopped do not hold up the others.
pub const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

/// The largest HTTP/2 frame. At the default of 16 KiB, a batch takes many system calls.
pub const MAX_FRAME_BYTES: u32 = 1 << 20;

/// Why the transport failed, if it made this status up. One that a server sent has no source.
pub fn transport_failure(status: &tonic::Status) -> Option<String> {
    std::error::Error::source(status).map(root_cause)
}

/// The innermost cause of an error. For a transport error, that is the part worth reading.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let cause = causes.last().unwrap_or(error);
    match cause.downcast_ref::<tonic::Status>() {
        Some(status) => status.message().to_owned(),
        None => cause.to_string(),
    }
}
