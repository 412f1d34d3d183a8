//! Where etcd is. Every build has this, so that one without the feature can say what it lacks.

use std::{io, net::IpAddr};

use streamgrid_proto::{
    Dialer,
    tls::{Files, Tls},
};
use tonic::transport::Uri;

const MAX_PREFIX_BYTES: usize = 255;

/// How to reach the catalog that several registries share.
#[derive(Clone, Debug)]
pub struct EtcdConfig {
    /// As `HOST:PORT`. There is at least one.
    pub(crate) members: Vec<String>,
    pub(crate) dialer: Dialer,
    prefix: String,
}

impl EtcdConfig {
    /// `urls` are the client URLs of etcd's members, and `files` are for those that begin with
    /// `https://`. All the grid's keys lie under `prefix`. Fails in a build without the feature `etcd`.
    pub fn new(urls: &[String], prefix: &str, files: Files) -> io::Result<Self> {
        let members = urls.iter().map(|url| parse(url)).collect::<io::Result<Vec<_>>>()?;
        let &(is_secure, _) = members.first().ok_or_else(|| invalid("etcd needs a URL"))?;
        if members.iter().any(|member| member.0 != is_secure) {
            return Err(invalid("the URLs of etcd must be all http:// or all https://"));
        }
        if !is_secure && (files.ca.is_some() || files.identity.is_some()) {
            return Err(invalid("certificates for etcd need URLs that begin with https://"));
        }
        let prefix = prefix.trim_end_matches('/').to_owned();
        if !(1..=MAX_PREFIX_BYTES).contains(&prefix.len()) {
            let message =
                format!("the prefix in etcd must be a path of 1 to {MAX_PREFIX_BYTES} bytes");
            return Err(invalid(&message));
        }
        if cfg!(not(feature = "etcd")) {
            return Err(no_etcd());
        }
        let tls = is_secure.then(|| Tls::load(files)).transpose().map_err(io::Error::other)?;
        let members = members.into_iter().map(|(_, address)| address).collect();
        Ok(Self { members, dialer: Dialer { tls, token: None }, prefix })
    }

    /// A member on another machine that is reached without TLS, if there is one.
    pub fn exposed(&self) -> Option<&str> {
        let is_local = |host: &str| {
            let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
            host == "localhost" || address.is_ok_and(|it| it.is_loopback())
        };
        let mut members = self.members.iter().filter(|_| self.dialer.tls.is_none());
        members
            .find(|it| !it.rsplit_once(':').is_some_and(|(host, _)| is_local(host)))
            .map(|it| &**it)
    }

    /// What all the grid's keys begin with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }
}

/// Whether a URL asks for TLS, and its `HOST:PORT`.
fn parse(url: &str) -> io::Result<(bool, String)> {
    if url.contains('@') {
        return Err(invalid(
            "a URL of etcd cannot have a user or password; use a client certificate",
        ));
    }
    let parse = || {
        let uri: Uri = url.trim().parse().ok()?;
        let is_secure = match uri.scheme_str()? {
            "http" => false,
            "https" => true,
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        let address = format!("{host}:{}", uri.port_u16()?);
        (uri.path_and_query()? == "/").then_some((is_secure, address))
    };
    parse().ok_or_else(|| {
        invalid(&format!("{url:?} is not a URL of etcd; write one such as https://10.0.0.1:2379"))
    })
}

fn invalid(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

pub(crate) fn no_etcd() -> io::Error {
    let message = "this build has no support for etcd; use the package or the image, \
                   or install `protoc` and build with `--features etcd`";
    io::Error::new(io::ErrorKind::Unsupported, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_a_scheme_a_host_and_a_port() {
        assert_eq!(parse("http://10.0.0.1:2379").unwrap(), (false, "10.0.0.1:2379".into()));
        assert_eq!(parse(" https://[::1]:2379/").unwrap(), (true, "[::1]:2379".into()));
        for url in
            ["", "a:2379", "http://a", "http://:1", "ftp://a:1", "http://a:1/b", "http://a:1?b"]
        {
            assert!(parse(url).unwrap_err().to_string().contains("not a URL of etcd"), "{url}");
        }
        assert!(!parse("http://me:secret@a:1").unwrap_err().to_string().contains("secret"));
    }
}
