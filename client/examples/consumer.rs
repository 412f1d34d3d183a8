//! A consumer: prints the high loads, from the oldest that is retained, for ever or up to a count.
//!
//! `cargo run -p streamgrid-client --example consumer -- [ADDR [COUNT]]`

use std::{env, error::Error};

use streamgrid_client::{Client, Event, Start, Value};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = env::args().nth(1).unwrap_or("127.0.0.1:7654".to_owned());
    let count = env::args().nth(2).map_or(Ok(u64::MAX), |count| count.parse())?;

    let client = Client::connect(address).await?;
    let sql = "SELECT host, load * 100 AS percent FROM cpu WHERE load > 0.75";
    let mut subscription =
        client.subscription(sql).start(Start::Earliest).limit(count).open().await?;
    while let Some(event) = subscription.next().await? {
        match event {
            Event::Rows(rows) => {
                for row in rows.iter() {
                    if let (Some(Value::Text(host)), Some(Value::Double(percent))) =
                        (row.named("host"), row.named("percent"))
                    {
                        println!("{host} is at {percent:.0}%");
                    }
                }
            }
            // Rows are delayed or lost: silence alone would look like a quiet grid.
            Event::Notice(notice) => eprintln!("notice: {notice}"),
            Event::Connection(change) => eprintln!("{change}"),
            _ => {}
        }
    }
    Ok(())
}
