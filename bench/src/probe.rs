//! The rows that every system carries. The Zenoh peer has this file too, so it needs nothing of Streamgrid.

use std::io::Write;

use anyhow::{Context, Result, ensure};

pub(crate) const TABLE: &str = r#"CREATE TABLE ntp (
    "from" TEXT, "to" TEXT, tool TEXT, psize BIGINT, latency DOUBLE, n BIGINT, ts TIMESTAMP,
    PRIMARY KEY ("from", "to", tool, psize))"#;

/// Latencies are spread evenly from 0 up to this.
pub(crate) const MAX_LATENCY: f64 = (1_u64 << 32) as f64 / 1e8;

pub(crate) static SITES: [&str; 4] = ["edinburgh", "didcot", "geneva", "bologna"];
pub(crate) static TOOLS: [&str; 3] = ["ping", "udpmon", "iperf"];

/// A network measurement of seven fields, about 60 bytes. All of it follows from its number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Probe<'a> {
    pub(crate) from: &'a str,
    pub(crate) to: &'a str,
    pub(crate) tool: &'a str,
    pub(crate) psize: i64,
    pub(crate) latency: f64,
    pub(crate) n: i64,
    pub(crate) ts: i64,
}

impl<'a> Probe<'a> {
    pub(crate) fn nth(n: u64) -> Self {
        let noise = n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        Self {
            from: SITES[noise as usize % 4],
            to: SITES[(noise >> 2) as usize % 4],
            tool: TOOLS[(noise >> 4) as usize % 3],
            psize: 64 << ((noise >> 12) % 6),
            latency: noise as f64 / 1e8,
            n: n.cast_signed(),
            ts: 1_700_000_000_000_000_000 + n.cast_signed() * 1000,
        }
    }

    /// Takes the first of some [encoded](Self::encode) probes.
    pub(crate) fn decode(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut text = || {
            let length = *bytes.split_off_first()?;
            str::from_utf8(bytes.split_off(..length.into())?).ok()
        };
        let (from, to, tool) = (text()?, text()?, text()?);
        let mut number = || Some(i64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?));
        let (psize, latency, n, ts) = (number()?, number()?, number()?, number()?);
        Some(Self {
            from,
            to,
            tool,
            psize,
            latency: f64::from_bits(latency.cast_unsigned()),
            n,
            ts,
        })
    }

    /// Checks that a message begins with this probe, in every field, and takes that off it.
    pub(crate) fn check_message(&self, message: &mut &[u8]) -> Result<()> {
        let found = Probe::decode(message);
        ensure!(found.as_ref() == Some(self), "expected {self:?}, received {found:?}");
        Ok(())
    }

    /// That of an [encoded](Self::encode) probe, without a look at the rest.
    pub(crate) fn latency_in(encoded: &[u8]) -> Result<f64> {
        let bytes = encoded.last_chunk::<24>().and_then(|numbers| numbers.first_chunk());
        Ok(f64::from_le_bytes(*bytes.context("a probe is cut short")?))
    }

    /// The cheapest encoding there is, so that a broker's client spends no time on it.
    pub(crate) fn encode(&self, into: &mut Vec<u8>) -> std::io::Result<()> {
        for text in [self.from, self.to, self.tool] {
            into.write_all(&[text.len() as u8])?;
            into.write_all(text.as_bytes())?;
        }
        let numbers = [self.psize, self.latency.to_bits().cast_signed(), self.n, self.ts];
        into.write_all(numbers.map(i64::to_le_bytes).as_flattened())
    }
}
