//! The data directory: who may use it, and where things lie in it.

mod store;

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use streamgrid_stream::replace_file;

use crate::StartError;
pub(crate) use store::Store;

/// The format that this version writes. It reads every earlier one.
const FORMAT: u32 = 1;

/// A data directory, which is this process's until it is dropped.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    /// Untouched while a node runs, so that its inode and time tell this directory from a copy.
    lock: File,
}

impl DataDir {
    /// Locks the directory, which is made if need be.
    pub(crate) fn open(path: &Path) -> Result<Self, StartError> {
        let failed = |cause| StartError::Data { path: path.to_owned(), cause };
        fs::create_dir_all(path).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join("lock"));
        let lock = lock.map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StartError::Locked(path.to_owned()),
            TryLockError::Error(cause) => failed(cause),
        })?;

        let file = path.join("format");
        match fs::read_to_string(&file).map(|text| text.trim().parse()) {
            Ok(Ok(1..=FORMAT)) => {}
            Ok(Ok(found @ 1..)) => {
                return Err(StartError::NewerFormat {
                    path: path.to_owned(),
                    found,
                    known: FORMAT,
                });
            }
            Ok(_) => return Err(failed(io::Error::other("its file `format` holds no version"))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                replace_file(&file, format!("{FORMAT}\n").as_bytes(), true).map_err(failed)?;
            }
            Err(error) => return Err(failed(error)),
        }
        Ok(Self { path: path.to_owned(), lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn catalog(&self) -> PathBuf {
        self.path.join("catalog.redb")
    }

    pub(crate) fn store(&self) -> Result<Store, StartError> {
        Store::open(&self.path, &self.lock).map_err(|cause| self.error(cause))
    }

    pub(crate) fn error(&self, cause: io::Error) -> StartError {
        StartError::Data { path: self.path.clone(), cause }
    }
}
