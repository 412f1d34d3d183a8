//! Fetching from an exporter.

use std::{fmt, io::Read, net::IpAddr, path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Result, anyhow, ensure};
use streamgrid_proto::tls;
use ureq::{
    Agent,
    http::Uri,
    tls::{Certificate, TlsConfig},
};

/// Of a response, once it is decompressed.
const MAX_BYTES: u64 = 16 << 20;

/// It displays without its user, password and parameters, which may be secret.
#[derive(Clone, Debug)]
pub(super) struct Url(Uri);

pub(super) struct Target {
    pub(super) url: Url,
    agent: Agent,
    timeout: Duration,
}

impl Target {
    pub(super) fn new(url: Url, timeout: Duration, ca: Option<PathBuf>) -> Result<Self> {
        ensure!(url.is_secure() || ca.is_none(), "--target-ca is for a URL with https://");
        let trusted = if url.is_secure() { tls::authorities(ca.as_deref())? } else { Vec::new() };
        let trusted = trusted.iter().map(|it| Certificate::from_der(it).to_owned());
        let config = Agent::config_builder()
            .timeout_global(Some(timeout))
            .tls_config(TlsConfig::builder().root_certs(trusted.into()).build())
            .user_agent(concat!("streamgrid/", env!("CARGO_PKG_VERSION")))
            .accept("text/plain;version=0.0.4,*/*;q=0.1")
            .http_status_as_error(false)
            // Only the address that the user has named is dialled, and anew each time: a kept
            // connection that the exporter has just closed would fail a scrape.
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(0);
        Ok(Self { url, agent: config.build().new_agent(), timeout })
    }

    /// The whole response or nothing, since a line that is cut short can still be read, wrongly.
    pub(super) fn fetch(&self) -> Result<Vec<u8>> {
        let request = self.agent.get(&self.url.0);
        let seconds = self.timeout.as_secs_f64().to_string();
        let response = request.header("X-Prometheus-Scrape-Timeout-Seconds", seconds).call();
        let response = response.map_err(|error| self.explain(error))?;
        let status = response.status();
        let location = response.headers().get("location").and_then(|it| it.to_str().ok());
        let elsewhere = location.map(|it| format!("; it points to {it}")).unwrap_or_default();
        ensure!(status == 200, "it answered {status}{elsewhere}");

        let body = response.into_body();
        if let Some(kind) = body.mime_type() {
            let foreign = ["html", "json", "protobuf"].iter().any(|it| kind.contains(it));
            ensure!(!foreign, "it sent {kind}, not Prometheus text; check the URL's path");
        }
        let mut text = Vec::new();
        let read = body.into_reader().take(MAX_BYTES + 1).read_to_end(&mut text);
        read.map_err(|error| self.explain(error.into()))?;
        ensure!(text.len() as u64 <= MAX_BYTES, "it sent more than {} MiB", MAX_BYTES >> 20);
        Ok(text)
    }

    fn explain(&self, error: ureq::Error) -> anyhow::Error {
        match error {
            ureq::Error::Timeout(_) => anyhow!("no whole answer in {:?} (--timeout)", self.timeout),
            ureq::Error::Io(error) => error.into(),
            error => error.into(),
        }
    }
}

impl Url {
    /// Every host has a loopback address, so the host's own name stands in for that.
    pub(super) fn instance(&self, own_name: impl FnOnce() -> Result<String>) -> Result<String> {
        // They may be secret, and are often all that tells two targets apart.
        ensure!(self.0.query().is_none(), "a URL with parameters needs --label instance=NAME");
        let host = self.0.host().unwrap_or_default();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_own = host == "localhost" || address.is_ok_and(|address| address.is_loopback());
        let host = if is_own { own_name()? } else { host.to_owned() };
        let path = Some(self.0.path()).filter(|path| !["/", "/metrics"].contains(path));
        Ok(format!("{host}:{}{}", self.port(), path.unwrap_or_default()))
    }

    fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_secure() { 443 } else { 80 })
    }

    fn is_secure(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a URL such as http://localhost:9100/metrics";
        let (scheme, rest) =
            match text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
                Some(parts @ ("http" | "https", _)) => parts,
                Some(_) => return Err(EXPECTED),
                None => ("http", text),
            };
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let path = if rest.starts_with('/') { "" } else { "/metrics" };
        let uri: Uri =
            format!("{scheme}://{authority}{path}{rest}").parse().map_err(|_| EXPECTED)?;
        // A port that is no number would be taken for 80.
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(EXPECTED)?;
        let whole = uri.port().is_some() || authority.ends_with(host);
        if whole { Ok(Self(uri)) } else { Err(EXPECTED) }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host) =
            (self.0.scheme_str().unwrap_or_default(), self.0.host().unwrap_or_default());
        write!(f, "{scheme}://{host}:{}{}", self.port(), self.0.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_completed_and_names_its_instance() {
        for (text, shown, instance) in [
            ("db1:9100", "http://db1:9100/metrics", "db1:9100"),
            ("http://user:secret@db1/?key=secret", "http://db1:80/", ""),
            ("localhost:9115/probe?target=http://x", "http://localhost:9115/probe", ""),
            ("https://db1", "https://db1:443/metrics", "db1:443"),
            ("localhost:9115/a", "http://localhost:9115/a", "me:9115/a"),
            ("http://[::1]:9100", "http://[::1]:9100/metrics", "me:9100"),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!(url.to_string(), shown);
            assert_eq!(url.instance(|| Ok("me".into())).unwrap_or_default(), instance);
        }
        for text in ["", ":9100", "db1:99999", "db1:x", "a b", "file:///metrics"] {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }
}
