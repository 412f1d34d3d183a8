//! `/metrics`: this process's own figures, for Prometheus. It needs no other process.

use std::sync::Arc;

use axum::extract::State;
use streamgrid_registry::Census;
use streamgrid_stream::reporting;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{
    Vitals,
    exposition::{Exposition, labels},
};
use crate::host::Host;

pub(super) async fn metrics(State(vitals): State<Arc<Vitals>>) -> Exposition {
    let mut out = Exposition::default();
    let version = labels([("version", env!("CARGO_PKG_VERSION"))]);
    out.family("streamgrid_build_info", "gauge", "1, with the version.").add(&version, 1);
    out.family("streamgrid_ready", "gauge", "1 if /readyz says so, else 0.")
        .add("", u8::from(vitals.check_ready().is_ok()));
    of_requests(&mut out, &vitals);
    reporting(|| {
        of_process(&mut out);
        if let Some(host) = &vitals.host {
            of_node(&mut out, host);
        }
        if let Some(registry) = &vitals.registry {
            let (help, leads) = ("1 unless it is on standby.", registry.check_leading().is_ok());
            add(&mut out, "streamgrid_registry_leading", help, "", u8::from(leads));
            // A standby knows nothing of the grid, which is not the same as an empty one.
            if leads {
                of_registry(&mut out, registry.census());
            }
        }
    })
    .await;
    out
}

/// By Prometheus's convention, the names of counters, and no others, end in `_total`.
fn add(out: &mut Exposition, name: &str, help: &str, labels: &str, value: impl std::fmt::Display) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    out.family(name, kind, help).add(labels, value);
}

fn of_requests(out: &mut Exposition, vitals: &Vitals) {
    for ((route, status), requests) in vitals.requests.lock().clone() {
        let labels = labels([("code", status.to_string().as_str()), ("route", route)]);
        add(out, "streamgrid_http_requests_total", "HTTP requests.", &labels, requests.count);
        let (help, seconds) = ("The time until answers began.", requests.taken.as_secs_f64());
        add(out, "streamgrid_http_request_seconds_total", help, &labels, seconds);
    }
}

/// Under the names that Prometheus's own libraries use.
fn of_process(out: &mut Exposition) {
    let (Ok(pid), Ok(mut system)) = (sysinfo::get_current_pid(), System::new()) else { return };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    let Some(process) = system.process(pid) else { return };
    let seconds = process.accumulated_cpu_time() as f64 / 1000.0;
    add(out, "process_cpu_seconds_total", "User and system CPU time.", "", seconds);
    let count = |files: Option<usize>| files.map(|it| it as u64);
    for (name, help, value) in [
        ("process_resident_memory_bytes", "Resident memory.", Some(process.memory())),
        (
            "process_start_time_seconds",
            "When it started, in Unix time.",
            Some(process.start_time()),
        ),
        ("process_open_fds", "Open files and sockets.", count(process.open_files())),
        ("process_max_fds", "The most that it may open.", count(process.open_files_limit())),
    ] {
        value.into_iter().for_each(|value| add(out, name, help, "", value));
    }
}

fn of_node(out: &mut Exposition, host: &Host) {
    add(
        out,
        "streamgrid_node_info",
        "1, with the node's name.",
        &labels([("node", &*host.name)]),
        1,
    );
    for (table, totals) in host.totals() {
        let (labels, rows) = (labels([("table", &*table)]), totals.published);
        for (name, help, value) in [
            ("producers", "Producers on this node.", totals.producers),
            ("agents", "Agents that have a producer open.", rows.agents),
            ("republishers", "Republishers on this node.", totals.republishers),
            ("consumers", "Scans of this node's subscriptions.", totals.consumers),
            ("rows_received_total", "Rows that agents have sent.", rows.received),
            ("rows_rejected_total", "Those that were refused.", rows.rejected),
            ("rows_duplicate_total", "Those that had been sent before.", rows.duplicates),
            ("rows_stored_total", "Those that were stored.", rows.log.appended),
            ("rows_forwarded_total", "Rows that producers have sent onward.", rows.log.forwarded),
            ("rows_filtered_total", "Rows that their readers did not want.", rows.log.filtered),
            ("rows_expired_total", "Rows that producers have let go of.", rows.log.expired),
            ("rows_retained", "Rows that producers and republishers hold.", totals.retained),
            ("lag_rows", "Rows that their slowest reader has yet to look at.", totals.lag),
        ] {
            add(out, &format!("streamgrid_{name}"), help, &labels, value);
        }
    }
}

fn of_registry(out: &mut Exposition, census: Census) {
    for (name, help, value) in [
        ("nodes", "Nodes that the registry knows.", census.nodes),
        ("live_nodes", "Those that hold a lease.", census.live_nodes),
        ("tables", "Tables in the grid.", census.tables),
        ("producers", "Producers in the grid.", census.producers),
        ("republishers", "Republishers in the grid.", census.republishers),
        ("consumers", "Scans of the grid's subscriptions.", census.consumers),
    ] {
        add(out, &format!("streamgrid_registry_{name}"), help, "", value);
    }
}
