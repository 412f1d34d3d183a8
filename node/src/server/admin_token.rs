//! The token that a grid begins with.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use streamgrid_proto::Secret;
use streamgrid_registry::Registry;
use tokio::time::{Instant, sleep};

use crate::StartError;

/// A token that a person has chosen is hashed like the others, so it must be too long to guess.
const MIN_LENGTH: usize = 32;

/// How long a start waits for an election, so that the file is there when the server says it listens.
const ELECTION: Duration = Duration::from_secs(8);

const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);

/// Where the token `admin` is.
#[derive(Clone, Debug, Default)]
pub struct AdminToken {
    /// By default, `admin.token` in the data directory. A grid without tokens takes the one in this file,
    /// which is written first if it is missing.
    pub file: Option<PathBuf>,
    /// Do that even if the grid has tokens.
    pub reset: bool,
}

impl AdminToken {
    /// The token in a `file`, unless that is missing.
    pub fn read(file: &Path) -> Result<Option<Secret>, StartError> {
        let text = match fs::read_to_string(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(|cause| unusable(file, cause))?,
        };
        let fits = |it: &Secret| it.expose().len() >= MIN_LENGTH && !it.expose().contains(':');
        let wanted = format!(
            "it must hold one word of {MIN_LENGTH} or more ASCII characters, with no colon"
        );
        Secret::new(&text).filter(fits).map(Some).ok_or_else(|| unusable(file, wanted))
    }

    /// Sees to it that the grid has the token. If that is not up to this registry yet, it returns what
    /// has to be run until it is.
    pub(super) async fn provide(
        self,
        registry: Registry,
        data: Option<&Path>,
    ) -> Result<impl Future<Output = ()> + use<>, StartError> {
        let default = || data.unwrap_or(Path::new("streamgrid-data")).join("admin.token");
        let (file, deadline) = (self.file.unwrap_or_else(default), Instant::now() + ELECTION);
        let mut is_done = attempt(&registry, &file, self.reset).await?;
        while !is_done && Instant::now() < deadline {
            sleep(POLL).await;
            is_done = attempt(&registry, &file, self.reset).await?;
        }
        // Or it would lie in wait for a failover.
        if self.reset && !is_done {
            let why = "--reset-admin-token takes the registry that leads; stop the others first";
            return Err(unusable(&file, why));
        }
        Ok(async move {
            while !is_done {
                registry.leading().await;
                let outcome = attempt(&registry, &file, false).await;
                is_done = outcome.inspect_err(|error| tracing::error!("{error}")).unwrap_or(false);
                sleep(RETRY).await;
            }
        })
    }
}

/// Returns whether nothing is left to do.
async fn attempt(registry: &Registry, file: &Path, reset: bool) -> Result<bool, StartError> {
    // In this order, since a registry that has just taken the lead has only just loaded the tokens.
    let is_leading = registry.check_leading().is_ok();
    if !reset && registry.has_tokens() {
        return Ok(true);
    }
    if !is_leading {
        return Ok(false);
    }
    // The file comes first, so that a crash cannot leave a token that nobody has.
    let secret = match AdminToken::read(file)? {
        Some(secret) => secret,
        None => write(file).map_err(|cause| unusable(file, cause))?,
    };
    registry.appoint_admin(&secret).await.map_err(|status| unusable(file, status.message()))?;
    tracing::info!("the admin's token is in {}", file.display());
    Ok(true)
}

fn write(file: &Path) -> io::Result<Secret> {
    let directory = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    // Only its owner can read such a file.
    let (secret, mut draft) = (Secret::generate(), tempfile::NamedTempFile::new_in(directory)?);
    writeln!(draft, "{}", secret.expose())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    File::open(directory)?.sync_all()?;
    Ok(secret)
}

fn unusable(file: &Path, cause: impl ToString) -> StartError {
    StartError::AdminToken { path: file.into(), cause: cause.to_string() }
}
