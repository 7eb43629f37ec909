//! PCI addresses and IDs.

use std::{fmt, str::FromStr};

pub const AMD_VENDOR: u16 = 0x1002;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    pub domain: u32,
    /// Bus, device and function, packed as in KFD's `location_id`.
    pub location: u16,
}

impl PciAddress {
    pub fn function(self) -> u16 {
        self.location & 7
    }

    pub fn same_slot(self, other: Self) -> bool {
        self.domain == other.domain && self.location >> 3 == other.location >> 3
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bus, device) = (self.location >> 8, self.location >> 3 & 0x1f);
        write!(
            f,
            "{:04x}:{bus:02x}:{device:02x}.{}",
            self.domain,
            self.function()
        )
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a PCI address such as 0000:05:00.0")]
pub struct NotAnAddress;

impl FromStr for PciAddress {
    type Err = NotAnAddress;

    fn from_str(text: &str) -> Result<Self, NotAnAddress> {
        let parts: Option<Vec<u32>> = text.split([':', '.']).map(hex).collect();
        let Some(&[domain, bus @ ..=0xff, device @ ..=0x1f, function @ ..=7]) = parts.as_deref()
        else {
            return Err(NotAnAddress);
        };
        let location =
            u16::try_from(bus << 8 | device << 3 | function).map_err(|_| NotAnAddress)?;
        Ok(Self { domain, location })
    }
}

/// A hexadecimal number, with or without `0x`.
pub fn hex<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let digits = text
        .strip_prefix("0x")
        .or_else(|| text.strip_prefix("0X"))
        .unwrap_or(text);
    u64::from_str_radix(digits, 16).ok()?.try_into().ok()
}
