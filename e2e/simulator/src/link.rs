//! The fault `lossy-link [peer=MINOR|host] [every=N]`, which spoils data that leaves or reaches a GPU.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Mutex;
use std::{fs, ptr};

use crate::kfd::{Driver, Gpu};
use crate::memory::Backing;
use crate::{Error, lock};

pub const NAME: &str = "lossy-link";

/// By a faulty GPU's render minor and the link's other end: the kernels and copies that have used the link.
static TRANSFERS: Mutex<BTreeMap<(u32, End), u64>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Host,
    /// By render minor.
    Gpu(u32),
}

#[derive(Debug, PartialEq)]
struct LossyLink {
    /// Absent for the links to all other GPUs or, on a node with no other, the one to the host.
    peer: Option<End>,
    every: NonZero<u64>,
}

impl FromStr for LossyLink {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let unreadable = || Error::Fault(text.trim().into());
        let mut words = text.split_whitespace();
        words
            .next()
            .filter(|word| *word == NAME)
            .ok_or_else(unreadable)?;
        let mut fault = Self {
            peer: None,
            every: NonZero::<u64>::MIN,
        };
        for word in words {
            match word.split_once('=') {
                Some(("peer", "host")) => fault.peer = Some(End::Host),
                Some(("peer", minor)) => {
                    fault.peer = Some(End::Gpu(minor.parse().map_err(|_| unreadable())?));
                }
                Some(("every", count)) => fault.every = count.parse().map_err(|_| unreadable())?,
                _ => return Err(unreadable()),
            }
        }
        Ok(fault)
    }
}

/// What one kernel or copy has touched. A lossy link spoils its first access to each allocation at the far end.
pub struct Traffic {
    driver: &'static Driver,
    gpu: &'static Gpu,
    touched: Vec<Range<u64>>,
    spoilt: Vec<Vec<u64>>,
}

impl Traffic {
    pub fn new(driver: &'static Driver, gpu: &'static Gpu) -> Self {
        Self {
            driver,
            gpu,
            touched: Vec::new(),
            spoilt: Vec::new(),
        }
    }

    #[inline]
    pub fn is_new(&self, address: u64) -> bool {
        !self.touched.iter().any(|range| range.contains(&address))
    }

    /// Returns `place`, or else a copy of its bytes with one bit flipped: a read is then wrong, and a write is lost.
    ///
    /// # Safety
    /// `place` has that many `bytes`.
    #[cold]
    pub unsafe fn first_access(
        &mut self,
        allocation: Range<u64>,
        backing: Backing,
        place: *mut u8,
        bytes: usize,
    ) -> Result<*mut u8, Error> {
        self.touched.push(allocation);
        if !loses_data(self.driver, self.gpu, backing)? {
            return Ok(place);
        }
        let copy = self.spoilt.push_mut(vec![0; bytes.div_ceil(8)]);
        // SAFETY: the caller's promise, and the copy is at least as long.
        unsafe { ptr::copy_nonoverlapping(place, copy.as_mut_ptr().cast(), bytes) };
        copy[0] ^= 1;
        Ok(copy.as_mut_ptr().cast())
    }
}

/// Whether a kernel or copy that runs on `gpu` loses data as it first reaches for memory with this `backing`.
fn loses_data(driver: &Driver, gpu: &Gpu, backing: Backing) -> Result<bool, Error> {
    let own = End::Gpu(gpu.render_minor);
    let Backing::Vram(id) = backing else {
        return strikes(driver, gpu, End::Host);
    };
    match driver
        .gpus
        .iter()
        .find(|other| other.id == id && id != gpu.id)
    {
        Some(other) => {
            Ok(strikes(driver, gpu, End::Gpu(other.render_minor))? || strikes(driver, other, own)?)
        }
        None => Ok(false),
    }
}

/// Whether the fault of `gpu` strikes this transfer over its link to `peer`.
fn strikes(driver: &Driver, gpu: &Gpu, peer: End) -> Result<bool, Error> {
    let file = format!("/sys/simulator/faults/renderD{}", gpu.render_minor);
    let text = fs::read_to_string(file).unwrap_or_default();
    if !text.trim_start().starts_with(NAME) {
        return Ok(false);
    }
    let fault: LossyLink = text.parse()?;
    let is_named = match fault.peer {
        Some(named) => named == peer,
        None => peer != End::Host || driver.gpus.len() == 1,
    };
    if !is_named {
        return Ok(false);
    }
    let mut transfers = lock(&TRANSFERS);
    let count = transfers.entry((gpu.render_minor, peer)).or_default();
    *count += 1;
    Ok(*count % fault.every == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_link_fault_is_an_error() {
        let fault: LossyLink = "lossy-link every=3 peer=130\n".parse().unwrap();
        assert_eq!((fault.peer, fault.every.get()), (Some(End::Gpu(130)), 3));
        for text in [
            "lossy-links",
            "lossy-link every=0",
            "lossy-link peer=x",
            "lossy-link gemm",
        ] {
            assert_eq!(text.parse::<LossyLink>(), Err(Error::Fault(text.into())));
        }
    }
}
