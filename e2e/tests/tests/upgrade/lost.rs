//! What an upgrade has lost of a stored document.

use serde_json::{Value, json};

/// Fields that hold prose for people, which a release may reword.
const PROSE: [&str; 2] = ["message", "claimBlockers"];

/// The paths of the values in `before` that `after` lacks. `after` may have more fields, and lists in any order.
pub fn lost(path: &str, before: &Value, after: &Value) -> Vec<String> {
    match (before, after) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .filter(|(name, _)| !PROSE.contains(&name.as_str()))
            .flat_map(|(name, value)| lost(&format!("{path}.{name}"), value, &after[name]))
            .collect(),
        (Value::Array(items), Value::Array(candidates)) if !candidates.is_empty() => {
            let lost_from_closest = |item| {
                let path = format!("{path}[]");
                let losses = candidates.iter().map(|other| lost(&path, item, other));
                losses.min_by_key(Vec::len).unwrap_or_default()
            };
            items.iter().flat_map(lost_from_closest).collect()
        }
        _ if before == after => Vec::new(),
        _ => vec![format!("{path} was {before}, and is {after}")],
    }
}

#[test]
fn a_renamed_field_is_lost_and_an_added_one_is_not() {
    let before = json!({"reviews": [{"id": 1, "expiresAt": 5}, {"id": 2}]});
    let added = json!({"reviews": [{"id": 2}, {"id": 1, "expiresAt": 5, "new": 0}]});
    let renamed = json!({"reviews": [{"id": 1, "expires": 5}, {"id": 2}]});
    assert!(lost("", &before, &added).is_empty());
    assert_eq!(
        lost("", &before, &renamed),
        [".reviews[].expiresAt was 5, and is null"]
    );
}
