//! `demo`: the example from Gray and Nutt's paper on republishers, on loopback sockets.

mod audit;
mod load;
mod probes;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use streamgrid_client::Client;
use streamgrid_model::{DataType, Field, Value};
use streamgrid_node::{NodeConfig, RegistryConfig, Server};

use crate::{
    explain,
    output::{Table, print},
    remote::Remote,
    topology::tree,
};
use audit::Audit;
use load::{Load, QUERIES, Tally};
use probes::{CREATE_TABLE, INTERVAL, SENSORS};

const NODES: [&str; 3] = ["n1", "n2", "n3"];

#[derive(Debug, Args)]
pub(crate) struct Demo {
    /// How long to publish
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=86_400))]
    seconds: u32,
}

impl Demo {
    pub(crate) async fn run(self) -> Result<()> {
        let registry = Server::registry(RegistryConfig::default()).await?;
        let (mut servers, mut nodes) = (Vec::new(), Vec::new());
        for name in NODES {
            let config = NodeConfig { name: Some(name.into()), ..NodeConfig::default() };
            let server = Server::node(config, vec![registry.address().to_string()]).await?;
            let address = server.address().to_string();
            nodes.push(Remote::new(Client::connect(&address).await?, address));
            servers.push(server);
        }
        let rate = SENSORS.len() as f64 / INTERVAL.as_secs_f64();
        print(format_args!(
            "A registry and three nodes are running on loopback sockets. Four producers\n\
             publish {rate:.0} generated network probes a second, and two consumers read them.\n\
             Below each reader are its sources; ↑ marks one that is drawn above.\n\n\
             The console is at http://{}/ for {} s (--seconds gives you longer).\n",
            servers[0].address(),
            self.seconds,
        ))?;

        let tallies = self.rearrange_under_load(&nodes).await?;
        for server in servers.into_iter().chain([registry]) {
            server.shutdown().await;
        }
        report(&tallies)
    }

    async fn rearrange_under_load(&self, nodes: &[Remote]) -> Result<Vec<Tally>> {
        let admin = &nodes[0];
        admin.client.execute(CREATE_TABLE).await?;
        for (name, sql, node) in [
            ("R1", r#"SELECT * FROM ntp WHERE "from" = 'hw'"#, "n1"),
            ("R2", r#"SELECT * FROM ntp WHERE "from" = 'ral'"#, "n2"),
            ("R3", "SELECT * FROM ntp", "n3"),
        ] {
            admin.add_republisher(name, sql, Some(node)).await?;
        }
        let load = Load::start(nodes).await?;
        let stage = Duration::from_secs(self.seconds.into()) / 3;

        show(admin, &load, "1. The republishers have arranged themselves by their views.").await?;
        tokio::time::sleep(stage).await;

        // Someone at the console may have made these changes already.
        if !has_publisher(admin, "R4").await? {
            admin
                .add_republisher("R4", "SELECT * FROM ntp WHERE tool = 'ping'", Some("n2"))
                .await?;
        }
        show(admin, &load, "2. R4 is added while rows flow. R3 takes from it what is left.")
            .await?;
        tokio::time::sleep(stage).await;

        if has_publisher(admin, "R1").await? {
            admin.remove_republisher("R1").await?;
        }
        show(admin, &load, "3. R1 is removed. R4 and S1 fill its place, and C moves to R3.")
            .await?;
        tokio::time::sleep(stage).await;

        load.finish().await
    }
}

async fn has_publisher(admin: &Remote, name: &str) -> Result<bool> {
    Ok(admin.topology(false).await?.publishers.iter().any(|publisher| publisher.name == name))
}

/// Draws the hierarchy as the registry reports it.
async fn show(admin: &Remote, load: &Load, caption: &str) -> Result<()> {
    let mut grid = admin.topology(false).await?;
    // A leg that its consumers share is beside the point here.
    grid.consumers.retain(|consumer| load.alias(&consumer.name) != consumer.name);
    for consumer in &mut grid.consumers {
        consumer.name = load.alias(&consumer.name).to_owned();
    }
    grid.consumers.sort_by(|a, b| a.name.cmp(&b.name));
    let tree = tree(&grid);
    let (_title, drawing) = tree.split_once('\n').unwrap_or_default();

    let [c, _] = QUERIES;
    let plan = admin.explain(c.sql).await?;
    let classes = explain::classes(&plan.scans.first().context("C has no plan")?.classes);
    print(format_args!("\n{caption}\n\n{drawing}\n  Republishers that can serve C: {classes}\n"))
}

fn report(tallies: &[Tally]) -> Result<()> {
    let counts = ["published", "received", "out of place", "gaps"];
    let mut columns = vec![Field::new("consumer", DataType::Text)];
    columns.extend(counts.map(|name| Field::new(name, DataType::BigInt)));
    let rows = tallies.iter().map(|Tally { name, published, audit }| {
        let Audit { received, misplaced, gaps, .. } = audit;
        let counts = [published, received, misplaced, gaps].map(|n| n.to_string().into());
        [Value::from(*name)].into_iter().chain(counts)
    });
    let table = Table::new(&columns).render(rows);
    let table: String = table.lines().map(|line| format!("  {line}\n")).collect();
    print(format_args!(
        "\n4. Each row received was compared with the one published.\n\n{table}\n"
    ))?;

    let exact = tallies.iter().all(|tally| tally.audit.is_exactly(tally.published));
    ensure!(exact, "the consumers did not receive exactly what was published");
    print("Every row arrived exactly once, in its producer's order.\n")
}
