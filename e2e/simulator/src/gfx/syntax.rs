//! Reads a line of disassembly.

use super::number::Kind;
use super::wave::{ACCUMULATORS, EXEC, FLAT_SCRATCH, M0, TTMP, VCC};
use super::{LDS_APERTURE, SCRATCH_APERTURE};

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Scalar(usize),
    Vector(usize),
    /// An inline integer, which is sign-extended to any width.
    Integer(i64),
    /// An inline real, which takes the instruction's format.
    Real(f64),
    /// A 32-bit constant from the instruction stream.
    Literal(u32),
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a bit of the encoding"
)]
pub struct Operand {
    pub place: Place,
    /// How many registers it spans.
    pub words: usize,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
    /// The upper half of a register, as in `v1.h`.
    pub high: bool,
}

impl Operand {
    pub fn new(place: Place) -> Self {
        Self {
            place,
            words: 1,
            negate: false,
            absolute: false,
            sign_extend: false,
            high: false,
        }
    }

    pub fn vector(self) -> Option<usize> {
        if let Place::Vector(index) = self.place {
            Some(index)
        } else {
            None
        }
    }

    pub fn scalar(self) -> Option<usize> {
        if let Place::Scalar(index) = self.place {
            Some(index)
        } else {
            None
        }
    }

    pub fn immediate(self) -> Option<i64> {
        match self.place {
            Place::Integer(value) => Some(value),
            Place::Literal(value) => Some(value.into()),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let inside = |before, after| text.strip_prefix(before)?.strip_suffix(after);
        if let Some(literal) = text.strip_prefix("0x") {
            return Some(Self::new(Place::Literal(
                u64::from_str_radix(literal, 16).ok()? as u32,
            )));
        } else if let Some(value) = integer(text) {
            return Some(Self::new(Place::Integer(value)));
        } else if let Ok(value) = text.parse() {
            return Some(Self::new(Place::Real(value)));
        } else if let Some(inner) = inside("-", "").or(inside("neg(", ")")) {
            return Some(Self {
                negate: true,
                ..Self::parse(inner)?
            });
        } else if let Some(inner) = inside("|", "|").or(inside("abs(", ")")) {
            return Some(Self {
                absolute: true,
                ..Self::parse(inner)?
            });
        } else if let Some(inner) = inside("sext(", ")") {
            return Some(Self {
                sign_extend: true,
                ..Self::parse(inner)?
            });
        } else if let Some(inner) = inside("lit(", ")") {
            // A literal that could have been an inline constant.
            return Some(Self::new(Place::Literal(integer(inner)? as u32)));
        } else if let Some((register, half @ ("l" | "h"))) = text.split_once('.') {
            return Some(Self {
                high: half == "h",
                ..Self::parse(register)?
            });
        }
        let (place, words) = match text {
            "null" | "off" => (Place::Null, 1),
            "m0" => (Place::Scalar(M0), 1),
            "src_shared_base" => (Place::Integer(LDS_APERTURE as i64), 2),
            "src_private_base" => (Place::Integer(SCRATCH_APERTURE as i64), 2),
            _ => named_pair(text).or_else(|| numbered_registers(text))?,
        };
        Some(Self {
            words,
            ..Self::new(place)
        })
    }
}

fn named_pair(text: &str) -> Option<(Place, usize)> {
    let pairs = [("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH)];
    pairs
        .into_iter()
        .find_map(|(name, index)| match text.strip_prefix(name)? {
            "" => Some((Place::Scalar(index), 2)),
            "_lo" => Some((Place::Scalar(index), 1)),
            "_hi" => Some((Place::Scalar(index + 1), 1)),
            _ => None,
        })
}

/// `v7` or `s[4:5]`.
fn numbered_registers(text: &str) -> Option<(Place, usize)> {
    let (file, range) = text.split_at(text.find(|letter: char| !letter.is_ascii_lowercase())?);
    let range = range.trim_matches(['[', ']']);
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let place = match file {
        "s" => Place::Scalar(first),
        "ttmp" => Place::Scalar(TTMP + first),
        "v" => Place::Vector(first),
        "a" => Place::Vector(ACCUMULATORS + first),
        _ => return None,
    };
    Some((place, last + 1 - first))
}

fn integer(text: &str) -> Option<i64> {
    match text.split_once("0x") {
        Some((sign, digits)) => i64::from_str_radix(&format!("{sign}{digits}"), 16).ok(),
        None => text.parse().ok(),
    }
}

/// An instruction's parts. A decoder takes the modifiers that it honours, and any left over make it unsupported.
pub struct Instruction<'a> {
    /// The mnemonic, without its encoding.
    pub name: &'a str,
    pub operands: Vec<Operand>,
    pub is_dpp: bool,
    modifiers: Vec<(&'a str, &'a str)>,
}

impl<'a> Instruction<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut words = text
            .split_whitespace()
            .map(|word| word.trim_end_matches(','));
        let name = words.next().unwrap_or_default();
        let is_dpp = name.ends_with("_dpp");
        let name = name.trim_end_matches("_dpp");
        let name = ["_e32", "_e64", "_sdwa"]
            .into_iter()
            .find_map(|end| name.strip_suffix(end))
            .unwrap_or(name);
        let mut instruction = Self {
            name,
            operands: Vec::new(),
            is_dpp,
            modifiers: Vec::new(),
        };
        for word in words {
            match Operand::parse(word) {
                Some(operand) => instruction.operands.push(operand),
                None => instruction
                    .modifiers
                    .push(word.split_once(':').unwrap_or((word, ""))),
            }
        }
        instruction
    }

    pub fn is_understood(&self) -> bool {
        self.modifiers.is_empty()
    }

    pub fn take(&mut self, name: &str) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|(key, _)| *key == name)?;
        Some(self.modifiers.remove(index).1)
    }

    /// A numeric modifier, which is 0 when absent.
    pub fn take_number(&mut self, name: &str) -> Option<i64> {
        self.take(name).map_or(Some(0), integer)
    }

    /// A modifier such as `op_sel:[0,1,0]`.
    pub fn take_flags(&mut self, name: &str) -> Option<[bool; 4]> {
        let mut flags = self.take(name)?.trim_matches(['[', ']']).split(',');
        Some(std::array::from_fn(|_| flags.next() == Some("1")))
    }

    /// A modifier such as `quad_perm:[1,0,3,2]`.
    pub fn take_list(&mut self, name: &str) -> Option<Vec<usize>> {
        self.take(name)?
            .trim_matches(['[', ']'])
            .split(',')
            .map(|number| number.parse().ok())
            .collect()
    }

    /// Drops the modifiers that only steer caches.
    pub fn ignore_cache_policy(&mut self) {
        self.modifiers.retain(|(key, _)| {
            !["glc", "slc", "dlc", "sc0", "sc1", "nt", "scope", "th"].contains(key)
        });
    }
}

/// Splits `mad_u64_u32` into `mad`, the type of its result and the type of its sources.
pub fn split_types(name: &str) -> Option<(&str, Kind, Kind)> {
    fn split_last(name: &str) -> Option<(&str, Kind)> {
        let (stem, suffix) = name.rsplit_once('_')?;
        Some((stem, Kind::parse(suffix)?))
    }
    let (stem, source) = split_last(name)?;
    let (stem, result) = split_last(stem).unwrap_or((stem, source));
    Some((stem, result, source))
}
