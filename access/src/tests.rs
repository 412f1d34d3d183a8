use std::{collections::BTreeMap, sync::Arc};

use streamgrid_model::{Schema, Table, Timestamp, sql};
use streamgrid_proto::{
    Secret,
    peer::HashedToken,
    v1::{Grant, Rights, Token},
};
use uuid::Uuid;

use super::*;

const NOW: Timestamp = Timestamp::from_nanos(100);

fn schema() -> Schema {
    let mut schema = Schema::default();
    for (id, create) in (1..).zip([
        "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, PRIMARY KEY (site, host))",
        "CREATE TABLE pay (who TEXT PRIMARY KEY, sum BIGINT)",
    ]) {
        let Ok(sql::Statement::CreateTable { table, .. }) = sql::statement(create, &schema) else {
            panic!("not a table")
        };
        schema.insert(Arc::new(Table { id: Uuid::from_u128(id), ..table }));
    }
    schema
}

fn rights(read: &[&str], write: &[&str]) -> Rights {
    let grant = |text: &&str| {
        let (table, condition) = text.split_once(':').unwrap_or((text, ""));
        Grant { table: table.into(), condition: condition.into() }
    };
    let [read, write] = [read, write].map(|grants| grants.iter().map(grant).collect());
    Rights { read, write, ..Rights::default() }
}

fn tokens(secret: &Secret, token: Token) -> Tokens {
    let name = token.name.clone();
    Arc::new(BTreeMap::from([(name, HashedToken { hash: secret.hash(), token: Some(token) })]))
}

fn caller(rights: Rights) -> Caller {
    let (keyring, secret) = (Keyring::default(), Secret::generate());
    let token = Token { name: "t".into(), rights: Some(rights), ..Token::default() };
    keyring.follow(&tokens(&secret, token));
    keyring.admit(Some(secret), NOW).unwrap()
}

#[test]
fn a_token_holds_until_it_expires_or_leaves_the_list() {
    let (keyring, secret) = (Keyring::default(), Secret::generate());
    let admit = |secret: &Secret, now| keyring.admit(Some(secret.clone()), now);
    assert_eq!(admit(&secret, NOW).unwrap_err(), Refusal::NoTokens);

    let token = Token { name: "t".into(), expires: Some(101), ..Token::default() };
    keyring.follow(&tokens(&secret, token.clone()));
    let Tenure { revoked, expires, .. } = admit(&secret, NOW).unwrap().tenure().unwrap();
    let end = expires.unwrap();
    assert_eq!(admit(&secret, end).unwrap_err(), Refusal::Expired("t".into(), end));
    assert_eq!(admit(&Secret::generate(), NOW).unwrap_err(), Refusal::Unknown);
    assert_eq!(keyring.admit(None, NOW).unwrap_err(), Refusal::Missing);

    keyring.follow(&tokens(&secret, token.clone()));
    assert!(!revoked.is_cancelled());
    keyring.follow(&tokens(&Secret::generate(), token));
    assert!(revoked.is_cancelled());
    assert_eq!(admit(&secret, NOW).unwrap_err(), Refusal::Unknown);
}

#[test]
fn a_fence_comes_first_in_every_scan() {
    let filter = |read: &[&str], query: &str| {
        let select = sql::query(query, &caller(rights(read, &[])).readable(schema()));
        let select = select.map_err(|error| error.kind())?.plan;
        let (mut plan, table, mut filters) = (&select, select.tables()[0], Vec::new());
        while let Some(input) = plan.inputs.first() {
            if let streamgrid_model::plan::Operator::Filter(it) = &plan.operator {
                filters.insert(0, it.sql(table).to_string());
            }
            plan = input;
        }
        Ok::<_, sql::SqlErrorKind>(filters.join("; "))
    };
    let busy = "SELECT * FROM cpu WHERE load > 1";
    for (read, query, wanted) in [
        (&["cpu"][..], busy, "load > 1"),
        (&["*"], busy, "load > 1"),
        (&["cpu:site = 'a'", "cpu"], busy, "load > 1"),
        (&["cpu:site = 'a'"], busy, "site = 'a'; load > 1"),
        (&["cpu:site = 'a' -- x", "cpu:host = 'h'"], busy, "site = 'a' OR host = 'h'; load > 1"),
        (
            &["cpu:site = 'a'"],
            "SELECT * FROM cpu WHERE site = 'a' AND load > 1",
            "site = 'a' AND load > 1",
        ),
        (
            &["cpu:site = 'a'"],
            "SELECT * FROM cpu WHERE site = 'a' OR load > 1",
            "site = 'a'; site = 'a' OR load > 1",
        ),
    ] {
        assert_eq!(filter(read, query).unwrap(), wanted, "{read:?}");
    }
    // As after the table was made anew with other columns.
    for read in ["pay", "CPU", "cpu:rack = 1", "cpu: ", "cpu:FALSE"] {
        assert_eq!(filter(&[read], busy), Err(sql::SqlErrorKind::Forbidden), "{read}");
    }
}

#[test]
fn a_view_must_entail_the_grants_together() {
    let schema = schema();
    let allows = |write: &[&str], table, view| {
        let table = schema.named(table).unwrap();
        let view = sql::producer_view(view, table).unwrap().condition;
        caller(rights(&["*"], write)).check_view(table, &view).is_ok()
    };
    assert!(allows(&["cpu"], "cpu", ""));
    assert!(allows(&["cpu:site = 'a'"], "cpu", "site = 'a' AND host = 'h'"));
    assert!(allows(&["cpu:site = 'a'", "*:site = 'b'"], "cpu", "site IN ('a', 'b')"));
    assert!(!allows(&["cpu:site = 'a'"], "cpu", ""));
    assert!(!allows(&["cpu:site = 'a'"], "cpu", "site = 'a' OR host = 'h'"));
    assert!(!allows(&["cpu"], "pay", ""));
    assert!(!allows(&["*:site = 'a'"], "pay", ""));
    assert!(!allows(&["cpu:-- nothing"], "cpu", ""));
    assert!(!allows(&[], "cpu", ""));
}

#[test]
fn rights_are_checked_when_they_are_given() {
    let mut given = rights(&["CPU:load > 1", "later:n = 1"], &["*:site = 'a'"]);
    assert_eq!(settle(&mut given, &schema()).unwrap(), ["later"]);
    assert_eq!(describe(&given), "--read cpu:load > 1 --read later:n = 1 --write *:site = 'a'");

    for (mut given, reason) in [
        (Rights::default(), "at least one right"),
        (Rights { admin: true, ..rights(&["cpu"], &[]) }, "no other right"),
        (rights(&["*:site = 'a'"], &[]), "name the tables"),
        (rights(&[":site = 'a'"], &[]), "the name of a table"),
        (rights(&["cpu:sight = 'a'"], &[]), "no column `sight`"),
        (rights(&["cpu:upper(site) = 'A'"], &[]), "cannot contain"),
        (rights(&["later:site = "], &[]), "in the grant on later"),
        (rights(&[], &["cpu:load > 1"]), "only key columns"),
        (rights(&[], &["cpu: "]), "in the grant on cpu"),
    ] {
        let error = settle(&mut given, &schema()).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
