//! Servers that take their settings from a file and the environment, and `check`.

use std::{fs, net::TcpListener, path::Path, process::Command};

use crate::harness::{Process, Server, assert_line};

/// The exit status, stdout and stderr of a command that ends by itself.
fn run(home: &Path, line: &str, variables: &[(&str, &str)]) -> (Option<i32>, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamgrid"));
    command.args(line.split(' ')).envs(variables.iter().copied()).current_dir(home);
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

#[test]
fn a_node_starts_from_a_file_and_keeps_its_data_beside_it() {
    let (registry, etc) = (Server::registry(), tempfile::tempdir().unwrap());
    let file = etc.path().join("node.toml");
    let settings = "name = 'filed'\ndata = 'rows'\nlog-format = 'json'\nlisten = 'overridden'";
    fs::write(&file, format!("{settings}\nregistry = ['{}']", registry.address)).unwrap();

    let mut node = Server::start(&["node", "--config", file.to_str().unwrap()]);
    node.process.await_stderr(&[r#""node":"filed""#]);
    assert!(etc.path().join("rows/format").exists());
    assert!(!node.data().exists());
}

#[test]
fn check_tells_where_each_setting_came_from_and_touches_nothing() {
    let (home, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    fs::write(home.path().join("node.toml"), format!("\nregistry = '{address}'")).unwrap();
    let variables = [
        ("STREAMGRID_CONFIG", "node.toml"),
        ("STREAMGRID_NAME", "n1"),
        ("STREAMGRID_TOKEN", "sg_secret"),
        ("STREAMGRID_TLS_CA", ""),
        ("STREAMGRID_REGISTRY_PORT", "tcp://127.0.0.1:7655"),
    ];

    let (status, stdout, stderr) =
        run(home.path(), &format!("check node --listen {address}"), &variables);
    assert_eq!((status, &*stderr), (Some(0), "the settings are valid\n"));
    assert_line(&stdout, &["listen", &address.to_string(), "flag"]);
    assert_line(&stdout, &["name", "n1", "STREAMGRID_NAME"]);
    assert_line(&stdout, &["registry", "node.toml:2"]);
    assert_line(&stdout, &["data", "./streamgrid-data", "default"]);
    assert!(!stdout.contains("secret"));
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
    taken.set_nonblocking(true).unwrap();
    assert!(taken.accept().is_err());
}

#[test]
fn check_refuses_what_a_start_refuses_in_the_same_words() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("bad.toml");
    let node = "registry = '127.0.0.1:1'\nlisten = '127.0.0.1:0'\n";
    for (server, settings, status, cause) in [
        ("registry", "listen = '0.0.0.0:0'", 1, "--insecure"),
        ("up", "listen = '0.0.0.0:0'\ninsecure = true", 1, "--advertise"),
        ("up", "listen = 7654", 1, "cannot listen on 7654"),
        ("up", "data = 'bad.toml/rows'", 1, "bad.toml is not a directory"),
        ("up", "tls-cert = 'c.pem'\ntls-key = 'k.pem'\ntls-ca = 'no.pem'", 1, ".pem"),
        ("node", "registry = 'localhost'", 1, "HOST:PORT"),
        ("node", &format!("{node}token-file = 'no.token'"), 1, "no.token"),
        ("node", &format!("{node}nmae = 'n'"), 2, "bad.toml:3"),
    ] {
        fs::write(&file, settings).unwrap();
        let start = [server, "--config", file.to_str().unwrap()];
        let checked = Process::start(&[&["check"], &start[..]].concat()).exits(status).stderr;
        assert_line(&checked, &["error: ", cause]);
        assert_eq!(Process::start(&start).exits(status).stderr, checked);
    }
}
