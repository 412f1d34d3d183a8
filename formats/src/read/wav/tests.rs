use streamgrid_model::{Schema, sql};

use super::*;
use crate::{Reader, Syntax};

const BY_CHANNEL: &str = "channel BIGINT PRIMARY KEY, sound SIGNAL";

fn chunk(name: &[u8; 4], size: u32, body: &[u8]) -> Vec<u8> {
    [name, &size.to_le_bytes()[..], body].concat()
}

/// 600 frames of two channels at 1 kHz, in 24 bits: `n / 1024` and its negative.
fn file(before_data: &[u8], data_size: u32, after_data: &[u8]) -> Vec<u8> {
    let format = [0xfffe_u16, 2, 1000, 0, 6000, 0, 6, 24, 22, 24, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0];
    let samples = (0..600_i32)
        .flat_map(|n| [n, -n])
        .flat_map(|n| (n << 13).to_le_bytes().into_iter().take(3));
    let data = chunk(b"data", data_size, &Vec::from_iter(samples));
    let body = [
        b"WAVE",
        &chunk(b"fmt ", 40, format.map(u16::to_le_bytes).as_flattened())[..],
        before_data,
        &data,
        after_data,
    ];
    chunk(b"RIFF", if data_size == 0 { 0 } else { 9999 }, &body.concat())
}

/// Each row or rejection, with signals cut down to their last samples.
fn read(columns: &str, bytes: &[u8], piece: usize) -> Result<Vec<String>, String> {
    let create = sql::statement(&format!("CREATE TABLE t ({columns})"), &Schema::default());
    let Ok(sql::Statement::CreateTable { table, .. }) = create else { panic!("{create:?}") };
    let syntax = Syntax::Wav(Recorded::From(Timestamp::from_nanos(0)));
    let (mut reader, mut lines) =
        (Reader::new(syntax, &table, &streamgrid_model::Condition::always()), Vec::new());
    for piece in bytes.chunks(piece).chain([&[][..]]) {
        if piece.is_empty() {
            reader.finish()
        } else {
            reader.feed(piece)
        }
        while let Some(row) = reader.next_row().map_err(|error| error.to_string())? {
            let cell = |value: &Value<'_>| match value {
                Value::Signal(it) => {
                    format!("{}..{}", it.len(), it.samples().last().unwrap() * 1024.0)
                }
                _ => value.to_string().replace("1970-01-01T00:00:", ""),
            };
            lines.push(row.map_or_else(
                |it| it.reason,
                |row| Vec::from_iter(row.values.iter().map(cell)).join(" "),
            ));
        }
    }
    Ok(lines)
}

#[test]
fn files_as_programs_write_them_give_the_same_rows() {
    let wanted =
        ["256..255 256..-255 00Z", "256..511 256..-511 00.256Z", "88..599 88..-599 00.512Z"];
    let (tags, long) = (chunk(b"LIST", 3, b"odd\0"), [0, 3600_u64, 600].map(u64::to_le_bytes));
    let rf64 =
        [b"RF64", &file(&chunk(b"ds64", 24, long.as_flattened()), u32::MAX, &tags)[4..]].concat();
    let piped = [0, 0x7fff_f000, u32::MAX].map(|size| file(&[], size, &[]));
    let unfilled = [(b"RF64", chunk(b"ds64", 24, &[0; 24]), u32::MAX), (b"RIFF", Vec::new(), 0)]
        .map(|(name, first, size)| chunk(name, u32::MAX, &file(&first, size, &[])[8..]));
    let finished = [file(&[], 3600, &[]), file(&tags, 3600, &tags), rf64];
    for bytes in finished.into_iter().chain(piped).chain(unfilled) {
        for piece in [1, 7, 9999] {
            assert_eq!(read("l SIGNAL, r SIGNAL", &bytes, piece).unwrap(), wanted);
        }
    }
    assert_eq!(
        read(BY_CHANNEL, &file(&[], 3600, &[]), 99).unwrap()[..2],
        ["0 256..255 00Z", "1 256..-255 00Z"]
    );
}

#[test]
fn what_cannot_be_read_is_named() {
    let whole = file(&[], 3600, &[]);
    let cut = read("l SIGNAL, r SIGNAL", &whole[..whole.len() - 8], 99).unwrap();
    assert_eq!(
        cut[2..],
        [
            "86..597 86..-597 00.512Z",
            "the file is cut short: it has 598 of its 600 samples for each channel"
        ]
    );
    let mut a_law = whole.clone();
    a_law[44] = 6;
    for (columns, bytes, message) in [
        (BY_CHANNEL, &b"host,load\nweb1,0.5\n"[..], "no WAV file"),
        (BY_CHANNEL, &whole[..30], "ends before the samples"),
        (BY_CHANNEL, &a_law, "compressed (format 6)"),
        ("sound SIGNAL", &whole, "a BIGINT column called channel"),
        ("mic TEXT PRIMARY KEY, l SIGNAL, r SIGNAL", &whole, "a WAV file has no mic; give --view"),
    ] {
        let error = read(columns, bytes, 99).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    // No damage to the header is a panic.
    for (place, byte) in (0..68).flat_map(|place| [0, 1, 255].map(|byte| (place, byte))) {
        let mut damaged = whole.clone();
        damaged[place] = byte;
        _ = read(BY_CHANNEL, &damaged, 999);
    }
}
