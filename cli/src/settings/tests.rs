use std::fs;

use super::{environment::variable, options::Options};
use crate::args::Args;

/// The settings that are not defaults, as `name value origin`, or else the error.
fn read(line: &str, variables: &[(&str, &str)], file: &str) -> Result<Vec<String>, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("grid.toml");
    fs::write(&path, file).unwrap();
    let config = ("STREAMGRID_CONFIG", path.to_str().unwrap());
    let environment = variables.iter().copied().chain([config]).collect();
    let line = ["streamgrid"].into_iter().chain(line.split(' ')).map(Into::into).collect();
    let tidy = |text: String| text.replace(directory.path().to_str().unwrap(), "DIR");

    let args = Args::read(line, &environment).map_err(|error| tidy(error.to_string()))?;
    let table = tidy(args.settings.table());
    let rows = table.lines().skip(2).map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
    let rows = rows.filter(|it| !it.ends_with("default") && !it.starts_with("config"));
    Ok(rows.chain(args.settings.warnings).collect())
}

#[test]
fn a_flag_is_over_a_variable_which_is_over_the_file() {
    let file = "name = 'file'\nlisten = 'file:1'\nadvertise = 'file:2'";
    let variables = [("STREAMGRID_NAME", "variable"), ("STREAMGRID_LISTEN", "variable:1\r")];
    let expected =
        ["advertise file:2 DIR/grid.toml:3", "listen variable:1 STREAMGRID_LISTEN", "name n flag"];
    for line in ["up --name n", "check up --name n"] {
        assert_eq!(read(line, &variables, file).unwrap(), expected);
    }
}

#[test]
fn a_higher_layer_overrides_what_it_rules_out() {
    assert_eq!(read("up --memory", &[], "data = 'd'").unwrap(), ["memory true flag"]);
    assert_eq!(read("up --data d", &[], "memory = true").unwrap(), ["data d flag"]);
    assert_eq!(
        read("up", &[("STREAMGRID_MEMORY", "No")], "data = 'd'").unwrap(),
        ["data DIR/d DIR/grid.toml:1", "memory false STREAMGRID_MEMORY"]
    );
    assert_eq!(
        read("up", &[], "memory = true\ndata = 'd'").unwrap_err(),
        "error: DIR/grid.toml:2: data cannot be used with memory (DIR/grid.toml:1)\n"
    );
}

#[test]
fn a_list_comes_whole_from_one_layer() {
    let file = "registry = ['a:1', 'b:1']";
    assert_eq!(read("node", &[], file).unwrap(), ["registry a:1,b:1 DIR/grid.toml:1"]);
    assert_eq!(
        read("node", &[("STREAMGRID_REGISTRY", "c:1, d:1")], file).unwrap(),
        ["registry c:1,d:1 STREAMGRID_REGISTRY"]
    );
    assert_eq!(read("node --registry e:1", &[], file).unwrap(), ["registry e:1 flag"]);
    assert!(read("node", &[], "registry = []").unwrap_err().contains("--registry"));
}

#[test]
fn the_global_options_are_settings_too_and_no_secret_is_shown() {
    let file = "registry = 'x://me:secret@a:1'\ntls-ca = '/ca.pem'\ntoken-file = 'node.token'";
    let registry = "registry x://(hidden)@a:1 DIR/grid.toml:1";
    assert_eq!(
        read("--tls-ca own.pem node", &[], file).unwrap(),
        [registry, "tls-ca own.pem flag", "token-file DIR/node.token DIR/grid.toml:3"]
    );
    assert_eq!(
        read("node", &[("STREAMGRID_TOKEN", "sg_secret")], file).unwrap(),
        [registry, "tls-ca /ca.pem DIR/grid.toml:2", "token (hidden) STREAMGRID_TOKEN"]
    );
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let found = read("up", &[], "\u{feff}# ours\r\n\r\nname = \"--n\"\r\n").unwrap();
    assert_eq!(found, ["name --n DIR/grid.toml:3"]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (mistake, cause) in [
        ("lisen = 'a:1'", "`lisen` is not a setting of `up`; did you mean `listen`?"),
        ("tls_key = 'k'", "did you mean `tls-key`?"),
        ("registry = 'a:1'", "`registry` is not a setting of `up`"),
        ("config = 'other.toml'", "`config` is not a setting"),
        ("token = 'sg_secret'", "set token-file, or STREAMGRID_TOKEN"),
        ("token = sg_secret", "this is not TOML"),
        ("[node]", "no sections"),
        ("name = 'again'", "duplicate key"),
        ("listen = ['a:1']", "listen takes one value"),
        ("advertise = true", "advertise takes text"),
        ("memory = 'maybe'", "memory is either true or false"),
        ("query-memory = 12", "the least is 1MiB"),
        ("log-format = 'xml'", "text, json"),
        ("data = ''", "a value is required"),
        ("data = '~/grid'", "write data in full"),
    ] {
        let error = read("up", &[], &format!("name = 'n'\n{mistake}")).unwrap_err();
        assert!(error.starts_with("error: DIR/grid.toml:2: ") && error.contains(cause), "{error}");
        assert!(!error.contains("secret"), "{error}");
    }
    let error = read("up", &[("STREAMGRID_QUERY_MEMORY", "lots")], "").unwrap_err();
    assert!(error.starts_with("error: STREAMGRID_QUERY_MEMORY: invalid value 'lots'"), "{error}");
}

#[test]
fn other_variables_do_no_harm_and_a_misspelt_one_draws_a_warning() {
    let variables = [
        ("STREAMGRID_PORT", "tcp://10.0.0.1:7654"),
        ("STREAMGRID_REGISTRY_PORT", "tcp://10.0.0.1:7655"),
        ("STREAMGRID_REGISTRY_SERVICE_HOST", "10.0.0.1"),
        ("STREAMGRID_SERVER", "a:1"),
        ("STREAMGRID_DATA", ""),
        ("STREAMGRID_LISTNE", "a:1"),
    ];
    let warning = "STREAMGRID_LISTNE is not a setting; did you mean STREAMGRID_LISTEN?";
    assert_eq!(
        read("node --registry a:1", &variables, "").unwrap(),
        ["registry a:1 flag", warning]
    );
}

#[test]
fn every_option_has_a_variable_that_is_ours_alone() {
    let mut parser = Args::parser();
    parser.build();
    for server in ["up", "registry", "node"] {
        for (name, option) in Options::of(parser.find_subcommand(server).unwrap()).all() {
            let variable = variable(name);
            assert!(option.get_env().is_none_or(|own| *own == *variable), "{variable}");
            let is_a_services = ["_PORT", "_SERVICE_HOST"].iter().any(|it| variable.ends_with(it));
            assert!(!is_a_services, "Kubernetes may set {variable}");
        }
    }
}
