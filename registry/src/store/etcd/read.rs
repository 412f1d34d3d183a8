//! Reading the catalog in pages, all at one revision.

use std::{io, time::Duration};

use etcd_client::{GetOptions, GetResponse};
use tonic::Code;

use super::{
    Etcd,
    layout::{Assembly, Contents, TOKENS},
    members::Fault,
};

/// etcd limits a page by its keys, whose sizes are not known beforehand. It counts all that are left for
/// each page, so small pages make a large catalog slow to read.
const FIRST_PAGE_KEYS: i64 = 256;
const MAX_PAGE_KEYS: i64 = 1 << 15;
const PAGE_BYTES: usize = 2 << 20;
const MAX_PAGE_BYTES: usize = 16 << 20;
const PAGE_PATIENCE: Duration = Duration::from_secs(10);

/// How often a reading begins again because etcd has compacted its revision.
const RESTARTS: usize = 5;

impl Etcd {
    /// Every record, as of one moment.
    pub(crate) async fn read_all(&self) -> io::Result<Contents> {
        self.read(&[]).await
    }

    /// The records of the tokens.
    pub(crate) async fn read_tokens(&self) -> io::Result<Contents> {
        self.read(TOKENS).await
    }

    async fn read(&self, start: &[u8]) -> io::Result<Contents> {
        for _ in 0..=RESTARTS {
            if let Some(contents) = self.read_at(self.state().await?.revision, start).await? {
                return Ok(contents);
            }
        }
        Err(io::Error::other("etcd compacts its history faster than the catalog can be read"))
    }

    /// The records whose keys begin with `start`, unless the revision has been compacted.
    pub(super) async fn read_at(
        &self,
        revision: i64,
        start: &[u8],
    ) -> io::Result<Option<Contents>> {
        let mut assembly = Assembly::default();
        for prefix in [self.layout.journal(), self.layout.records(start)] {
            // Text never has this byte.
            let end = [prefix.as_bytes(), &[0xff]].concat();
            let (mut from, mut keys) = (prefix.into_bytes(), FIRST_PAGE_KEYS);
            loop {
                let options = GetOptions::new().with_range(end.clone()).with_revision(revision);
                let page = match self.page(&from, options.with_limit(keys)).await {
                    Ok(page) => page,
                    Err(Fault::Refused(Code::OutOfRange, why)) if why.contains("compacted") => {
                        return Ok(None);
                    }
                    // It is past `MAX_PAGE_BYTES`.
                    Err(Fault::Refused(Code::OutOfRange, _)) if keys > 1 => {
                        keys = (keys / 8).max(1);
                        continue;
                    }
                    Err(fault) => return Err(fault.into()),
                };
                let mut bytes = 0;
                for entry in page.kvs() {
                    assembly.add(&self.layout, entry.key(), entry.value())?;
                    bytes += entry.key().len() + entry.value().len();
                }
                let Some(last) = page.kvs().last().filter(|_| page.more()) else { break };
                from = [last.key(), &[0]].concat();
                keys = if bytes < PAGE_BYTES { keys * 2 } else { keys / 2 }.clamp(1, MAX_PAGE_KEYS);
            }
        }
        assembly.finish(&self.layout, start).map(Some)
    }

    async fn page(&self, from: &[u8], options: GetOptions) -> Result<GetResponse, Fault> {
        let options = &options;
        let get = |client: etcd_client::Client| async move {
            let mut client = client.kv_client().max_decoding_message_size(MAX_PAGE_BYTES);
            client.get(from, Some(options.clone())).await
        };
        self.members.insist(PAGE_PATIENCE, get).await
    }
}
