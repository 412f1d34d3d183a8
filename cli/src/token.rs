//! `token`: who may do what.

use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use streamgrid_model::{DataType, Field, Timestamp, Value};
use streamgrid_proto::v1::{self, Grant, Rights};

use crate::{
    Done,
    output::{RowOptions, note, print, printable},
    reconnect::duration,
    remote::Remote,
    server::Server,
};

#[derive(Debug, Subcommand)]
pub(crate) enum Token {
    /// Make a token and print it. The grid keeps only its hash
    Create(Create),
    /// Forget a token, and end the calls that carry it
    Revoke {
        /// The token's name, or the token itself
        name: String,
    },
    /// List the tokens and their rights
    List(RowOptions),
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("rights").required(true).multiple(true))]
pub(crate) struct Create {
    /// Names it in the log. The producers that it creates belong to this name
    name: String,
    /// Allow everything
    #[arg(long, group = "rights", conflicts_with_all = ["read", "write", "node", "metrics"])]
    admin: bool,
    /// Allow queries on a table's rows, or on those that satisfy the condition; * for every table
    #[arg(long, group = "rights", value_name = "TABLE[:CONDITION]", value_parser = grant)]
    read: Vec<Grant>,
    /// Allow producers on a table, or those whose views entail the condition; * for every table
    #[arg(long, group = "rights", value_name = "TABLE[:CONDITION]", value_parser = grant)]
    write: Vec<Grant>,
    /// Allow joining as a node, through which any rows may pass
    #[arg(long, group = "rights")]
    node: bool,
    /// Allow reading /metrics
    #[arg(long, group = "rights")]
    metrics: bool,
    /// For how long it holds, such as 12h or 90d
    #[arg(long, value_name = "DURATION", default_value = "forever", value_parser = duration)]
    expires_in: Duration,
}

impl Token {
    pub(crate) async fn run(self, server: &Server) -> Result<Done> {
        let remote = Remote::connect(server).await?;
        match self {
            Self::Create(create) => create.run(&remote).await?,
            Self::List(rows) => list(&remote, rows).await?,
            Self::Revoke { name } => {
                let revoked = remote.admin().revoke_token(v1::RevokeTokenRequest { name }).await;
                let v1::RevokeTokenResponse { name, unconfirmed_nodes: nodes } =
                    remote.answer(revoked)?;
                note(format_args!("revoked token {}", printable(&name)));
                if !nodes.is_empty() {
                    let nodes = nodes.join(", ");
                    note(format_args!(
                        "these nodes take it until they hear from the registry: {nodes}"
                    ));
                    return Ok(Done::InPart);
                }
            }
        }
        Ok(Done::Fully)
    }
}

impl Create {
    async fn run(self, remote: &Remote) -> Result<()> {
        let Self { name, admin, read, write, node, metrics, expires_in } = self;
        let rights = Some(Rights { admin, node, metrics, read, write });
        let request = v1::CreateTokenRequest {
            name,
            rights,
            lifetime: expires_in.as_nanos().try_into().ok(),
        };
        let created = remote.answer(remote.admin().create_token(request).await)?;
        for table in &created.unknown_tables {
            let table = printable(table);
            note(format_args!(
                "hint: there is no table {table} yet; the grant holds once there is one that it fits"
            ));
        }
        print(format_args!("{}\n", created.secret))
    }
}

async fn list(remote: &Remote, rows: RowOptions) -> Result<()> {
    let tokens = remote.answer(remote.admin().list_tokens(v1::ListTokensRequest {}).await)?.tokens;
    let (text, time) = (DataType::Text, DataType::Timestamp);
    let columns = [("name", text), ("rights", text), ("created", time), ("expires", time)];
    let values = tokens.iter().map(|token| {
        let rights = token.rights.as_ref().map(streamgrid_access::describe);
        let [created, expires] =
            [Some(token.created), token.expires].map(|it| it.map(Timestamp::from_nanos));
        [Value::from(&token.name), rights.into(), created.into(), expires.into()]
    });
    rows.print(&columns.map(|(name, data_type)| Field::new(name, data_type)), values)
}

/// A name in double quotes may have a colon in it.
fn grant(text: &str) -> Result<Grant, &'static str> {
    let text = text.trim();
    let (table, rest) = match text.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"').ok_or("the table's name lacks its closing quote")?,
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    // An unset variable after the colon must not open the whole table.
    let condition = match rest.trim_start().strip_prefix(':').map(str::trim) {
        None if rest.is_empty() => "",
        Some(condition) if !condition.is_empty() => condition,
        _ => return Err("write TABLE, or TABLE:CONDITION as in \"cpu:site = 'a'\""),
    };
    Ok(Grant { table: table.trim().into(), condition: condition.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_is_split_at_its_first_colon() {
        for (text, table, condition) in [
            ("cpu", "cpu", ""),
            (" cpu : site = 'a:b' ", "cpu", "site = 'a:b'"),
            (r#""a:b":"from" = 'x'"#, "a:b", r#""from" = 'x'"#),
        ] {
            assert_eq!(grant(text), Ok(Grant { table: table.into(), condition: condition.into() }));
        }
        for text in ["cpu:", "cpu: ", "\"cpu", "\"cpu\" x"] {
            assert!(grant(text).is_err(), "{text}");
        }
    }
}
