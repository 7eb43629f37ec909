//! Takes what names a machine or a person out of a snapshot, and leaves it as readable as it was.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Component, Path, PathBuf},
};

use super::archive::{Archive, Entry};

/// The keys in KFD's properties that name one chip, or one machine's set of chips.
const SERIAL_KEYS: [&str; 2] = ["unique_id", "hive_id"];
/// What follows one of these in a path is somebody's name.
const HOME_FOLDERS: [&str; 3] = ["home", "homes", "users"];
/// Elsewhere in these, a word that equals a user's name is only a word, and discovery may depend on it.
const SYSTEM_FOLDERS: [&str; 6] = ["sys", "proc", "opt", "usr", "etc", "var"];

/// Equal serials get equal stand-ins, so partitions and hives still group as they did.
pub(super) fn replace_serials(archive: &mut Archive) {
    let mut stand_ins = BTreeMap::new();
    let mut without_serial = |line: &str| match line.split_once(' ') {
        Some((key, value)) if SERIAL_KEYS.contains(&key) && value != "0" => {
            let next = stand_ins.len() + 1;
            let stand_in = stand_ins.entry(value.to_owned()).or_insert(next);
            format!("{key} {stand_in}\n")
        }
        _ => format!("{line}\n"),
    };
    for (path, entry) in &mut archive.entries {
        if let Entry::File(text) = entry
            && path.ends_with("properties")
        {
            *text = text.lines().map(&mut without_serial).collect();
        }
    }
}

/// Renames each home folder `userN`, and any other folder of the same name, such as `/scratch/NAME`.
pub(super) fn replace_user_names(mut archive: Archive, user: Option<&str>) -> Archive {
    let names = UserNames::in_archive(&archive, user);
    let scrub_entry = |(path, entry): (PathBuf, Entry)| {
        let entry = match entry {
            Entry::Link(target) => Entry::Link(names.scrub_link(&path, target)),
            other => other,
        };
        (names.scrub(&path), entry)
    };
    archive.entries = archive.entries.into_iter().map(scrub_entry).collect();
    let errors = archive.manifest.errors.iter();
    archive.manifest.errors = errors
        .map(|(path, code)| (names.scrub(path), *code))
        .collect();
    for (_, path) in &mut archive.manifest.named_paths {
        *path = names.scrub(&normalized(path));
    }
    archive
}

/// Each name with its stand-in.
struct UserNames(BTreeMap<OsString, OsString>);

impl UserNames {
    fn in_archive(archive: &Archive, user: Option<&str>) -> Self {
        let targets = archive
            .entries
            .iter()
            .filter_map(|(path, entry)| match entry {
                Entry::Link(target) => Some(destination(path, target)),
                _ => None,
            });
        let flagged = archive
            .manifest
            .named_paths
            .iter()
            .map(|(_, path)| normalized(path));
        let paths = archive
            .entries
            .keys()
            .cloned()
            .chain(targets)
            .chain(flagged);
        let mut names: Vec<OsString> = user.into_iter().map(OsString::from).collect();
        for path in paths {
            let pairs = path.iter().zip(path.iter().skip(1));
            names.extend(
                pairs
                    .filter(|(parent, _)| is_home(parent))
                    .map(|(_, name)| name.to_owned()),
            );
        }
        names.sort();
        names.dedup();
        let stand_ins = (1..).map(|number| format!("user{number}").into());
        Self(names.into_iter().zip(stand_ins).collect())
    }

    fn scrub(&self, path: &Path) -> PathBuf {
        let top = path.iter().find(|part| *part != "/").unwrap_or_default();
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| top == *folder);
        let mut scrubbed = PathBuf::new();
        for part in path {
            let may_be_name = !is_system || scrubbed.file_name().is_some_and(is_home);
            let stand_in = self.0.get(part).filter(|_| may_be_name);
            scrubbed.push(stand_in.map_or(part, OsString::as_os_str));
        }
        scrubbed
    }

    /// A relative target does not show whose folder it leads into, so one with a name in it is made absolute.
    fn scrub_link(&self, link: &Path, target: PathBuf) -> PathBuf {
        if target.iter().any(|part| self.0.contains_key(part)) {
            self.scrub(&destination(link, &target))
        } else {
            target
        }
    }
}

fn is_home(folder: &OsStr) -> bool {
    HOME_FOLDERS
        .iter()
        .any(|home| folder.eq_ignore_ascii_case(home))
}

fn destination(link: &Path, target: &Path) -> PathBuf {
    normalized(&link.with_file_name("").join(target))
}

/// Absolute, and with no `..`.
fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::from("/");
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    normal
}
