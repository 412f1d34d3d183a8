//! How much one grid may hold.

/// Each keeps the registry's memory bounded, or a message to a node within what the node accepts.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub(crate) tables: usize,
    /// In all tables together.
    pub(crate) columns: usize,
    pub(crate) nodes: usize,
    pub(crate) producers: usize,
    pub(crate) node_producers: usize,
    /// Of the names and views of one node's producers, which all go in its first update.
    pub(crate) node_bytes: usize,
    pub(crate) republishers: usize,
    /// Of all republishers' views as SQL, since one node may have to run them all.
    pub(crate) republisher_bytes: usize,
    pub(crate) streams: usize,
    /// Of all streams' queries, which `SHOW STREAMS` gives in one message.
    pub(crate) stream_bytes: usize,
    /// Of all streams together.
    pub(crate) partitions: usize,
    pub(crate) subscriptions: usize,
    pub(crate) tokens: usize,
    /// Of all tokens' names and grants, which every node is sent.
    pub(crate) token_bytes: usize,
    /// Legs that would take an update past this follow in the next.
    pub(crate) update_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            tables: 10_000,
            columns: 250_000,
            nodes: 10_000,
            producers: 2_000_000,
            node_producers: 1_000_000,
            node_bytes: 160 << 20,
            republishers: 10_000,
            republisher_bytes: 32 << 20,
            streams: 1_000,
            stream_bytes: 2 << 20,
            partitions: 1_024,
            subscriptions: 100_000,
            tokens: 10_000,
            token_bytes: 8 << 20,
            update_bytes: 192 << 20,
        }
    }
}
