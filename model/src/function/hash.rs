//! `key_hash`, by which a stream's partitions share out its input.
//!
//! Checkpoints rely on each key staying in its partition, so its values must never change.

use super::{Body, Definition, Function};
use crate::{DataType, Value, ordinal_of_double};

/// Of this many values of any type, NULL included. Those that make one group hash alike.
pub(crate) fn key_hash(count: usize) -> Function {
    let body = Body::new(|values| {
        let hash = values.iter().fold(0, |hash, value| mix(hash ^ word(value)));
        Ok((hash >> 1).cast_signed().into())
    });
    let plain = Definition::on_nulls("key_hash", count, DataType::BigInt, body);
    Definition { can_fail: false, ..plain }.into()
}

fn word(value: &Value<'_>) -> u64 {
    match value {
        Value::Null => 0,
        Value::BigInt(n) => n.cast_unsigned(),
        Value::Double(x) => ordinal_of_double(*x).cast_unsigned(),
        Value::Boolean(flag) => u64::from(*flag),
        Value::Timestamp(time) => time.as_nanos().cast_unsigned(),
        Value::Signal(signal) => signal.start().as_nanos().cast_unsigned(),
        // FNV-1a.
        Value::Text(text) => text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        }),
    }
}

/// A step of SplitMix64, so that keys in a regular pattern still spread evenly.
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(values: &[Value<'_>]) -> String {
        key_hash(values.len()).apply(values).unwrap().to_string()
    }

    #[test]
    fn its_values_are_fixed_and_alike_within_a_group() {
        // The first output of SplitMix64 from the seed 0, less a bit.
        assert_eq!(hash(&[0.into()]), (0xe220_a839_7b1d_cdaf_u64 >> 1).to_string());
        assert_eq!(hash(&["web-1".into(), 7.into()]), "8561738310861417561");
        assert_eq!(hash(&[0.0.into()]), hash(&[(-0.0).into()]));
        assert_eq!(hash(&[f64::NAN.into()]), hash(&[(-f64::NAN).into()]));
    }
}
