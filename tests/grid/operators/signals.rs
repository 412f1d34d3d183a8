//! Signals and synopses, from a WAV file to the results of another node.

use std::fs;

use super::*;
use crate::harness::{Grid, Signal, assert_line};

const LOUDNESS: &str =
    "SELECT channel, window_start, peak(sound) * 32768 AS loudest, signal_length(sound) AS n
    FROM REWINDOW(mics, ts, sound, '1 minute', '2 minutes')";

/// So many minutes of two channels at 10 Hz, in which each sample is its minute, plus 100 in the second channel.
fn wav(minutes: std::ops::Range<i16>) -> Vec<u8> {
    let samples = minutes.flat_map(|minute| [[minute, 100 + minute]; 600]).flatten();
    let data = Vec::from_iter(samples.flat_map(i16::to_le_bytes));
    let [all, size] = [36 + data.len(), data.len()].map(|it| (it as u32).to_le_bytes());
    let format = [16_u16, 0, 1, 2, 10, 0, 40, 0, 4, 16].map(u16::to_le_bytes);
    [b"RIFF", &all[..], b"WAVEfmt ", format.as_flattened(), b"data", &size, &data].concat()
}

fn record(node: &Server, minutes: std::ops::Range<i16>) {
    let directory = tempfile::tempdir().unwrap();
    let (path, start) =
        (directory.path().join("take.WAV"), minute(minutes.start.into()).to_string());
    fs::write(&path, wav(minutes)).unwrap();
    let options = ["--create", "--name", "recorder", "--start", &start];
    node.client(&[&["publish", "mics", path.to_str().unwrap()], &options[..]].concat()).exits(0);
}

/// The windows that begin in these minutes.
fn loudness(minutes: std::ops::Range<i64>) -> Vec<String> {
    let line = |minute: i64, channel: i64| {
        format!("{channel},00:{minute:02},{}.0,1200", 100 * channel + minute + 1)
    };
    minutes.flat_map(|minute| [0, 1].map(|channel| line(minute, channel))).collect()
}

#[test]
fn windows_of_a_signal_are_exact_through_a_republisher_a_crash_and_a_resume() {
    let Grid { nodes: [mut n1, mut n2, n3], registry: _registry } = Grid::start(CPU);
    record(&n1, 0..5);
    n1.add_republisher("hub", "SELECT * FROM mics", "n2");
    let whole = format!("{LOUDNESS} WHERE sound IS NOT NULL");
    let directory = tempfile::tempdir().unwrap();
    let place = directory.path().join("place");
    let options = ["--from", "earliest", "--resume", place.to_str().unwrap()];
    let first = start(&n3, &whole, &[&options[..], &["--limit", "3"]].concat()).exits(0);
    assert_eq!(lines(&first.stdout), loudness(0..2)[..3]);

    n1.sql(&format!("CREATE STREAM loud WITH (partitions = 2) AS {whole}"));
    let consumer = start(&n3, &whole, &options);
    record(&n1, 5..10);
    await_lines(&consumer, &Vec::from_iter(loudness(0..8)[3..].iter().map(String::as_str)));
    eventually(|| equal(sorted(ask(&n3, "SELECT * FROM loud")), sorted(loudness(0..8))));

    n2.stop(Signal::KILL);
    n1.stop(Signal::KILL);
    n1.start_again();
    record(&n1, 11..15);
    let after_gap = format!(
        "{LOUDNESS} WHERE channel = 0 AND window_start >= '{}' ORDER BY 2 LIMIT 4",
        minute(8)
    );
    assert_eq!(
        ask(&n3, &after_gap),
        ["0,00:08,9.0,1200", "0,00:09,,", "0,00:10,,", "0,00:11,12.0,1200"]
    );
    let wanted = [&loudness(0..9)[3..], &loudness(11..13)].concat();
    await_lines(&consumer, &Vec::from_iter(wanted.iter().map(String::as_str)));
}

#[test]
fn a_signal_is_printed_as_it_is_read_and_filtered_at_its_source() {
    let node = Server::start(&["up", "--memory"]);
    record(&node, 0..2);
    let loud = "SELECT * FROM mics WHERE rms(sound) > 0.001";
    assert_line(
        &node.client(&["explain", loud]).exits(0).stdout,
        &["recorder", "where rms(sound) > 0.001"],
    );
    let print = |sql, format| node.client(&["query", sql, "--format", format]).exits(0).stdout;
    assert_line(&print(loud, "table"), &["256 samples at 10 Hz from 2020-01-01T00:00:00Z"]);
    for format in ["csv", "jsonl"] {
        node.sql("CREATE TABLE copy (channel BIGINT PRIMARY KEY, sound SIGNAL)");
        let (text, agent) =
            (print(loud, format), node.client(&["publish", "copy", "--format", format]));
        agent.write(&text);
        agent.exits(0);
        assert_eq!(print("SELECT * FROM copy", format), text);
        node.sql("DROP TABLE copy");
    }
    assert_eq!(
        ask(&node, "SELECT count(*), sum(sample_value) * 32768 FROM SAMPLES(mics, sound)"),
        ["2400,121200.0"]
    );
}

#[test]
fn synopses_come_as_partials_and_huge_windows_keep_no_rows() {
    let Grid { nodes: [n1, _n2, n3], registry: _registry } = Grid::start(CPU);
    let agent = agent(&n1, "cpu", "load", "a");
    send(&agent, &Vec::from_iter((0..=400).map(|n| (n / 40, n % 50))));
    let sketches =
        "SELECT approx_count_distinct(load), approx_percentile(load, 1), reservoir_sample(host, 1)
        FROM TUMBLE(cpu, ts, '10 minutes') GROUP BY window_start";
    let sliding = "SELECT approx_count(*) FROM cpu [RANGE 365 DAYS SLIDE 5 MINUTES]";
    let consumers = [sketches, sliding].map(|sql| follow(&n3, sql, "earliest"));
    await_lines(&consumers[0], &[r#"50,49.0,"[""a""]""#]);
    await_lines(&consumers[1], &["+,0", "-,0", "+,200", "-,200", "+,400"]);
    let analyze = |sql| n3.client(&["explain", "--analyze", sql]).exits(0).stdout;
    assert_line(
        &analyze(sketches),
        &["pushdown", "approx_count_distinct(load)", "401 of 401 rows came as"],
    );
    assert_line(&analyze(sliding), &["in exponential histograms: Aggregate approx_count(*)"]);
}

#[test]
fn a_table_is_created_for_signals_in_json_and_in_csv() {
    let node = Server::up();
    let signal = r#"{"start":"2024-03-01T17:36:00Z","rate":8.0,"samples":[0.5,-2]}"#;
    let json = format!("{{\"mic\":\"a\",\"s\":{signal}}}\n");
    let csv = format!("mic,s\na,\"{}\"\n", signal.replace('"', "\"\""));
    for (format, text) in [("jsonl", json), ("csv", csv)] {
        let mut agent = node.client(&["publish", format, "--create", "--format", format]);
        agent.write(&text);
        agent.close_stdin();
        agent.exits(0);
        let query = format!("SELECT peak(s) AS top FROM {format}");
        assert_eq!(node.client(&["query", &query]).exits(0).stdout, "{\"top\":2.0}\n");
    }
}
