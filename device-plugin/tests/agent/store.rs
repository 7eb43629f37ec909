use std::{fs, path::Path};

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use rocm_agent_core::{Saved, State};
use rocm_device_plugin::store::{load, save};
use tempfile::TempDir;

/// Written by the first release. The core's tests show that it means what it meant.
const GOLDEN: &str = include_str!("../../../agent-core/tests/core/state-v1.json");

fn current(folder: &Path) -> State {
    match load(folder) {
        Saved::Current(state) => state,
        other => panic!("{other:?}"),
    }
}

fn holding(name: &str, bytes: impl AsRef<[u8]>) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    folder
}

fn golden() -> State {
    current(holding("state.json", GOLDEN).path())
}

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn a_node_starts_empty_and_saves_one_file() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("not/yet/there");
    assert!(matches!(load(&folder), Saved::Absent));
    assert_ne!(golden(), State::default());
    for state in [State::default(), golden()] {
        save(&folder, &state).unwrap();
        assert_eq!(
            (current(&folder), names(&folder)),
            (state, vec!["state.json".to_owned()])
        );
    }
}

#[test]
fn a_file_of_a_later_version_is_set_aside_unchanged() {
    let later = GOLDEN.replacen(r#""version":1"#, r#""version":2"#, 1);
    let folder = holding("state.json", &later);
    assert!(matches!(load(folder.path()), Saved::Unreadable(why) if why.contains("version 2")));
    assert_eq!(
        fs::read_to_string(folder.path().join("state.unreadable.json")).unwrap(),
        later
    );
    assert!(matches!(load(folder.path()), Saved::Absent));
}

#[test]
fn a_state_that_could_not_be_replaced_is_outdated_until_another_is_saved() {
    let folder = holding("state.outdated.json", GOLDEN);
    assert!(matches!(load(folder.path()), Saved::Outdated(state) if state == golden()));
    save(folder.path(), &golden()).unwrap();
    assert_eq!(names(folder.path()), ["state.json"]);
}

#[test]
fn a_folder_that_cannot_be_made_is_an_error_that_names_the_file() {
    let parent = holding("plain-file", "");
    let error = save(&parent.path().join("plain-file/state"), &golden()).unwrap_err();
    assert!(
        error.to_string().ends_with("plain-file/state/state.json"),
        "{error}"
    );
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_file_that_is_cut_off_or_has_one_bit_flipped_is_not_believed(at: Index, bit in 0..8_u8, is_cut: bool) {
        let mut bytes = GOLDEN.trim_end().as_bytes().to_vec();
        let at = at.index(bytes.len());
        if is_cut { bytes.truncate(at) } else { bytes[at] ^= 1_u8 << bit }
        let folder = holding("state.json", bytes);
        prop_assert!(matches!(load(folder.path()), Saved::Unreadable(_)));
        prop_assert_eq!(names(folder.path()), ["state.unreadable.json"]);
    }
}
