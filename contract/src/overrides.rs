//! The variables of ROCr that change what a GPU computes with, and so belong to a combination.

use std::collections::BTreeMap;

use crate::identity::{Toolchain, short_digest};

const GFX_VERSION: &str = "HSA_OVERRIDE_GFX_VERSION";
const XNACK: &str = "HSA_XNACK";
/// The longest text that a toolchain's field holds.
const MAX_FIELD_BYTES: usize = 128;

/// Those that are set, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Overrides(BTreeMap<String, String>);

/// Whether `name` is `HSA_XNACK`, `HSA_OVERRIDE_GFX_VERSION`, or the latter for one of KFD's nodes.
pub fn is_override(name: &str) -> bool {
    name == XNACK || name == GFX_VERSION || node_of(name).is_some()
}

fn node_of(name: &str) -> Option<u32> {
    let node = name.strip_prefix(GFX_VERSION)?.strip_prefix('_')?;
    node.parse().ok()
}

impl Overrides {
    /// Picks them from an environment. As in a container's, the last value of a name counts.
    pub fn among(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut set: BTreeMap<_, _> = variables
            .into_iter()
            .filter(|(name, _)| is_override(name))
            .collect();
        set.retain(|_, value| !value.is_empty());
        Self(set)
    }

    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    /// Such as `11.0.0`, or `11.0.0,2=10.3.0` where KFD's node 2 has its own.
    pub fn gfx_override(&self) -> Option<String> {
        let per_node = self
            .variables()
            .filter_map(|(name, value)| Some(format!("{}={value}", node_of(name)?)));
        let all = self.0.get(GFX_VERSION).cloned().into_iter().chain(per_node);
        all.reduce(|list, next| format!("{list},{next}")).map(fit)
    }

    pub(crate) fn gfx_version(&self) -> Option<&str> {
        self.0.get(GFX_VERSION).map(String::as_str)
    }

    pub(crate) fn gfx_versions_of_nodes(&self) -> impl Iterator<Item = &str> {
        self.variables()
            .filter(|(name, _)| node_of(name).is_some())
            .map(|(_, value)| value.as_str())
    }

    pub fn xnack(&self) -> Option<String> {
        self.0.get(XNACK).cloned().map(fit)
    }

    /// `toolchain` as it is for a process that also sets these.
    pub fn applied_to(&self, toolchain: Toolchain) -> Toolchain {
        Toolchain {
            gfx_override: self.gfx_override().or(toolchain.gfx_override),
            xnack: self.xnack().or(toolchain.xnack),
            ..toolchain
        }
    }
}

fn fit(text: String) -> String {
    if text.len() <= MAX_FIELD_BYTES {
        text
    } else {
        short_digest("overrides/v1", [text])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(variables: &[(&str, &str)]) -> Overrides {
        let owned = |(name, value): &(&str, &str)| ((*name).to_owned(), (*value).to_owned());
        Overrides::among(variables.iter().map(owned))
    }

    #[test]
    fn an_override_for_one_node_is_another_combination() {
        let global = (GFX_VERSION, "11.0.0");
        let second = ("HSA_OVERRIDE_GFX_VERSION_2", "10.3.0");
        assert_eq!(among(&[global]).gfx_override().unwrap(), "11.0.0");
        assert_eq!(among(&[second]).gfx_override().unwrap(), "2=10.3.0");
        assert_eq!(
            among(&[second, global]).gfx_override().unwrap(),
            "11.0.0,2=10.3.0"
        );
    }

    #[test]
    fn a_process_sets_its_own_overrides_over_those_of_its_toolchain() {
        let declared = Toolchain {
            gfx_override: Some("10.3.0".to_owned()),
            xnack: Some("0".to_owned()),
            ..Toolchain::default()
        };
        let applied = among(&[(GFX_VERSION, "11.0.0")]).applied_to(declared);
        assert_eq!(applied.gfx_override.as_deref(), Some("11.0.0"));
        assert_eq!(applied.xnack.as_deref(), Some("0"));
    }

    #[test]
    fn other_variables_and_empty_ones_are_nothing() {
        let ignored = [
            ("HSA_OVERRIDE_GFX_VERSION_X", "1"),
            ("PATH", "/bin"),
            (XNACK, "1"),
            (XNACK, ""),
        ];
        assert_eq!(among(&ignored), Overrides::default());
    }

    #[test]
    fn overrides_for_many_nodes_fit_the_field_and_stay_apart() {
        let for_nodes = |count: u32| {
            let variable = |node| (format!("{GFX_VERSION}_{node}"), "9.4.2".to_owned());
            let overrides = Overrides::among((0..count).map(variable));
            overrides.gfx_override().unwrap()
        };
        assert!(for_nodes(64).len() <= MAX_FIELD_BYTES);
        assert_ne!(for_nodes(64), for_nodes(63));
    }
}
