//! Why a server does not run.

use std::{io, net::SocketAddr, path::PathBuf};

use streamgrid_proto::BadAddress;

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The port is taken, or the address is not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// As it was given.
        address: String,
        /// From the operating system.
        cause: io::Error,
    },
    /// An address is not of the form `HOST:PORT`.
    #[error("{0:?} is not an address of the form HOST:PORT")]
    Address(String),
    /// The node would advertise an address that names no machine.
    #[error(
        "other nodes cannot dial {0}; give the address at which they reach this node with --advertise"
    )]
    Wildcard(String),
    /// Other machines could read or write everything.
    #[error(
        "{0} can be reached from other machines, which takes both TLS (--tls-cert, --tls-key, --tls-ca) \
         and --auth; to do without them all the same, give --insecure"
    )]
    Exposed(SocketAddr),
    /// Whoever made them counts on them.
    #[error("this grid has tokens; give --auth, or --insecure to let anyone in")]
    Unguarded,
    /// The grid cannot be given its first token.
    #[error("cannot use {} for the admin's token: {cause}", path.display())]
    AdminToken {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: String,
    },
    /// The data directory cannot be read or written.
    #[error("cannot use the data directory {}: {cause}", path.display())]
    Data {
        /// As it was given.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// Another server has the data directory.
    #[error("the data directory {} is in use by another process; give each server its own with --data", .0.display())]
    Locked(PathBuf),
    /// The data directory holds the rows of a node with this other name.
    #[error("the data directory belongs to node {0}; leave out --name, or give another --data")]
    Owned(String),
    /// The data directory no longer says whose rows it holds.
    #[error("the file `node` in the data directory is damaged; give the node's name with --name")]
    Nameless,
    /// A later version has written the data directory.
    #[error("the data directory {} has format {found}, which is newer than this version's {known}", path.display())]
    NewerFormat {
        /// As it was given.
        path: PathBuf,
        /// The directory's format.
        found: u32,
        /// The newest that this version reads.
        known: u32,
    },
    /// A log in the data directory cannot be read.
    #[error("{0}")]
    Log(String),
    /// etcd cannot be used as it is given.
    #[error(transparent)]
    Etcd(io::Error),
    /// The registry will not have this node.
    #[error("the registry refuses this node: {0}")]
    Refused(String),
}

impl From<BadAddress> for StartError {
    fn from(BadAddress(address): BadAddress) -> Self {
        Self::Address(address)
    }
}
