//! TLS that follows its files.
//!
//! A new connection looks whether the files have changed, so certificates are renewed without a restart,
//! and without a signal. Open connections keep the ones that they began with.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        self, ClientConfig, RootCertStore, ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

/// The files are read at most this often, however many connections come.
const FRESH: Duration = Duration::from_secs(1);

/// Files in PEM.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// The authorities to trust. By default, those of the operating system.
    pub ca: Option<PathBuf>,
    /// A chain of certificates, from this process's own upwards, and its private key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// Why the files cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// What a process trusts, and who it is. Clones share it.
#[derive(Clone)]
pub struct Tls {
    files: Arc<Files>,
    state: Arc<Mutex<State>>,
}

struct State {
    configs: Configs,
    /// What the files held when they were last read, be it good or not.
    contents: Vec<Option<Vec<u8>>>,
    read: Instant,
}

#[derive(Clone)]
struct Configs {
    client: Arc<ClientConfig>,
    server: Option<Arc<ServerConfig>>,
}

impl Tls {
    /// Reads the files for the first time.
    pub fn load(files: Files) -> Result<Self, Error> {
        // First, so that a change between the two readings is noticed.
        let contents = files.contents();
        let state = State { configs: files.configs()?, contents, read: Instant::now() };
        Ok(Self { files: Arc::new(files), state: Arc::new(Mutex::new(state)) })
    }

    /// For one connection that is made now. It shows the certificate if it is asked to.
    pub fn connector(&self) -> TlsConnector {
        self.current().client.into()
    }

    /// For one connection that is accepted now, unless there is no certificate. A client may show one
    /// of its own, and is refused if that is not good.
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.current().server.map(Into::into)
    }

    fn current(&self) -> Configs {
        let mut state = self.state.lock();
        if state.read.elapsed() >= FRESH {
            let contents = self.files.contents();
            if contents != state.contents {
                // A certificate and its key are seldom replaced in the same instant.
                match self.files.configs() {
                    Ok(configs) => {
                        tracing::info!("reloaded the certificates");
                        state.configs = configs;
                    }
                    Err(error) => tracing::warn!("keeping the last good certificates: {error}"),
                }
            }
            (state.contents, state.read) = (contents, Instant::now());
        }
        state.configs.clone()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.fmt(f)
    }
}

impl Files {
    fn contents(&self) -> Vec<Option<Vec<u8>>> {
        let own = self.identity.iter().flat_map(|(chain, key)| [chain, key]);
        self.ca.iter().chain(own).map(|path| fs::read(path).ok()).collect()
    }

    fn configs(&self) -> Result<Configs, Error> {
        let (roots, provider) = (Arc::new(self.roots()?), Arc::new(default_provider()));
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .expect("the provider has the default versions")
            .with_root_certificates(roots.clone());
        let (mut client, server) = match &self.identity {
            None => (client.with_no_client_auth(), None),
            Some((chain_file, key_file)) => {
                let (chain, key) = (certificates(chain_file)?, private_key(key_file)?);
                let unfit = |error| {
                    let (chain, key) = (chain_file.display(), key_file.display());
                    Error(match error {
                        rustls::Error::InconsistentKeys(_) => {
                            format!("{key} is not the key of the first certificate in {chain}")
                        }
                        _ => format!("cannot use {chain} with {key}: {error}"),
                    })
                };
                let clients = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
                let clients = clients.allow_unauthenticated().build();
                let mut server = ServerConfig::builder_with_provider(provider)
                    .with_safe_default_protocol_versions()
                    .expect("the provider has the default versions")
                    .with_client_cert_verifier(clients.map_err(|it| Error(it.to_string()))?)
                    .with_single_cert(chain.clone(), key.clone_key())
                    .map_err(unfit)?;
                server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
                (client.with_client_auth_cert(chain, key).map_err(unfit)?, Some(Arc::new(server)))
            }
        };
        client.alpn_protocols = vec![b"h2".into()];
        Ok(Configs { client: Arc::new(client), server })
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        let (_, unfit) = roots.add_parsable_certificates(authorities(self.ca.as_deref())?);
        match &self.ca {
            Some(file) if unfit > 0 => Err(unreadable(file, "a certificate in it is damaged")),
            _ => Ok(roots),
        }
    }
}

/// The certificates in a `file`, or else those that the system trusts.
pub fn authorities(file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    match file.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)? {
        none if none.is_empty() => {
            Err(Error("this system trusts no certificate authority; name one".into()))
        }
        found => Ok(found),
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(file)?).collect();
    match found.map_err(|error| unreadable(file, error))? {
        found if found.is_empty() => Err(unreadable(file, "it has no certificate in PEM")),
        found => Ok(found),
    }
}

/// The parser's own errors may quote the key.
fn private_key(file: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_slice(&read(file)?)
        .map_err(|_| unreadable(file, "it has no private key in PEM, or one with a passphrase"))
}

/// Without the mark that some editors put first, which would hide the first certificate.
fn read(file: &Path) -> Result<Vec<u8>, Error> {
    let bytes = fs::read(file).map_err(|error| unreadable(file, error))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn unreadable(file: &Path, cause: impl fmt::Display) -> Error {
    Error(format!("cannot read {}: {cause}", file.display()))
}
