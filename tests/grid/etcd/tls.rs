//! An etcd that asks for certificates.

use std::{fs, path::Path};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Cluster, await_refusal, cluster::own_host};
use crate::harness::{Server, TICKS};

/// Writes `NAME-ca.pem`, and a certificate for `host` from it in `NAME.pem` and `NAME.key`.
fn issue(folder: &Path, name: &str, host: &str) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, format!("{name}'s authority"));
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let (params, key) =
        (CertificateParams::new([host.into()]).unwrap(), KeyPair::generate().unwrap());
    let certificate = params.signed_by(&key, &authority).unwrap();
    for (end, text) in
        [("-ca.pem", authority.pem()), (".pem", certificate.pem()), (".key", key.serialize_pem())]
    {
        fs::write(folder.join(format!("{name}{end}")), text).unwrap();
    }
}

#[test]
fn both_sides_are_verified_and_certificates_are_read_again() {
    let (folder, host) = (tempfile::tempdir().unwrap(), own_host());
    ["etcd", "good", "own"].iter().for_each(|name| issue(folder.path(), name, &host.to_string()));
    let file = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let options = [
        "--client-cert-auth".into(),
        format!("--trusted-ca-file={}", file("good-ca.pem")),
        format!("--cert-file={}", file("etcd.pem")),
        format!("--key-file={}", file("etcd.key")),
    ];
    let etcd = Cluster::launch(1, "https", host, &options);
    let mut registry = Server::start(&[
        "registry",
        &format!("--etcd={}", etcd.urls()),
        &format!("--etcd-ca={}", file("own-ca.pem")),
        &format!("--etcd-cert={}", file("own.pem")),
        &format!("--etcd-key={}", file("own.key")),
    ]);
    await_refusal(&registry, "UnknownIssuer");
    fs::copy(file("etcd-ca.pem"), file("own-ca.pem")).unwrap();
    await_refusal(&registry, "received fatal alert");
    fs::copy(file("good.pem"), file("own.pem")).unwrap();
    fs::copy(file("good.key"), file("own.key")).unwrap();
    registry.process.await_stderr(&["leading"]);
    registry.sql(TICKS);
}
