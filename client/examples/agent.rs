//! An agent: publishes ten made-up load readings for one host.
//!
//! `cargo run -p streamgrid-client --example agent -- [ADDR]`

use std::{env, time::Duration};

use streamgrid_client::{Client, Error};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let address = env::args().nth(1).unwrap_or("127.0.0.1:7654".to_owned());
    let client = Client::connect(address).await?;
    client
        .execute("CREATE TABLE IF NOT EXISTS cpu (host TEXT, load DOUBLE, PRIMARY KEY (host))")
        .await?;

    // The view supplies `host`, and the node stamps each row with the time.
    let publisher = client.publisher("cpu").name("rust-agent").view("host = 'rust'");
    let mut publisher = publisher.columns(["load"]).open().await?;
    for tenths in 0..10 {
        let load = f64::from(tenths) / 10.0;
        publisher.publish(&[load.into()]).await?;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    // This fails unless every row was stored.
    publisher.close().await
}
