//! A Zenoh router on loopback, and a publisher and a subscriber that are its clients.

#[path = "../../src/pace.rs"]
mod pace;
#[allow(dead_code, reason = "other peers need more of it")]
#[path = "../../src/probe.rs"]
mod probe;

use std::{
    net::TcpListener,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, bail, ensure};
use probe::{Probe, SITES, TOOLS};
use zenoh::{Config, Session, Wait, qos::CongestionControl};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["version"] => println!("{}", zenoh::GIT_VERSION),
        ["route", scenario] => {
            let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
            let _router = open("router", "listen", &address, scenario == "latency")?;
            println!("listening on {address}");
            loop {
                thread::park();
            }
        }
        ["measure", scenario, router, rows] => {
            measure(router, rows.parse()?, scenario == "latency")?
        }
        _ => bail!("this is run by streamgrid-bench"),
    }
    Ok(())
}

/// Nothing is scouted for. Where latency counts, it has the transport that Zenoh offers for that.
fn open(mode: &str, verb: &str, address: &str, is_paced: bool) -> Result<Session> {
    let config = format!(
        r#"{{ mode: "{mode}", {verb}: {{ endpoints: ["tcp/{address}"] }},
              scouting: {{ multicast: {{ enabled: false }}, gossip: {{ enabled: false }} }},
              timestamping: {{ enabled: false }},
              transport: {{ unicast: {{ lowlatency: {is_paced}, qos: {{ enabled: {} }} }} }} }}"#,
        !is_paced
    );
    zenoh::open(Config::from_json5(&config).map_err(Error::from_boxed)?)
        .wait()
        .map_err(Error::from_boxed)
}

/// Prints the rate; or if the rows are paced, the percentiles of their delays.
fn measure(router: &str, rows: u64, is_paced: bool) -> Result<()> {
    let client = || open("client", "connect", router, is_paced);
    let (sender, receiver, (done, outcome)) = (client()?, client()?, mpsc::sync_channel(1));
    let (mut n, mut received) = (0, Vec::with_capacity(if is_paced { rows as usize } else { 0 }));
    let subscriber = receiver.declare_subscriber("ntp/**").callback_mut(move |sample| {
        let checked = Probe::nth(n).check_message(&mut &*sample.payload().to_bytes());
        n += 1;
        if is_paced || n == rows {
            received.push(Instant::now());
        }
        if checked.is_err() || n == rows {
            _ = done.try_send(checked.map(|()| std::mem::take(&mut received)));
        }
    });
    let _subscriber = subscriber.wait().map_err(Error::from_boxed)?;

    // Twelve keys, as NATS has subjects. They are declared, so a message carries only a number for its key.
    let (mut publishers, began) = (Vec::new(), Instant::now());
    for (site, tool) in SITES.into_iter().flat_map(|site| TOOLS.map(|tool| (site, tool))) {
        let publisher = sender.declare_publisher(format!("ntp/{site}/{tool}"));
        let publisher = publisher.congestion_control(CongestionControl::Block).express(is_paced);
        let publisher = publisher.wait().map_err(Error::from_boxed)?;
        while !publisher.matching_status().wait().map_err(Error::from_boxed)?.matching() {
            ensure!(began.elapsed() < PATIENCE, "the publisher has not heard of the subscriber");
            thread::yield_now();
        }
        publishers.push(((site.as_ptr(), tool.as_ptr()), publisher));
    }
    let publish = |n| {
        let (probe, mut payload) = (Probe::nth(n), Vec::with_capacity(64));
        probe.encode(&mut payload)?;
        let key = (probe.from.as_ptr(), probe.tool.as_ptr());
        let (_, publisher) = publishers.iter().find(|(it, _)| *it == key).context("no such key")?;
        publisher.put(payload).wait().map_err(Error::from_boxed)
    };
    let wait = || outcome.recv_timeout(PATIENCE).context("rows are missing")?;

    if is_paced {
        let stamped = |n| {
            let sent = Instant::now();
            publish(n).map(|()| sent)
        };
        let sent = pace::ticks(rows).map(stamped).collect::<Result<Vec<_>>>()?;
        println!("{:?}", pace::percentiles(&sent, &wait()?));
    } else {
        let start = Instant::now();
        (0..rows).try_for_each(publish)?;
        println!("{}", rows as f64 / wait()?[0].duration_since(start).as_secs_f64());
    }
    Ok(())
}
