//! A node's part of a data directory: its logs, and what it knows of its last start.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use streamgrid_proto::store::NodeStart;
use streamgrid_stream::{Trust, load_message, save_message};
use uuid::Uuid;

/// How the name of a directory begins that has a copy of a partition.
const REPLICA: &str = "partition-";

#[derive(Debug)]
pub(crate) struct Store {
    path: PathBuf,
    last: Option<NodeStart>,
    boot: String,
    lock: String,
}

impl Store {
    pub(super) fn open(path: &Path, lock: &File) -> io::Result<Self> {
        let lock = lock.metadata()?;
        Ok(Self {
            path: path.to_owned(),
            last: load_message(&path.join("node"))?,
            boot: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
            lock: format!("{} {}.{:09}", lock.ino(), lock.ctime(), lock.ctime_nsec()),
        })
    }

    /// The name of the node that has used it.
    pub(crate) fn name(&self) -> Option<&str> {
        Some(&self.last.as_ref()?.name)
    }

    /// Whether it has been used, and cannot tell by whom.
    pub(crate) fn is_damaged(&self) -> bool {
        self.last.is_none() && self.path.join("node").exists()
    }

    /// The incarnation of its last start, or 0.
    pub(crate) fn incarnation(&self) -> u64 {
        self.last.as_ref().map_or(0, |last| last.incarnation)
    }

    /// How far the logs can be trusted, given the `previous` incarnation that the registry knows of.
    pub(crate) fn trust(&self, previous: u64) -> Trust {
        match &self.last {
            Some(last) if last.incarnation < previous => Trust::Nothing,
            Some(last) if last.clean => Trust::All,
            // Otherwise it is a copy, and may have been made long before the node stopped.
            Some(last) if last.lock == self.lock => {
                // Only the process has died, so the system has all that it was given.
                let same_boot = last.boot == self.boot && !self.boot.is_empty();
                if same_boot { Trust::All } else { Trust::Synced }
            }
            _ => Trust::Nothing,
        }
    }

    /// Records this start. Before that, the logs must have noted on disk whatever they do not trust.
    pub(crate) fn record(&self, name: &str, incarnation: u64, clean: bool) -> io::Result<()> {
        if clean {
            // So that an earlier record, if it is put back, no longer fits the lock.
            File::open(self.path.join("lock"))?.set_modified(SystemTime::now())?;
        }
        let (boot, lock) = (self.boot.clone(), self.lock.clone());
        let start = NodeStart { name: name.to_owned(), incarnation, clean, boot, lock };
        save_message(&self.path.join("node"), &start, true)
    }

    /// The directory of a republisher's log, or else of the producers'.
    pub(crate) fn log(&self, table: Uuid, republisher: Option<Uuid>) -> PathBuf {
        let name = republisher.map_or("producers".into(), |id| id.to_string());
        self.table(table).join(name)
    }

    /// The directory of a copy of a partition's log, whose seat was given in the epoch `since`.
    pub(crate) fn replica(&self, table: Uuid, index: u32, since: u64) -> PathBuf {
        self.table(table).join(format!("{REPLICA}{index}-{since}"))
    }

    /// Deletes the copies of this table's partitions, but for those of these indexes and epochs.
    pub(crate) fn delete_replicas(&self, table: Uuid, wanted: impl Iterator<Item = (u32, u64)>) {
        let wanted = Vec::from_iter(wanted.map(|(index, since)| self.replica(table, index, since)));
        let parent = self.table(table);
        delete_named(&parent, |name| {
            name.starts_with(REPLICA) && !wanted.contains(&parent.join(name))
        });
    }

    /// Deletes the logs of the tables that are `unwanted`.
    pub(crate) fn delete_tables(&self, unwanted: impl Fn(Uuid) -> bool) {
        delete(&self.path.join("logs"), unwanted);
    }

    /// Deletes the logs of this table's republishers that are `unwanted`.
    pub(crate) fn delete_republishers(&self, table: Uuid, unwanted: impl Fn(Uuid) -> bool) {
        delete(&self.table(table), unwanted);
    }

    fn table(&self, table: Uuid) -> PathBuf {
        self.path.join("logs").join(table.to_string())
    }
}

/// Deletes the directories in `parent` that are named by an `unwanted` id.
fn delete(parent: &Path, unwanted: impl Fn(Uuid) -> bool) {
    delete_named(parent, |name| name.parse().is_ok_and(&unwanted));
}

fn delete_named(parent: &Path, unwanted: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(&unwanted)
            && let Err(error) = fs::remove_dir_all(entry.path())
        {
            tracing::warn!(%error, "cannot delete {}", entry.path().display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trust_depends_on_how_the_last_start_ended() {
        let trust = |clean, boot: &str, lock: &str, previous| {
            let last = NodeStart {
                name: "n".into(),
                incarnation: 7,
                clean,
                boot: boot.into(),
                lock: lock.into(),
            };
            Store {
                path: PathBuf::new(),
                last: Some(last),
                boot: "boot".into(),
                lock: "lock".into(),
            }
            .trust(previous)
        };
        assert_eq!(trust(false, "boot", "lock", 7), Trust::All, "the process was killed");
        assert_eq!(trust(false, "earlier", "lock", 7), Trust::Synced, "the machine went down");
        assert_eq!(trust(false, "boot", "other", 7), Trust::Nothing, "copied while it ran");
        assert_eq!(trust(true, "earlier", "other", 7), Trust::All, "stopped, and moved");
        assert_eq!(trust(true, "boot", "lock", 8), Trust::Nothing, "restored after a later start");
    }
}
