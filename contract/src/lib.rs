//! The rules of rocm-contract as plain functions: no I/O, no clock and no Kubernetes.
#![forbid(unsafe_code)]

pub mod amd_labels;
pub mod authorship;
pub mod baseline;
pub mod check;
pub mod code;
pub mod contents;
pub mod cordon;
pub mod dra;
pub mod drift;
pub mod evidence;
pub mod gfx;
pub mod history;
pub mod identity;
pub mod image;
pub mod labels;
pub mod links;
pub mod matrix;
pub mod new_cases;
pub mod node;
pub mod outlook;
pub mod overrides;
pub mod performance;
pub mod probe;
pub mod problems;
mod quorum;
pub mod results;
pub mod retest;
pub mod review;
pub mod seal;
pub mod signed;
pub mod steering;
mod tested;
pub mod text;
pub mod toolchains;
pub mod verdict;
pub mod vitals;

/// Gathers the IDs that share a value, in the order in which each value first appears.
pub fn group_ids<T: PartialEq>(
    items: impl IntoIterator<Item = (String, T)>,
) -> Vec<(T, Vec<String>)> {
    let mut groups: Vec<(T, Vec<String>)> = Vec::new();
    for (id, value) in items {
        match groups.iter_mut().find(|(shared, _)| *shared == value) {
            Some((_, ids)) => ids.push(id),
            None => groups.push((value, vec![id])),
        }
    }
    groups
}
