//! Who made a request that stands in a contract's annotation. An admission policy refuses anyone else's name.

use crate::text::clip;

const MARK: &str = " by=";
const MAX_USER: usize = 253;

pub fn sign(request: &str, user: &str) -> String {
    format!("{request}{MARK}{user}")
}

/// The request, and the user whom it ends with.
pub fn split(annotation: &str) -> (&str, Option<String>) {
    match annotation.rsplit_once(MARK) {
        Some((request, user)) => (request, Some(clip(user, MAX_USER))),
        None => (annotation, None),
    }
}
