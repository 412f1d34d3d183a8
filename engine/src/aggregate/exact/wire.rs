//! Exact sums as bytes.

use std::ops::{Range, RangeInclusive};

use num_bigint::BigInt;

use super::{Dyadic, Mantissa, Sum};
use crate::summary::codec::*;

impl Dyadic {
    /// The lowest bit of the first number tells the mantissa's form, and the rest is the exponent.
    pub(in crate::aggregate) fn put(&self, bytes: &mut Vec<u8>) {
        match &self.mantissa {
            Mantissa::Narrow(0) => bytes.extend([0, 0]),
            Mantissa::Narrow(mantissa) => {
                let zeros = mantissa.trailing_zeros();
                put_signed(bytes, (i128::from(self.exponent) + i128::from(zeros)) << 1);
                put_signed(bytes, mantissa >> zeros);
            }
            Mantissa::Wide(mantissa) => {
                put_signed(bytes, i128::from(self.exponent) << 1 | 1);
                put_bytes(bytes, &mantissa.to_signed_bytes_le());
            }
        }
    }

    /// `None` unless it can be a sum of terms whose bits have these `exponents`. Adding takes as many bits
    /// as lie between the highest and the lowest.
    pub(in crate::aggregate) fn take(bytes: &mut &[u8], exponents: Range<i32>) -> Option<Self> {
        let head: i16 = take_signed(bytes)?;
        let exponent = i32::from(head >> 1);
        let room = u64::try_from(exponents.end + u64::BITS.cast_signed() - exponent).ok()?;
        if exponent < exponents.start {
            None
        } else if head & 1 == 0 {
            let mantissa: i128 = take_signed(bytes)?;
            let bits = i128::BITS - mantissa.unsigned_abs().leading_zeros();
            (u64::from(bits) <= room)
                .then_some(Self { mantissa: Mantissa::Narrow(mantissa), exponent })
        } else {
            let mantissa = BigInt::from_signed_bytes_le(take_bytes(bytes)?);
            (mantissa.bits() <= room).then(|| Self::wide(mantissa, exponent))
        }
    }
}

impl Sum {
    /// The lowest bit of the first number says whether some terms are not finite.
    pub(in crate::aggregate) fn put(&self, bytes: &mut Vec<u8>) {
        put_signed(bytes, i128::from(self.terms) << 1 | i128::from(!self.is_finite()));
        if !self.is_finite() {
            self.infinite
                .iter()
                .for_each(|&count| put_unsigned(bytes, count.unsigned_abs().into()));
        }
        self.finite.put(bytes);
    }

    pub(in crate::aggregate) fn take(
        bytes: &mut &[u8],
        terms: RangeInclusive<i64>,
        exponents: Range<i32>,
    ) -> Option<Self> {
        let head: i64 = take_signed(bytes)?;
        let infinite =
            if head & 1 == 0 { [0, 0] } else { [take_unsigned(bytes)?, take_unsigned(bytes)?] };
        let sum = Self { finite: Dyadic::take(bytes, exponents)?, infinite, terms: head >> 1 };
        terms.contains(&sum.terms).then_some(sum)
    }
}
