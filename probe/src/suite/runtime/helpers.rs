//! Test data and comparisons that runtime cases share.

use std::fmt::LowerHex;

use rocm_gpu::{
    Error, Launch, Result,
    native::{Device, Memory, Module, Stream},
    require,
};

use crate::suite::harness::Random;

/// The length of test data, in words. It is no multiple of a wavefront.
pub const WORDS: usize = 300;

/// Memory that holds none of the test data.
pub fn blank(device: Device) -> Result<Memory> {
    Memory::holding(device, &[0xa5a5_a5a5_u32; WORDS])
}

pub fn data(name: &str) -> Vec<u32> {
    Random::named(name).bits(WORDS)
}

/// Queues `x = x * factor + offset` on `memory`, and does the same to `expected`.
pub fn affine(
    module: &Module,
    stream: Option<&Stream>,
    memory: &Memory,
    expected: &mut [u32],
    step: u32,
) -> Result<()> {
    let (factor, offset) = (2 * step + 3, step + 1);
    for value in &mut *expected {
        *value = value.wrapping_mul(factor).wrapping_add(offset);
    }
    let arguments = [
        memory.address(),
        factor.into(),
        offset.into(),
        expected.len() as u64,
    ];
    module
        .function("support_affine")?
        .launch(Launch::threads(expected.len()), stream, &arguments)
}

pub fn same<T: PartialEq + LowerHex>(what: &str, found: &[T], expected: &[T]) -> Result<()> {
    require!(
        found.len() == expected.len(),
        "{what}: {} elements, expected {}",
        found.len(),
        expected.len()
    );
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        require!(
            found == expected,
            "{what}: [{at}] is {found:#x}, expected {expected:#x}"
        );
    }
    Ok(())
}

pub fn refused_with<T>(what: &str, result: Result<T>, expected: i32) -> Result<()> {
    let code = match result {
        Ok(_) => 0,
        Err(Error::Call { code, .. }) => code,
        Err(other) => return Err(other),
    };
    require!(
        code == expected,
        "{what} returned {code}, expected error {expected}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_helpers_fail_when_they_should() {
        assert!(same("data", &[1, 2], &[1, 2]).is_ok());
        assert!(same("data", &[1, 2], &[1, 3]).is_err());
        assert!(same("data", &[1], &[1, 3]).is_err());
        let error = |code| {
            Err::<(), _>(Error::Call {
                function: "f".into(),
                code,
            })
        };
        assert!(refused_with("call", error(1), 1).is_ok());
        assert!(refused_with("call", error(2), 1).is_err());
        assert!(refused_with("call", Ok(()), 1).is_err());
    }
}
