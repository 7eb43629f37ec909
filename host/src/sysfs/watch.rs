//! Cheap tests of whether a new scan is due. Sysfs sends no inotify events for these changes.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use super::{Layout, Problems, cards};
use crate::{Files, PciAddress, files::NodePath};

/// Comparable within one process only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeToken(u64);

/// Differs once the driver, KFD's topology, a card's binding or its partition mode has changed.
///
/// Take it before the scan that it stands for.
pub fn topology_token(root: &(impl Files + ?Sized)) -> ChangeToken {
    let layout = Layout::find(&root);
    let mut problems = Problems::default();
    let mut hash = DefaultHasher::new();
    (layout.driver(&mut problems), layout.generation()).hash(&mut hash);
    if let Some(kfd) = &layout.kfd {
        hash_listing(&kfd.join("topology/nodes"), &mut hash);
    }
    for card in bound_cards(&layout) {
        (card.name(), cards::partition_mode(&card, &mut problems)).hash(&mut hash);
    }
    ChangeToken(hash.finish())
}

/// Differs once a PCI device or a DRM node has come or gone. These listings cost more, and matter less.
pub fn device_token(root: &(impl Files + ?Sized)) -> ChangeToken {
    let layout = Layout::find(&root);
    let mut hash = DefaultHasher::new();
    for card in bound_cards(&layout) {
        hash_listing(&card.join("drm"), &mut hash);
    }
    for folder in ["bus/pci/devices", "class/drm"] {
        hash_listing(&layout.sys.join(folder), &mut hash);
    }
    ChangeToken(hash.finish())
}

fn bound_cards<'a>(layout: &Layout<'a>) -> Vec<NodePath<'a>> {
    let mut entries = layout.bound_devices();
    entries.retain(|entry| entry.name().parse::<PciAddress>().is_ok());
    entries
}

/// A GPU's firmware versions as they are now, which no token covers.
pub fn firmware(root: &(impl Files + ?Sized), gpu: &crate::Gpu) -> BTreeMap<String, u64> {
    let folder = gpu
        .folder
        .as_ref()
        .map(|folder| NodePath::root(&root).join(folder));
    folder
        .map(|folder| cards::firmware(&folder))
        .unwrap_or_default()
}

fn hash_listing(folder: &NodePath, hash: &mut impl Hasher) {
    let mut names = folder.files.list(&folder.path, "").unwrap_or_default();
    names.sort_unstable();
    names.hash(hash);
}
