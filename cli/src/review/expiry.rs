//! The value of `--expires`.

use std::str::FromStr;

use jiff::{
    RoundMode, Span, Timestamp, TimestampRound, Unit,
    civil::{Date, DateTime},
    tz::TimeZone,
};

#[derive(Clone, Copy, Debug)]
pub enum Expiry {
    After(Span),
    At(Timestamp),
    Never,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExpiryError {
    #[error(
        "expected a span such as 90d or 12h, a date such as 2030-06-30, a time such as 2030-06-30T12:00:00Z, or never"
    )]
    Unreadable,
    #[error("a number needs a unit, as in 90d or 12h")]
    NoUnit,
    #[error("M could be minutes or months; write min or mo")]
    MinutesOrMonths,
    #[error("a time needs its zone, as in 2030-06-30T12:00Z or 2030-06-30T12:00+02:00")]
    NoZone,
    #[error("the calendar has no such day")]
    NoSuchDay,
    #[error("--expires is not in the future")]
    Past,
    #[error("--expires is too far off; give never for an approval that does not end")]
    TooFar,
}

impl FromStr for Expiry {
    type Err = ExpiryError;

    fn from_str(text: &str) -> Result<Self, ExpiryError> {
        let typed = text.trim();
        let lower = typed.to_lowercase();
        if lower == "never" {
            return Ok(Self::Never);
        }
        if lower.parse::<f64>().is_ok() {
            return Err(ExpiryError::NoUnit);
        }
        if let Ok(span) = lower.trim_start_matches("in ").parse() {
            let mut units = typed.split(|c: char| !c.is_alphabetic());
            let is_unclear = units.any(|unit| unit == "M") && !typed.starts_with('P');
            return if is_unclear {
                Err(ExpiryError::MinutesOrMonths)
            } else {
                Ok(Self::After(span))
            };
        }
        moment(&lower.replace(" utc", "z").replace('/', "-")).map(Self::At)
    }
}

fn moment(text: &str) -> Result<Timestamp, ExpiryError> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let digits: Vec<usize> = text.split('-').map(str::len).collect();
    if digits == [4, 2, 2] && text.chars().all(|c| c.is_ascii_digit() || c == '-') {
        let day: Date = text.parse().map_err(|_| ExpiryError::NoSuchDay)?;
        let midnight = day
            .to_zoned(TimeZone::UTC)
            .map_err(|_| ExpiryError::TooFar)?;
        return Ok(midnight.timestamp());
    }
    Err(match text.parse::<DateTime>() {
        Ok(_) => ExpiryError::NoZone,
        Err(_) => ExpiryError::Unreadable,
    })
}

impl Expiry {
    /// The end, rounded up to a whole second.
    pub fn seen_from(self, now: Timestamp) -> Result<Option<Timestamp>, ExpiryError> {
        let end = match self {
            Self::Never => return Ok(None),
            Self::At(end) => end,
            Self::After(span) => now
                .to_zoned(TimeZone::UTC)
                .checked_add(span)
                .map_err(|_| ExpiryError::TooFar)?
                .timestamp(),
        };
        if end <= now {
            return Err(ExpiryError::Past);
        }
        let up = TimestampRound::new()
            .smallest(Unit::Second)
            .mode(RoundMode::Ceil);
        end.round(up).map(Some).map_err(|_| ExpiryError::TooFar)
    }
}
