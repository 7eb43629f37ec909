//! Inputs that are the same on every machine and in every release.

use std::ops::Range;

use rand_xoshiro::{
    SplitMix64,
    rand_core::{Rng, SeedableRng},
};
use sha2::{Digest, Sha256};

use super::element::Element;

/// Checksums, and so each node's accepted results, depend on the exact sequence.
#[derive(Clone, Debug)]
pub struct Random(SplitMix64);

impl Random {
    pub fn named(name: &str) -> Self {
        let seed = bytemuck::pod_read_unaligned(&Sha256::digest(name)[..8]);
        Self(SplitMix64::from_seed(seed))
    }

    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// `count` values with every bit random.
    pub fn bits<T: Element>(&mut self, count: usize) -> Vec<T> {
        (0..count)
            .map(|_| bytemuck::pod_read_unaligned(&self.next_u64().to_le_bytes()[..size_of::<T>()]))
            .collect()
    }

    /// `count` whole numbers from `-most` to `most`.
    pub fn whole(&mut self, count: usize, most: i8) -> Vec<i8> {
        let choices = 2 * most as u64 + 1;
        (0..count)
            .map(|_| (((self.next_u64() >> 32) * choices) >> 32) as i16)
            .map(|choice| (choice - i16::from(most)) as i8)
            .collect()
    }

    /// `count` values spread evenly over `range`. Integer types round towards zero.
    pub fn uniform<T: Element>(&mut self, count: usize, range: Range<f64>) -> Vec<T> {
        let step = (range.end - range.start) / (1_u64 << 53) as f64;
        (0..count)
            .map(|_| T::nearest(range.start + (self.next_u64() >> 11).cast_signed() as f64 * step))
            .collect()
    }
}

/// As `mix` in `mix.hip`.
pub fn mix(value: u32) -> u32 {
    let product = value.wrapping_add(0x9e37_79b9).wrapping_mul(0x85eb_ca6b);
    product ^ product >> 15
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sequence_is_that_of_every_release() {
        assert_eq!(
            super::Random::named("int.divide").next_u64(),
            0xa4b6_0872_a2b4_517b
        );
    }
}
