//! The life of a token.

use std::{fs, io::Read, os::unix::fs::PermissionsExt};

use crate::harness::{Process, Secure, Server, Signal, TICKS, assert_line, equal, eventually};

const ALL: &str = "SELECT * FROM ticks";

#[test]
fn revoking_a_token_ends_its_streams_on_every_node_and_no_others() {
    let grid = Secure::start(TICKS);
    let admin = grid.admin();
    let user = admin.token("user", &["--read", "ticks", "--write", "ticks"]);
    let (bystander, consumers) = (
        admin.subscribe(ALL, "now"),
        [&grid.up, &grid.far].map(|it| user.at(it).subscribe(ALL, "now")),
    );
    let request =
        user.agent().get(format!("https://{}/api/subscribe", user.address)).query("sql", ALL);
    let events = request.header("authorization", format!("Bearer {}", user.token)).call().unwrap();
    let mut producer = user.publish("ticks", "a", "site = 'a'", "n\n1\n");
    consumers.iter().for_each(|consumer| consumer.await_ticks("a", 1..=1));

    admin.run(&["token", "revoke", "user"]);
    admin.publish("ticks", "b", "site = 'b'", "n\n1\n").exits(0);
    bystander.await_ticks("b", 1..=1);
    producer.await_stderr(&["token user has been revoked"]);
    producer.exits(1);
    for consumer in consumers {
        let output = consumer.exits(1);
        assert_line(&output.stderr, &["token user has been revoked"]);
        assert_eq!(output.stdout.lines().count(), 1);
    }
    let mut sent = String::new();
    assert!(events.into_body().into_reader().read_to_string(&mut sent).is_err());
    assert!(!sent.contains(r#""b""#), "{sent}");
    assert_line(&user.fails(&["query", ALL]), &["unknown, or has been revoked"]);
}

#[test]
fn a_token_expires_in_mid_stream_without_the_registry() {
    let mut grid = Secure::start(TICKS);
    let (mut attempt, mut lifetime) = (0, 2);
    // On a busy machine it may expire before the stream is open.
    let (user, consumer) = eventually(|| {
        (attempt, lifetime) = (attempt + 1, lifetime * 3 / 2);
        let rights = ["--read", "ticks", "--expires-in", &format!("{lifetime}s")];
        let user = grid.admin().token(&format!("brief{attempt}"), &rights);
        let mut consumer = user.client(&["subscribe", ALL]);
        let first = consumer.await_stderr(&[]);
        if first.starts_with("subscribed") { Ok((user, consumer)) } else { Err(first) }
    });
    grid.up.stop(Signal::KILL);
    assert_line(&consumer.exits(1).stderr, &["token brief", "expired at"]);
    assert_line(&user.fails(&["subscribe", ALL]), &["expired at"]);
}

#[test]
fn a_node_that_has_not_heard_of_a_revocation_is_named_and_catches_up() {
    let grid = Secure::start(TICKS);
    let admin = grid.admin().at(&grid.up);
    let consumer = admin.token("user", &["--read", "*"]).at(&grid.far).subscribe(ALL, "now");
    grid.far.process.signal(Signal::STOP);
    assert_line(
        &admin.client(&["token", "revoke", "user"]).exits(3).stderr,
        &["these nodes", "far"],
    );
    grid.far.process.signal(Signal::CONT);
    assert_line(&consumer.exits(1).stderr, &["revoked"]);
}

#[test]
fn a_node_whose_token_is_revoked_stops_and_is_no_longer_dialled() {
    let mut grid = Secure::start(TICKS);
    let admin = grid.admin().at(&grid.up);
    let mut consumer = admin.subscribe(ALL, "now");
    grid.admin().publish("ticks", "a", "site = 'a'", "n\n1\n").exits(0);
    consumer.await_ticks("a", 1..=1);

    // Frozen, it has no part in what follows.
    grid.far.process.signal(Signal::STOP);
    admin.client(&["token", "revoke", "far"]).exits(3);
    consumer.await_stderr(&["notice", "delayed"]);
    let answer = admin.client(&["query", ALL]).exits(3);
    assert_line(&answer.stderr, &["may be missing", "the token of node far is revoked"]);
    grid.far.process.signal(Signal::CONT);
    assert_eq!(grid.far.process.wait().code(), Some(1));
    assert_line(&grid.far.process.stderr(), &["the registry refuses this node", "revoked"]);

    grid.authority.write("far", &admin.token("far", &["--node"]).token);
    grid.far.start_again();
    grid.admin().publish("ticks", "a", "site = 'a'", "n\n2\n").exits(0);
    consumer.await_ticks("a", 1..=2);
    assert_eq!(consumer.gaps(), [""; 0]);
}

#[test]
fn revoking_frees_a_subscription_that_nobody_reads() {
    let grid = Secure::start("CREATE TABLE wide (text TEXT)");
    let (admin, user) = (grid.admin(), grid.admin().token("user", &["--read", "wide"]));
    let stuck = user.subscribe("SELECT * FROM wide", "now");
    stuck.signal(Signal::STOP);
    admin
        .publish(
            "wide",
            "p",
            "TRUE",
            &format!("text\n{}", format!("{}\n", "x".repeat(500_000)).repeat(20)),
        )
        .exits(0);
    eventually(|| equal(admin.run(&["status"]).contains("not read for"), true));
    admin.run(&["token", "revoke", "user"]);
    eventually(|| equal(admin.run(&["topology"]).contains("consumer"), false));
}

#[test]
fn a_grid_with_tokens_is_not_opened_by_a_forgotten_option() {
    let mut server = Server::start(&["up", "--auth"]);
    server.stop(Signal::TERM);
    let data = server.data();
    let args = ["up", "--data", data.to_str().unwrap()];
    assert_line(
        &Process::start(&[&args[..], &["--listen", "127.0.0.1:0"]].concat()).exits(1).stderr,
        &["has tokens", "--auth"],
    );
    Server::start(&[&args[..], &["--insecure"]].concat()).sql(TICKS);
}

#[test]
fn the_admins_token_is_written_once_and_can_be_replaced() {
    let mut server = Server::start(&["up", "--auth"]);
    let (file, first) = (server.data().join("admin.token"), server.admin_token());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let with = |server: &Server, token: &str, args: &[&str]| {
        let args = [args, &["--server", &server.address]].concat();
        Process::start_with(None, &args, &[("STREAMGRID_TOKEN", token)])
    };
    assert_line(
        &with(&server, &first, &["token", "revoke", "admin"]).exits(1).stderr,
        &["last admin"],
    );
    let second = with(&server, &first, &["token", "create", "second", "--admin"]).exits(0).stdout;
    assert_line(
        &with(&server, &second, &["token", "create", "admin", "--node"]).exits(1).stderr,
        &["already"],
    );
    with(&server, &first, &["token", "revoke", "admin"]).exits(0);

    // The file does not bring it back.
    server.restart(Signal::KILL);
    with(&server, &first, &["token", "list"]).exits(1);
    assert_eq!(with(&server, &second, &["token", "list"]).exits(0).stdout.lines().count(), 1);

    fs::remove_file(&file).unwrap();
    server.restart_with(&["--reset-admin-token"]);
    assert_ne!(server.admin_token(), first);
    server.client(&["token", "list", "--token-file", file.to_str().unwrap()]).exits(0);

    fs::write(&file, "guessable").unwrap();
    let weak = Process::start(&["up", "--auth", "--admin-token-file", file.to_str().unwrap()]);
    assert_line(&weak.exits(1).stderr, &["32 or more"]);
}

#[test]
fn a_node_and_its_registry_must_agree_on_tokens() {
    let (open, closed) = (Server::up(), Server::start(&["up", "--auth"]));
    let join = |registry: &Server, token: &str, options: &[&str]| {
        let args = [&["node", "--listen", "127.0.0.1:0", "--registry", &registry.address], options]
            .concat();
        Process::start_with(None, &args, &[("STREAMGRID_TOKEN", token)]).exits(1).stderr
    };
    assert_line(&join(&closed, "", &[]), &["refuses this node", "STREAMGRID_TOKEN"]);
    assert_line(&join(&closed, "wrong", &[]), &["refuses this node", "unknown"]);
    assert_line(&join(&open, "any", &[]), &["runs without --auth"]);
    assert_line(&join(&open, "", &["--auth"]), &["needs a token"]);
    assert_line(&open.client(&["token", "create", "t", "--admin"]).exits(1).stderr, &["--auth"]);
}

#[test]
fn admin_actions_are_logged_and_tokens_are_in_no_log_or_file() {
    let home = tempfile::tempdir().unwrap();
    let start = |args: &[&str], env: &[(&str, &str)]| {
        let args = [args, &["--listen", "127.0.0.1:0", "--log-format", "json"]].concat();
        let mut process = Process::start_with(Some(home.path()), &args, env);
        let address =
            process.await_stdout(&["listening on "]).rsplit(' ').next().unwrap().to_owned();
        (process, address)
    };
    let (registry, address) = start(&["registry", "--auth"], &[("RUST_LOG", "trace")]);
    let file = home.path().join("streamgrid-data/admin.token");
    let admin = fs::read_to_string(&file).unwrap().trim().to_owned();
    fs::remove_file(file).unwrap();
    let env = [("RUST_LOG", "trace"), ("STREAMGRID_TOKEN", &admin)];
    let (node, address) =
        start(&["node", "--registry", &address, "--data", "streamgrid-data/n"], &env);

    let mut logs = String::new();
    let mut run = |args: &[&str]| {
        let output =
            Process::start_with(None, &[args, &["--server", &address]].concat(), &env).exits(0);
        logs += &output.stderr;
        output.stdout
    };
    run(&["sql", TICKS]);
    let writer = run(&["token", "create", "writer", "--write", "ticks"]).trim().to_owned();
    run(&["republisher", "add", "all", ALL]);
    let agent = ureq::Agent::from(
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build(),
    );
    let write = || {
        agent
            .post(format!("http://{address}/write?p={writer}"))
            .send("ticks,site=a n=1i")
            .unwrap()
            .status()
    };
    assert_eq!(write(), 204);
    run(&["token", "revoke", &writer]);
    assert_eq!(write(), 401);
    for slip in [
        &["token", "revoke", &writer, "--server", &address][..],
        &["token", "create", &writer, "--node", "--server", &address],
        &["check", "node", "--registry", &address, "--token-file", &writer],
    ] {
        let output = Process::start_with(None, slip, &env).exits(1);
        logs += &(output.stdout + &output.stderr);
    }
    logs += &(registry.stderr() + &node.stderr());

    for action in [
        &["execute", "CREATE TABLE"][..],
        &["create token", "writer --write ticks"],
        &["add republisher"],
        &["revoke token", "writer"],
    ] {
        assert_line(
            &registry.stderr(),
            &[&[r#""target":"audit""#, r#""token":"admin""#, "done"], action].concat(),
        );
    }
    eventually(|| equal(node.stderr().contains("a call was refused"), true));
    let mut pending = vec![home.path().to_owned()];
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => logs += &String::from_utf8_lossy(&fs::read(path).unwrap_or_default()),
        }
    }
    for token in [admin, writer] {
        let line = logs.lines().find(|line| line.contains(&token[3..]));
        assert_eq!(line, None);
    }
}

#[test]
fn a_quiet_log_still_has_the_admin_actions() {
    let args = ["up", "--memory", "--listen", "127.0.0.1:0"];
    let mut server = Process::start_with(None, &args, &[("RUST_LOG", "error")]);
    let line = server.await_stdout(&["listening on "]);
    Process::start(&["sql", TICKS, "--server", line.rsplit(' ').next().unwrap()]).exits(0);
    assert_eq!(server.stderr().lines().count(), 1);
    assert_line(&server.stderr(), &["an admin action", "CREATE TABLE ticks"]);
}

#[test]
fn a_backup_of_a_running_grid_has_its_tokens_and_owners() {
    let grid = Secure::start(TICKS);
    let (admin, files) = (grid.admin(), &grid.authority);
    let writer = admin.token("writer", &["--write", "ticks"]);
    writer.publish("ticks", "a", "site = 'a'", "n\n1\n").exits(0);
    let (copy, data) = (files.file("copy"), files.file("data"));
    assert_line(&writer.fails(&["catalog", "export", &copy]), &["--admin"]);
    admin.run(&["catalog", "export", &copy]);
    Process::start(&["catalog", "import", &copy]).exits(2);
    Process::start(&["catalog", "import", &copy, "--data", &data]).exits(0);

    let restored = files.start(&["up", "--auth", "--data", &data]);
    assert_eq!(admin.at(&restored).run(&["token", "list"]), admin.run(&["token", "list"]));
    let taken = admin.at(&restored).publish("ticks", "a", "site = 'a'", "n\n").exits(1);
    assert_line(&taken.stderr, &["belongs to another token"]);
}
