//! A segment is a sequence of records:
//!
//! ```text
//! summary length │ payload length │ summary CRC │ payload CRC │ header CRC │ summary │ payload
//! ```
//!
//! The five numbers are 32-bit little-endian. The header's CRC also covers the record's offset, so a
//! reader that has met damage can search for the next record, and cannot be misled by a stray copy.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use prost::Message;
use streamgrid_proto::store;

use crate::file::has_checksum;

const HEADER: usize = 20;

/// Encodes into `bytes` a record that is valid at this `offset`.
pub(super) fn encode(
    summary: &store::Summary,
    payload: &store::Payload,
    offset: u64,
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    bytes.clear();
    bytes.resize(HEADER, 0);
    summary.encode(bytes)?;
    let middle = bytes.len() - HEADER;
    payload.encode(bytes)?;
    let (header, body) = bytes.split_at_mut(HEADER);
    let (summary, payload) = body.split_at(middle);
    let length = |part: &[u8]| u32::try_from(part.len()).map_err(io::Error::other);
    let words =
        [length(summary)?, length(payload)?, crc32fast::hash(summary), crc32fast::hash(payload)];
    header[..HEADER - 4].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    let sum = crc32fast::hash(&signed(header, offset));
    header[HEADER - 4..].copy_from_slice(&sum.to_le_bytes());
    Ok(())
}

/// What a header's CRC covers.
fn signed(header: &[u8], offset: u64) -> [u8; HEADER + 4] {
    let mut signed = [0; HEADER + 4];
    signed[..HEADER - 4].copy_from_slice(&header[..HEADER - 4]);
    signed[HEADER - 4..].copy_from_slice(&offset.to_le_bytes());
    signed
}

/// A record whose payload has not been read.
#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) offset: u64,
    pub(crate) summary: store::Summary,
    /// Bytes before it could not be read.
    pub(crate) follows_damage: bool,
    payload_length: u32,
    payload_sum: u32,
}

/// Reads the records of a segment in order, and steps over what is damaged.
#[derive(Debug)]
pub(crate) struct Records<R> {
    input: BufReader<R>,
    /// Where `input` is.
    position: u64,
    length: u64,
    /// The end of the last record whose header was sound. What follows the last of all is a torn tail.
    pub(super) end: u64,
    /// The summary of a record since the last one returned was damaged.
    pub(super) damaged: bool,
    buffer: Vec<u8>,
}

impl<R: Read + Seek> Records<R> {
    /// From the record at `offset` on.
    pub(crate) fn new(mut input: R, offset: u64) -> io::Result<Self> {
        let length = input.seek(SeekFrom::End(0))?;
        Ok(Self {
            input: BufReader::with_capacity(64 << 10, input),
            position: length,
            length,
            end: offset.min(length),
            damaged: false,
            buffer: Vec::new(),
        })
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Record>> {
        let mut offset = self.end;
        while self.length - offset >= HEADER as u64 {
            let header = self.read(offset, HEADER)?;
            let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
            let [summary_length, payload_length, summary_sum, payload_sum, sum] =
                std::array::from_fn(word);
            let body = offset + HEADER as u64;
            let end = body + u64::from(summary_length) + u64::from(payload_length);
            let signed = signed(header, offset);
            if summary_length == 0 || end > self.length || !has_checksum(&signed, sum) {
                offset += 1;
                continue;
            }
            self.damaged |= offset > self.end;
            self.end = end;
            let bytes = self.read(body, summary_length as usize)?;
            if has_checksum(bytes, summary_sum)
                && let Ok(summary) = store::Summary::decode(bytes)
            {
                let follows_damage = std::mem::take(&mut self.damaged);
                return Ok(Some(Record {
                    offset,
                    summary,
                    follows_damage,
                    payload_length,
                    payload_sum,
                }));
            }
            (self.damaged, offset) = (true, end);
        }
        Ok(None)
    }

    /// The payload of the record last returned, unless it is damaged.
    pub(crate) fn payload(&mut self, record: &Record) -> io::Result<Option<&[u8]>> {
        let length = record.payload_length;
        let bytes = self.read(self.end - u64::from(length), length as usize)?;
        Ok(has_checksum(bytes, record.payload_sum).then_some(bytes))
    }

    fn read(&mut self, offset: u64, length: usize) -> io::Result<&[u8]> {
        self.input.seek_relative(offset.wrapping_sub(self.position).cast_signed())?;
        self.buffer.resize(length, 0);
        self.input.read_exact(&mut self.buffer)?;
        self.position = offset + length as u64;
        Ok(&self.buffer)
    }
}
