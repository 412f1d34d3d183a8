//! The catalog in a redb file.

use std::{
    fmt,
    fs::{self, File},
    io,
    path::Path,
};

use redb::{Builder, Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use streamgrid_stream::blocking;

use super::{Store, Visitor, Write};

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");

/// The catalog is all in memory anyway, so this is only for the pages that writes pass through.
const CACHE_BYTES: usize = 16 << 20;

type Opener = Box<dyn Fn(&Builder) -> Result<Database, redb::DatabaseError> + Send>;

pub(crate) struct FileStore {
    opener: Opener,
    /// Absent after an error, since redb then has to open the file anew.
    database: Option<Database>,
    /// Takes back a commit that failed, and may have reached the disk all the same.
    undo: Vec<Write>,
}

impl FileStore {
    /// Opens the file, or creates it, and verifies its checksums.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        blocking(|| match fs::symlink_metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => create(path),
            _ if fs::metadata(path)?.len() == 0 => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "the file is empty"))
            }
            _ => Ok(()),
        })?;
        let file = path.to_owned();
        let store = Self::open_with(Box::new(move |builder| builder.open(&file)))?;
        // A new file's name has to be as durable as its contents.
        if cfg!(unix) {
            let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            blocking(|| File::open(directory.unwrap_or(Path::new(".")))?.sync_all())?;
        }
        Ok(store)
    }

    fn open_with(opener: Opener) -> io::Result<Self> {
        let mut store = Self { opener, database: None, undo: Vec::new() };
        blocking(|| store.database().map(drop)).map_err(explain)?;
        Ok(store)
    }

    fn database(&mut self) -> Result<&Database, redb::Error> {
        let database = match self.database.take() {
            Some(database) => database,
            // Without the check, redb may panic on a damaged file.
            None => (self.opener)(
                Builder::new().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true),
            )?,
        };
        Ok(self.database.insert(database))
    }

    fn commit(&mut self, writes: &[Write]) -> Result<(), redb::Error> {
        let mut transaction = self.database()?.begin_write()?;
        // With one phase, damage to the last commit would pass for a crash, and be rolled back unseen.
        transaction.set_two_phase_commit(true);
        let mut table = transaction.open_table(RECORDS)?;
        let mut set = |(key, value): &Write| {
            let former = match value {
                Some(value) => table.insert(&**key, &**value)?,
                None => table.remove(&**key)?,
            };
            Ok::<_, redb::Error>((key.clone(), former.map(|former| former.value().to_vec())))
        };
        for write in self.undo.iter().rev() {
            set(write)?;
        }
        let undo = writes.iter().map(set).collect::<Result<Vec<_>, _>>()?;
        drop(table);
        self.undo.extend(undo);
        transaction.commit()?;
        self.undo.clear();
        Ok(())
    }

    /// Tries to leave no trace of a failed commit. If that fails too, the next write does it first.
    fn take_back(&mut self) {
        // The earliest value of each key is the one to restore, so repeated failures add nothing.
        let mut seen = std::collections::HashSet::new();
        self.undo.retain(|(key, _)| seen.insert(key.clone()));
        if !self.undo.is_empty() && self.commit(&[]).is_err() {
            self.database = None;
        }
    }
}

impl Store for FileStore {
    fn load(&mut self, visit: &mut Visitor<'_>) -> io::Result<()> {
        let read = || {
            let table = match self.database()?.begin_read()?.open_table(RECORDS) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(()),
                table => table?,
            };
            for entry in table.iter()? {
                let (key, value) = entry?;
                visit(key.value(), value.value())?;
            }
            Ok(())
        };
        blocking(read).map_err(explain)
    }

    fn write(&mut self, writes: &[Write]) -> io::Result<()> {
        let write = || {
            self.commit(writes).inspect_err(|_| {
                self.database = None;
                self.take_back();
            })
        };
        blocking(write).map_err(explain)
    }
}

impl Drop for FileStore {
    fn drop(&mut self) {
        self.take_back();
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileStore").finish_non_exhaustive()
    }
}

/// The file gets its name only when it is whole, so an empty one is never the trace of a first start.
fn create(path: &Path) -> io::Result<()> {
    let draft = path.with_extension("tmp");
    let file = File::create(&draft)?;
    Builder::new().create(&draft).map_err(|error| explain(error.into()))?;
    file.sync_all()?;
    fs::rename(draft, path)
}

fn explain(error: redb::Error) -> io::Error {
    match error {
        redb::Error::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error,
        redb::Error::Io(_) | redb::Error::Corrupted(_) => {
            io::Error::new(io::ErrorKind::InvalidData, error.to_string())
        }
        _ => io::Error::other(error.to_string()),
    }
}

#[cfg(test)]
mod tests;
