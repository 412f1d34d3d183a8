//! TLS, tokens and rights.

mod matrix;
mod readers;
mod tls;
mod tokens;
mod writers;

const CPU: &str = "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, note TEXT, PRIMARY KEY (site, host)) \
                   WITH (lateness = '0 seconds', idle_timeout = '1 second')";

/// A grant on one site.
const SITE_A: &str = "cpu:site = 'a'";
