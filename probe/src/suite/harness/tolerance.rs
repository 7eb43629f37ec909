//! How far a floating-point result may lie from its reference.

use std::fmt;

use super::element::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// The same bits, except that any NaN matches any other.
    Exact,
    /// Units in the last place of the output's type, at the reference value.
    Ulps(f64),
    Absolute(f64),
}

impl Tolerance {
    /// The largest absolute error allowed for an element of `kind` whose true value is `reference`.
    pub fn allowance(self, kind: Kind, reference: f64) -> f64 {
        let Some((precision, least_exponent)) = kind.float.filter(|_| reference.is_finite()) else {
            return 0.0;
        };
        match self {
            Self::Exact => 0.0,
            Self::Absolute(limit) => limit,
            Self::Ulps(count) => {
                let exponent =
                    ((reference.abs().to_bits() >> 52) as i32 - 1023).max(least_exponent);
                count * f64::from(exponent - precision + 1).exp2()
            }
        }
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => f.write_str("exact"),
            Self::Ulps(count) => write!(f, "{count} ULP"),
            Self::Absolute(limit) => write!(f, "±{limit:e}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::harness::Element;

    #[test]
    #[allow(clippy::float_cmp)]
    fn one_ulp_is_the_gap_to_the_next_float() {
        for value in [0.0, 1e-42, f32::MIN_POSITIVE, 0.999_999_94, 1.0, 1.5, 3e38] {
            let gap = f64::from(value.next_up()) - f64::from(value);
            assert_eq!(
                Tolerance::Ulps(1.0).allowance(f32::KIND, -f64::from(value)),
                gap,
                "{value}"
            );
        }
        assert_eq!(
            Tolerance::Ulps(2.0).allowance(f64::KIND, 1.0),
            2.0 * f64::EPSILON
        );
        assert_eq!(Tolerance::Absolute(1.0).allowance(u32::KIND, 5.0), 0.0);
    }
}
