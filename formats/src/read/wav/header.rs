//! The chunks of a WAV file that come before its samples.
//!
//! Recorders that write to a pipe cannot know the length, and SciPy writes 64-bit floats. The usual crate
//! refuses both, and wants to pull its input.

/// More metadata than this before the samples is taken for damage.
const MAX_HEADER_BYTES: usize = 16 << 20;

const PCM: u16 = 1;
const FLOAT: u16 = 3;
const EXTENSIBLE: u16 = 0xfffe;

/// How a file's samples are laid out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) channels: usize,
    pub(super) rate: u32,
    /// The bytes of one sample.
    pub(super) width: usize,
    is_float: bool,
    /// Where the samples begin, and how many bytes they take if the file says.
    pub(super) offset: usize,
    pub(super) length: Option<usize>,
}

impl Header {
    /// `None` if the bytes end before the samples begin.
    pub(super) fn read(bytes: &[u8]) -> Result<Option<Self>, String> {
        let Some(riff) = bytes.first_chunk::<12>() else { return Ok(None) };
        match (&riff[..4], &riff[8..]) {
            (b"RIFF" | b"RF64", b"WAVE") => {}
            (b"RIFX", b"WAVE") => return Err(unreadable("its samples are big-endian")),
            _ => {
                return Err("the input is no WAV file: it does not begin with RIFF and WAVE".into());
            }
        }
        let (mut at, mut format, mut long) = (12, None, None);
        while let Some(head) = bytes.get(at..at + 8) {
            let (size, body) = (number(&head[4..]), at + 8);
            match (&head[..4], bytes.get(body..body + size)) {
                (b"data", _) => {
                    let format: Self =
                        format.ok_or("the WAV file has no format before its samples")?;
                    let [length, whole] = [size, number(&riff[4..8])].map(known);
                    // An empty length in a file that is said to hold no more has never been filled in.
                    let length = long.or(length).filter(|&it| it > 0 || whole > Some(body));
                    return Ok(Some(Self { offset: body, length, ..format }));
                }
                _ if body + size > MAX_HEADER_BYTES => {
                    return Err(
                        "the WAV file is damaged: it has no samples in its first 16 MiB".into()
                    );
                }
                (b"fmt ", Some(chunk)) => format = Some(Self::format(chunk)?),
                (b"ds64", Some(chunk)) => long = chunk.get(8..16).map(number),
                _ => {}
            }
            at = body + size + size % 2;
        }
        Ok(None)
    }

    fn format(chunk: &[u8]) -> Result<Self, String> {
        let field = |at: usize, bytes: usize| {
            chunk.get(at..at + bytes).map(number).ok_or("the WAV file's format is cut short")
        };
        let (channels, rate, frame) = (field(2, 2)?, field(4, 4)? as u32, field(12, 2)?);
        if channels == 0 || frame % channels != 0 || !(1..=1_000_000_000).contains(&rate) {
            return Err(format!(
                "the WAV file is damaged: {channels} channels at {rate} Hz, in {frame} bytes"
            ));
        }
        let tag =
            if field(0, 2)? as u16 == EXTENSIBLE { field(24, 2)? } else { field(0, 2)? } as u16;
        match (tag, frame / channels) {
            (PCM, width @ 1..=4) | (FLOAT, width @ (4 | 8)) => {
                Ok(Self { channels, rate, width, is_float: tag == FLOAT, offset: 0, length: None })
            }
            (PCM | FLOAT, width) => {
                Err(unreadable(&format!("its samples have {} bits", 8 * width)))
            }
            _ => Err(unreadable(&format!("its samples are compressed (format {tag})"))),
        }
    }

    /// The bytes of one sample of each channel.
    pub(super) fn frame(self) -> usize {
        self.channels * self.width
    }

    /// An integer is scaled so that its full range is from -1 to 1.
    pub(super) fn sample(self, bytes: &[u8]) -> f64 {
        let bits = number(bytes) as u64;
        match (self.is_float, self.width) {
            (true, 4) => f32::from_bits(bits as u32).into(),
            (true, _) => f64::from_bits(bits),
            // Only these are unsigned.
            (false, 1) => (bits as f64 - 128.0) / 128.0,
            (false, width) => (bits << (64 - 8 * width)).cast_signed() as f64 / -(i64::MIN as f64),
        }
    }
}

/// A recorder that does not know a length writes about 2 GiB or 4 GiB.
fn known(length: usize) -> Option<usize> {
    (!matches!(length, 0x7fff_0000..=0x8000_ffff | 0xffff_0000..)).then_some(length)
}

/// Little-endian.
fn number(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn unreadable(why: &str) -> String {
    format!(
        "cannot read the WAV file: {why}; convert it, as with sox in.wav -b 24 -e signed -L out.wav"
    )
}
