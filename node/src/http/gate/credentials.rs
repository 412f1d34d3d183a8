//! Where each kind of client puts its token.

use axum::{
    extract::Query,
    http::{HeaderMap, Uri, header::AUTHORIZATION},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use streamgrid_proto::Secret;

/// The parameters of InfluxDB 1, whose user is ignored.
#[derive(Deserialize)]
struct Login {
    p: String,
}

/// What cannot be read counts as no token.
pub(super) fn find(headers: &HeaderMap, uri: &Uri) -> Option<Secret> {
    let Some(header) = headers.get(AUTHORIZATION) else {
        // Nowhere else, since addresses end up in histories and in the logs of proxies.
        let login = Query::<Login>::try_from_uri(uri).ok().filter(|_| uri.path() == "/write")?;
        return Secret::new(&login.p);
    };
    let (scheme, value) = header.to_str().ok()?.trim().split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Secret::new(value),
        // InfluxDB 2 has `Token TOKEN`, and InfluxDB 1.8 `Token USER:PASSWORD`.
        "token" => Secret::new(value.split_once(':').map_or(value, |(_, password)| password)),
        "basic" => {
            let login = BASE64_STANDARD.decode(value.trim()).ok()?;
            Secret::new(String::from_utf8_lossy(&login).split_once(':')?.1)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_is_understood() {
        for (uri, header, token) in [
            ("/", Some("Bearer t"), Some("t")),
            ("/", Some("bearer  t "), Some("t")),
            ("/", Some("Token t"), Some("t")),
            ("/", Some("Token user:t"), Some("t")),
            ("/", Some("Basic dXNlcjp0"), Some("t")),
            ("/", Some("Basic OnQ="), Some("t")),
            ("/write?db=d&u=user&p=t", None, Some("t")),
            ("/write?p=other", Some("Bearer t"), Some("t")),
            ("/api/query?p=t", None, None),
            ("/", Some("Basic dXNlcg=="), None),
            ("/", Some("Basic !"), None),
            ("/", Some("Bearer"), None),
            ("/", Some("Digest t"), None),
        ] {
            let headers = header.iter().map(|it| (AUTHORIZATION, it.parse().unwrap())).collect();
            let found = find(&headers, &uri.parse().unwrap());
            assert_eq!(found.as_ref().map(Secret::expose), token, "{uri} {header:?}");
        }
    }
}
