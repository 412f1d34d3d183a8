//! Grids with TLS and tokens.

use std::{fs, path::PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use streamgrid_proto::tls::{Files, Tls};
use tempfile::TempDir;

use super::{Process, Server, server::loopback};

/// A directory with `ca.pem`, and with a `cert.pem` and `key.pem` that any server of this run can use.
pub(crate) struct Authority(TempDir);

/// A registry with a node in its process, and a node `far`.
pub(crate) struct Secure {
    pub(crate) far: Server,
    pub(crate) up: Server,
    pub(crate) authority: Authority,
    pub(crate) admin: String,
}

/// The holder of a token, at one server.
#[derive(Clone)]
pub(crate) struct User {
    pub(crate) token: String,
    pub(crate) address: String,
    ca: String,
}

impl Authority {
    pub(crate) fn new() -> Self {
        let authority = Self(tempfile::tempdir().unwrap());
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, authority.file("ca.pem"));
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        let names = (0..=u8::MAX).map(loopback).chain(["127.0.0.1".into()]);
        let (server, key) =
            (CertificateParams::new(Vec::from_iter(names)), KeyPair::generate().unwrap());
        authority.write("ca.pem", &issuer.pem());
        authority.write("cert.pem", &server.unwrap().signed_by(&key, &issuer).unwrap().pem());
        authority.write("key.pem", &key.serialize_pem());
        authority
    }

    pub(crate) fn file(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap()
    }

    /// Returns the file's path.
    pub(crate) fn write(&self, name: &str, text: &str) -> String {
        fs::write(self.file(name), text).unwrap();
        self.file(name)
    }

    /// A server's options.
    pub(crate) fn options(&self) -> [String; 3] {
        ["ca", "cert", "key"].map(|it| format!("--tls-{it}={}", self.file(&format!("{it}.pem"))))
    }

    pub(crate) fn start(&self, args: &[&str]) -> Server {
        Server::start(&[args, &self.options().each_ref().map(String::as_str)].concat())
    }

    /// For a client that trusts this authority, and perhaps shows the certificate of that one.
    pub(crate) fn tls(&self, certified_by: Option<&Self>) -> Tls {
        let path = |of: &Self, name| PathBuf::from(of.file(name));
        let identity = certified_by.map(|it| (path(it, "cert.pem"), path(it, "key.pem")));
        Tls::load(Files { ca: Some(path(self, "ca.pem")), identity }).unwrap()
    }

    pub(crate) fn user(&self, token: &str, server: &Server) -> User {
        User { token: token.into(), address: server.address.clone(), ca: self.file("ca.pem") }
    }

    /// Starts a node with a token of its own name.
    pub(crate) fn join(&self, name: &str, admin: &User, args: &[&str]) -> Server {
        let token = self.write(name, &admin.token(name, &["--node"]).token);
        let own = ["node", "--name", name, "--registry", &admin.address, "--token-file", &token];
        self.start(&[&own, args].concat())
    }
}

impl Secure {
    /// With the table that `create` defines.
    pub(crate) fn start(create: &str) -> Self {
        let authority = Authority::new();
        let up = authority.start(&["up", "--auth", "--name", "near"]);
        let admin = up.admin_token();
        let far = authority.join("far", &authority.user(&admin, &up), &["--auto-create"]);
        let grid = Self { far, up, authority, admin };
        grid.admin().run(&["sql", create]);
        grid
    }

    /// At `far`, whence calls are passed on.
    pub(crate) fn admin(&self) -> User {
        self.authority.user(&self.admin, &self.far)
    }
}

impl Server {
    pub(crate) fn admin_token(&self) -> String {
        fs::read_to_string(self.data().join("admin.token")).unwrap().trim().into()
    }
}

impl User {
    pub(crate) fn at(&self, server: &Server) -> Self {
        Self { address: server.address.clone(), ..self.clone() }
    }

    pub(crate) fn client(&self, args: &[&str]) -> Process {
        let args = [args, &["--server", &self.address, "--tls-ca", &self.ca]].concat();
        Process::start_with(None, &args, &[("STREAMGRID_TOKEN", &self.token)])
    }

    /// What a command that succeeds prints.
    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> String {
        self.client(args).exits(0).stdout
    }

    /// Why a command fails.
    #[track_caller]
    pub(crate) fn fails(&self, args: &[&str]) -> String {
        self.client(args).exits(1).stderr
    }

    /// Creates a token with these `rights`.
    #[track_caller]
    pub(crate) fn token(&self, name: &str, rights: &[&str]) -> Self {
        let token = self.run(&[&["token", "create", name], rights].concat()).trim().into();
        Self { token, ..self.clone() }
    }

    /// Starts a producer that reads CSV from what is written to it.
    pub(crate) fn publish(&self, table: &str, name: &str, view: &str, csv: &str) -> Process {
        let producer = self.client(&["publish", table, "--name", name, "--view", view]);
        producer.write(csv);
        producer
    }

    #[track_caller]
    pub(crate) fn subscribe(&self, query: &str, from: &str) -> Process {
        let mut consumer = self.client(&["subscribe", query, "--from", from]);
        consumer.await_stderr(&["subscribed"]);
        consumer
    }

    /// The status and body of the answer to a request, which is a POST if it has a `body`.
    #[track_caller]
    pub(crate) fn http(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
        body: Option<&str>,
    ) -> (u16, String) {
        let (url, token) =
            (format!("https://{}{path}", self.address), format!("Bearer {}", self.token));
        let (agent, parameters) = (self.agent(), parameters.iter().copied());
        let reply = super::Reply::from(
            match body {
                Some(body) => agent
                    .post(url)
                    .query_pairs(parameters)
                    .header("authorization", token)
                    .send(body),
                None => {
                    agent.get(url).query_pairs(parameters).header("authorization", token).call()
                }
            }
            .unwrap(),
        );
        (reply.status, reply.body)
    }

    pub(crate) fn agent(&self) -> ureq::Agent {
        let ca = ureq::tls::Certificate::from_pem(&fs::read(&self.ca).unwrap()).unwrap();
        let tls = ureq::tls::TlsConfig::builder().root_certs([ca].into()).build();
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        config.tls_config(tls).timeout_global(Some(super::DEADLINE)).build().into()
    }
}
