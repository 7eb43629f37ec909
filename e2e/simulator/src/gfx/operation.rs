//! An arithmetic rule, apart from where its operands are.

use std::array;
use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::number::{Kind, U64};
use super::wave::Lanes;
use super::{float, integer};

type Rule = Box<dyn Fn(&[Lanes; 3], &mut [u64])>;

pub struct Operation {
    pub sources: Vec<Kind>,
    pub result: Kind,
    /// Fills each lane of the result from that lane of the sources.
    pub rule: Rule,
}

impl Operation {
    /// The operation of a mnemonic such as `v_min_i16`, given as `min` and its types.
    pub fn named(stem: &str, result: Kind, source: Kind) -> Option<Self> {
        if let Some(relation) = stem.strip_prefix("cmp_") {
            return Some(Self {
                result: Kind::Mask,
                ..comparison(relation, source)?
            });
        }
        let operation = if source.is_float() || result.is_float() {
            float::operation(stem, result, source)
        } else {
            integer::operation(stem, result, source)
        };
        Some(Self {
            result,
            ..operation?
        })
    }

    /// A rule on the wide forms of `N` sources.
    pub fn new<const N: usize>(kind: Kind, rule: impl Fn([u64; N]) -> u64 + 'static) -> Self {
        let rule = move |inputs: &[Lanes; 3], output: &mut [u64]| {
            for (value, lane) in output.iter_mut().zip(0..inputs[0].len()) {
                *value = rule(array::from_fn(|source| inputs[source][lane]));
            }
        };
        Self {
            sources: vec![kind; N],
            result: kind,
            rule: Box::new(rule),
        }
    }

    pub fn integer<const N: usize>(kind: Kind, rule: impl Fn([i64; N]) -> i64 + 'static) -> Self {
        Self::new(kind, move |values: [u64; N]| {
            rule(array::from_fn(|index| values[index] as i64)) as u64
        })
    }

    pub fn real<const N: usize>(kind: Kind, rule: impl Fn([f64; N]) -> f64 + 'static) -> Self {
        Self::new(kind, move |values: [u64; N]| {
            rule(array::from_fn(|index| f64::from_bits(values[index]))).to_bits()
        })
    }

    /// Gives one source a type of its own.
    pub fn with(mut self, source: usize, kind: Kind) -> Self {
        self.sources[source] = kind;
        self
    }
}

fn comparison(relation: &str, kind: Kind) -> Option<Operation> {
    if relation == "class" {
        return Some(float::class(kind));
    }
    // The outcomes for which it holds. `None` is the outcome with a NaN.
    let (negated, relation) = if relation.len() == 3 {
        (true, relation.strip_prefix('n')?)
    } else {
        (false, relation)
    };
    let outcomes: &[Option<Ordering>] = match relation {
        "eq" => &[Some(Equal)],
        "lt" => &[Some(Less)],
        "gt" => &[Some(Greater)],
        "le" => &[Some(Less), Some(Equal)],
        "ge" => &[Some(Greater), Some(Equal)],
        "lg" | "ne" => &[Some(Less), Some(Greater)],
        "o" => &[Some(Less), Some(Equal), Some(Greater)],
        "u" => &[None],
        _ => return None,
    };
    let [less, equal, greater, unordered] = [Some(Less), Some(Equal), Some(Greater), None]
        .map(|outcome| u64::from(outcomes.contains(&outcome) != negated));
    let holds = move |outcome| match outcome {
        Some(Less) => less,
        Some(Equal) => equal,
        Some(Greater) => greater,
        None => unordered,
    };
    Some(match kind {
        Kind::Float(_) => Operation::new(kind, move |[a, b]| {
            holds(f64::from_bits(a).partial_cmp(&f64::from_bits(b)))
        }),
        U64 => Operation::new(kind, move |[a, b]| holds(Some(a.cmp(&b)))),
        _ => Operation::new(kind, move |[a, b]| holds(Some((a as i64).cmp(&(b as i64))))),
    })
}
