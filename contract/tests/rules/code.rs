use std::collections::BTreeSet;

use proptest::{prelude::*, sample::select};
use rocm_contract::{
    code::{can_run, shared_targets},
    identity::Platform,
    overrides::Overrides,
};

use crate::fixtures::seeded;

fn device(gfx: &str, sramecc: Option<bool>) -> Platform {
    Platform {
        gfx: gfx.to_owned(),
        sramecc,
        ..Platform::default()
    }
}

/// From text such as `HSA_XNACK=1 OTHER=2`.
fn overrides(variables: &str) -> Overrides {
    let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
    Overrides::among(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())))
}

#[test]
fn code_runs_where_hip_would_load_it() {
    const AS_1030: &str = "HSA_OVERRIDE_GFX_VERSION=10.3.0";
    for (targets, gfx, variables, runs) in [
        ("gfx90a gfx942", "gfx942", "", true),
        ("gfx90a", "gfx942", "", false),
        ("", "gfx942", "", false),
        ("amdgcnspirv", "gfx1250", "", true),
        ("gfx9-4-generic", "gfx950", "", true),
        ("gfx9-generic", "gfx906", "", true),
        ("gfx9-generic", "gfx90a", "", false),
        ("gfx11-generic", "gfx1151", "", true),
        ("gfx11-generic", "gfx1200", "", false),
        ("gfx942:sramecc+", "gfx942", "", true),
        ("gfx942:sramecc-", "gfx942", "", false),
        ("gfx90a:xnack-", "gfx90a", "", true),
        ("gfx90a:xnack+", "gfx90a", "", false),
        ("gfx90a:xnack+", "gfx90a", "HSA_XNACK=1", true),
        ("gfx90a:xnack-", "gfx90a", "HSA_XNACK=1", false),
        ("gfx90c:xnack+", "gfx90c", "", true),
        ("gfx90c:xnack+", "gfx90c", "HSA_XNACK=0", false),
        ("gfx1030", "gfx1031", AS_1030, true),
        ("gfx1031", "gfx1031", AS_1030, false),
        ("gfx90a", "gfx942", "HSA_OVERRIDE_GFX_VERSION=9.0.10", true),
        ("gfx942", "gfx942", "HSA_OVERRIDE_GFX_VERSION=new", true),
        (
            "gfx1030",
            "gfx1031",
            "HSA_OVERRIDE_GFX_VERSION_2=10.3.0",
            false,
        ),
        (
            "gfx10-3-generic",
            "gfx1031",
            "HSA_OVERRIDE_GFX_VERSION_2=10.3.0",
            true,
        ),
    ] {
        let list: Vec<String> = targets.split_whitespace().map(str::to_owned).collect();
        let found = can_run(&list, &device(gfx, Some(true)), &overrides(variables));
        assert_eq!(found, runs, "{targets} on {gfx} with {variables}");
    }
}

fn some_targets() -> impl Strategy<Value = BTreeSet<String>> {
    let processor = select(&[
        "gfx906",
        "gfx90a",
        "gfx942",
        "gfx950",
        "gfx9-generic",
        "gfx9-4-generic",
    ]);
    let features = select(&["", ":xnack+", ":xnack-", ":sramecc+", ":sramecc-:xnack-"]);
    let target = prop_oneof![
        15 => (processor, features).prop_map(|(processor, features)| format!("{processor}{features}")),
        1 => Just("amdgcnspirv".to_owned()),
    ];
    prop::collection::btree_set(target, 0..6)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn shared_targets_hold_just_the_devices_on_which_both_run(
        one in some_targets(),
        other in some_targets(),
        gfx in select(&["gfx906", "gfx90a", "gfx942", "gfx950"]),
        sramecc: bool,
        variables in select(&["", "HSA_XNACK=1"]),
    ) {
        let runs = |targets: &BTreeSet<String>| {
            can_run(&Vec::from_iter(targets.clone()), &device(gfx, Some(sramecc)), &overrides(variables))
        };
        prop_assert_eq!(runs(&shared_targets(&one, &other)), runs(&one) && runs(&other));
    }
}
