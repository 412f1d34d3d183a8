//! Sums without rounding.
//!
//! Every finite double is an integer times a power of two, and so is any sum or product of them. Kept in
//! that form, a sum does not depend on the order of its terms, and a term that leaves takes out just
//! what it brought. It is rounded once, when it is read.

mod wire;

use num_bigint::BigInt;

/// A BIGINT or a DOUBLE.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i64),
    Double(f64),
}

/// `mantissa * 2^exponent`
#[derive(Clone, Debug, Default)]
pub(super) struct Dyadic {
    mantissa: Mantissa,
    exponent: i32,
}

/// Terms within a factor of about 2^60 of each other never need the wide form.
#[derive(Clone, Debug)]
enum Mantissa {
    Narrow(i128),
    Wide(Box<BigInt>),
}

impl Default for Mantissa {
    fn default() -> Self {
        Self::Narrow(0)
    }
}

impl Dyadic {
    #[inline]
    pub(super) fn integer(n: i64) -> Self {
        Self { mantissa: Mantissa::Narrow(n.into()), exponent: 0 }
    }

    /// `None` for NaN and the infinities.
    #[inline]
    pub(super) fn of(number: Number) -> Option<Self> {
        let x = match number {
            Number::Integer(n) => return Some(Self::integer(n)),
            Number::Double(0.0) => return Some(Self::default()),
            Number::Double(x) => Some(x).filter(|x| x.is_finite())?,
        };
        let (biased, fraction) =
            ((x.to_bits() >> 52 & 0x7ff) as i32, x.to_bits() & ((1 << 52) - 1));
        let magnitude = if biased == 0 { fraction } else { fraction | 1 << 52 };
        let zeros = magnitude.trailing_zeros();
        let magnitude = i128::from(magnitude >> zeros);
        Some(Self {
            mantissa: Mantissa::Narrow(if x < 0.0 { -magnitude } else { magnitude }),
            exponent: biased.max(1) - 1075 + zeros.cast_signed(),
        })
    }

    /// Adds `other`, or subtracts it.
    #[inline]
    pub(super) fn add(&mut self, other: &Self, subtracts: bool) {
        if let Mantissa::Narrow(0) = self.mantissa {
            self.exponent = other.exponent;
        }
        let exponent = self.exponent.min(other.exponent);
        let narrow = self.narrow_at(exponent).zip(other.narrow_at(exponent));
        let sum =
            narrow.and_then(|(x, y)| if subtracts { x.checked_sub(y) } else { x.checked_add(y) });
        *self = match sum {
            Some(sum) => Self { mantissa: Mantissa::Narrow(sum), exponent },
            None if subtracts => {
                Self::wide(self.wide_at(exponent) - other.wide_at(exponent), exponent)
            }
            None => Self::wide(self.wide_at(exponent) + other.wide_at(exponent), exponent),
        };
    }

    pub(super) fn times(&self, other: &Self) -> Self {
        let exponent = self.exponent + other.exponent;
        if let (Mantissa::Narrow(x), Mantissa::Narrow(y)) = (&self.mantissa, &other.mantissa)
            && let Some(product) = x.checked_mul(*y)
        {
            return Self { mantissa: Mantissa::Narrow(product), exponent };
        }
        Self::wide(self.wide_at(self.exponent) * other.wide_at(other.exponent), exponent)
    }

    /// The mantissa for an exponent that is not above its own, if that is narrow.
    #[inline]
    fn narrow_at(&self, exponent: i32) -> Option<i128> {
        let Mantissa::Narrow(mantissa) = self.mantissa else { return None };
        match (self.exponent - exponent).cast_unsigned() {
            shift if shift == 0 || mantissa == 0 => Some(mantissa),
            shift => (shift < mantissa.unsigned_abs().leading_zeros()).then(|| mantissa << shift),
        }
    }

    fn wide_at(&self, exponent: i32) -> BigInt {
        match &self.mantissa {
            Mantissa::Narrow(mantissa) => BigInt::from(*mantissa) << (self.exponent - exponent),
            Mantissa::Wide(mantissa) => &**mantissa << (self.exponent - exponent),
        }
    }

    /// Narrow again where it can be, as when an outlier has left the window.
    fn wide(mantissa: BigInt, exponent: i32) -> Self {
        let zeros = mantissa.trailing_zeros().unwrap_or(0) as i32;
        let mantissa = mantissa >> zeros;
        let narrow = i128::try_from(&mantissa).map(Mantissa::Narrow);
        let mantissa = narrow.unwrap_or_else(|_| Mantissa::Wide(Box::new(mantissa)));
        Self { mantissa, exponent: exponent + zeros }
    }

    /// The nearest double, divided by `divisor` with no overflow on the way.
    pub(super) fn divided_by(&self, divisor: f64) -> f64 {
        let (mantissa, exponent) = match &self.mantissa {
            Mantissa::Narrow(mantissa) => (*mantissa, self.exponent),
            Mantissa::Wide(mantissa) => {
                let dropped = mantissa.bits().saturating_sub(100) as i32;
                // A wide mantissa is odd, so something is dropped: the last bit says so to the rounding.
                let top = i128::try_from(&**mantissa >> dropped).unwrap_or_default() | 1;
                (top, self.exponent + dropped)
            }
        };
        libm::ldexp(mantissa as f64 / divisor, exponent)
    }

    /// The value of a sum of integers, if it is a BIGINT.
    pub(super) fn to_bigint(&self) -> Option<i64> {
        self.narrow_at(0.min(self.exponent))?.try_into().ok()
    }
}

/// A sum of numbers, of which some may not be finite.
#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    pub(super) finite: Dyadic,
    /// How many terms are infinity, and how many its negative. A NaN counts as one of each.
    infinite: [i32; 2],
    pub(super) terms: i64,
}

impl Sum {
    #[inline]
    pub(super) fn update(&mut self, number: Number, leaves: bool) {
        let step = if leaves { -1 } else { 1 };
        self.terms += i64::from(step);
        match (Dyadic::of(number), number) {
            (Some(term), _) => self.finite.add(&term, leaves),
            (None, number) => {
                let is = |sign: f64| number == Number::Double(sign * f64::INFINITY);
                self.count_infinite([step * i32::from(!is(-1.0)), step * i32::from(!is(1.0))]);
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.finite.add(&other.finite, false);
        self.count_infinite(other.infinite);
        self.terms += other.terms;
    }

    fn count_infinite(&mut self, more: [i32; 2]) {
        self.infinite = [0, 1].map(|sign| self.infinite[sign].saturating_add(more[sign]));
    }

    pub(super) fn is_finite(&self) -> bool {
        self.infinite == [0, 0]
    }

    pub(super) fn divided_by(&self, divisor: f64) -> f64 {
        match self.infinite {
            [0, 0] => self.finite.divided_by(divisor),
            [_, 0] => f64::INFINITY / divisor,
            [0, _] => f64::NEG_INFINITY / divisor,
            _ => f64::NAN,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f64]) -> Sum {
        let mut sum = Sum::default();
        terms.iter().for_each(|&x| sum.update(Number::Double(x), false));
        sum
    }

    #[test]
    fn a_term_that_has_left_leaves_no_trace() {
        for outlier in [1e300, -1e17, 5e-324, f64::NAN, f64::INFINITY] {
            let mut sum = sum(&[0.1, outlier, 0.2]);
            sum.update(Number::Double(outlier), true);
            assert_eq!(sum.divided_by(1.0), 0.1 + 0.2, "{outlier}");
            assert!(matches!(sum.finite.mantissa, Mantissa::Narrow(_)));
        }
    }

    #[test]
    fn a_sum_is_rounded_once() {
        let half_ulp = 2_f64.powi(-53);
        for sign in [1.0, -1.0] {
            let rounded = |terms: [f64; 3]| sum(&terms.map(|x| sign * x)).divided_by(sign);
            assert_eq!(rounded([1.0, half_ulp, 0.0]), 1.0);
            assert_eq!(rounded([1.0, half_ulp, 1e-300]), 1.0 + f64::EPSILON);
            assert_eq!(rounded([1.0, half_ulp, -1e-300]), 1.0);
        }
        assert_eq!(sum(&[0.1; 10]).divided_by(1.0), 1.0);
        assert_eq!(sum(&[5e-324, 5e-324]).divided_by(1.0), 1e-323);
    }

    #[test]
    fn a_mean_does_not_overflow_with_its_sum() {
        let sum = sum(&[f64::MAX, f64::MAX]);
        assert_eq!((sum.divided_by(1.0), sum.divided_by(2.0)), (f64::INFINITY, f64::MAX));
    }

    #[test]
    fn infinities_add_as_ieee_754_has_it() {
        assert_eq!(sum(&[1.0, f64::NEG_INFINITY]).divided_by(1.0), f64::NEG_INFINITY);
        assert!(sum(&[f64::INFINITY, f64::NEG_INFINITY]).divided_by(1.0).is_nan());
    }
}
