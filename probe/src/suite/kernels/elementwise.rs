//! Plans for kernels in which thread `i` reads element `i` of each input, and writes row `i` of the output.

use std::iter::zip;

use crate::suite::harness::{Element, Plan};

/// Whole blocks, so that the kernels need no bounds check.
pub const N: usize = 256;

/// No multiple of a block, for the kernels that check their bounds.
pub const RAGGED: usize = 200;

pub fn unary<A: Element, R: IntoIterator<Item: Element>>(
    a: &[A],
    reference: impl Fn(A) -> R,
) -> Plan {
    Plan::threads(a.len())
        .input(a)
        .output(a.iter().flat_map(|&a| reference(a)))
}

pub fn binary<A: Element, R: IntoIterator<Item: Element>>(
    a: &[A],
    b: &[A],
    reference: impl Fn(A, A) -> R,
) -> Plan {
    Plan::threads(a.len())
        .input(a)
        .input(b)
        .output(zip(a, b).flat_map(|(&a, &b)| reference(a, b)))
}

/// Every pair of eight values: one block's worth.
pub fn all_pairs<A: Element, R: IntoIterator<Item: Element>>(
    values: [A; 8],
    reference: impl Fn(A, A) -> R,
) -> Plan {
    binary(
        values.map(|value| [value; 8]).as_flattened(),
        &values.repeat(8),
        reference,
    )
}

/// Puts chosen values at the start of random ones.
pub fn with_edges<A: Copy>(edges: &[A], mut values: Vec<A>) -> Vec<A> {
    values[..edges.len()].copy_from_slice(edges);
    values
}
