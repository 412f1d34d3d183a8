//! Starts grids, and waits for what they do. Whatever a test starts is killed when it is dropped.

mod http;
mod process;
mod prometheus;
mod proxy;
mod secure;
mod server;
mod ticks;
mod topology;

use std::{
    env,
    fmt::Debug,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

pub(crate) use http::Reply;
pub(crate) use process::{Process, Signal};
pub(crate) use prometheus::Prometheus;
pub(crate) use proxy::Proxy;
pub(crate) use secure::{Authority, Secure, User};
pub(crate) use server::{Grid, Server};
pub(crate) use ticks::TICKS;
pub(crate) use topology::{Source, Topology, names};

/// How long anything may take. It is generous, since only a failing test waits that long.
const DEADLINE: Duration = Duration::from_secs(60);

/// A file of the public data sets.
pub(crate) fn data_set(file: &str) -> PathBuf {
    let directory = env::var_os("STREAMGRID_TEST_DATA").expect("STREAMGRID_TEST_DATA is not set");
    PathBuf::from(directory).join(file)
}

/// What a `script` prints. `tests/requirements.txt` has what it may import.
#[track_caller]
pub(crate) fn python(script: &str, args: &[&str]) -> String {
    let output = Command::new("python").args(["-c", script]).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Repeats `check` until it succeeds. At the deadline, its last error fails the test.
#[track_caller]
pub(crate) fn eventually<T>(mut check: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Ok(found) => return found,
            Err(error) => assert!(start.elapsed() < DEADLINE, "after {DEADLINE:?}: {error}"),
        }
        thread::sleep(Duration::from_millis(2) + start.elapsed() / 10);
    }
}

/// `assert_eq!` for use in [`eventually`].
pub(crate) fn equal<T: PartialEq<U> + Debug, U: Debug>(found: T, wanted: U) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("found {found:?}, wanted {wanted:?}")) }
}

/// Asserts that one line of `text` has all the `parts`.
#[track_caller]
pub(crate) fn assert_line(text: &str, parts: &[&str]) {
    assert!(find_line(text, parts).is_some(), "no line has {parts:?} in:\n{text}");
}

fn find_line<'a>(text: &'a str, parts: &[&str]) -> Option<&'a str> {
    text.lines().find(|line| parts.iter().all(|part| line.contains(part)))
}
