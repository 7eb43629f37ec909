//! Product names for GPUs that do not state their own.

use rocm_contract::gfx;

use crate::{Gpu, files::NodePath, pci::hex};

const LIBDRM_DATABASES: [&str; 3] = [
    "opt/amdgpu/share/libdrm/amdgpu.ids",
    "usr/share/libdrm/amdgpu.ids",
    "opt/rocm/share/libdrm/amdgpu.ids",
];
const PCI_DATABASES: [&str; 3] = [
    "usr/share/hwdata/pci.ids",
    "usr/share/misc/pci.ids",
    "usr/share/pci.ids",
];

/// libdrm's names come first because AMD's labeller uses them.
pub(super) fn fill(root: &NodePath, gpus: &mut [Gpu]) {
    for path in LIBDRM_DATABASES {
        fill_from(
            root,
            path,
            gpus,
            |line| libdrm_row(line).map(|row| row.0),
            libdrm_name,
        );
    }
    for gpu in gpus.iter_mut() {
        if let Some(known) = gfx::instinct(gpu.device_id) {
            gpu.virtual_function |= known.virtual_function;
            gpu.name
                .get_or_insert_with(|| format!("AMD Instinct {}", known.model));
        }
    }
    for path in PCI_DATABASES {
        let mut under_amd = false;
        let device_of = |line: &str| {
            if line.starts_with(|first: char| first.is_ascii_alphanumeric()) {
                under_amd = line.starts_with("1002 ");
                // The vendor's line is kept too, so that what is kept is a valid database.
                return under_amd.then_some(ANY_DEVICE);
            }
            pci_row(line).filter(|_| under_amd).map(|row| row.0)
        };
        fill_from(root, path, gpus, device_of, pci_name);
    }
}

const ANY_DEVICE: u16 = 0xffff;

fn fill_from(
    root: &NodePath,
    path: &str,
    gpus: &mut [Gpu],
    mut device_of: impl FnMut(&str) -> Option<u16>,
    name_in: fn(&str, &Gpu) -> Option<String>,
) {
    let wanted: Vec<u16> = gpus
        .iter()
        .filter(|gpu| gpu.name.is_none())
        .map(|gpu| gpu.device_id)
        .collect();
    if wanted.is_empty() {
        return;
    }
    let Some(database) = root.resolve(path) else {
        return;
    };
    let rows = database.read_matching(|line| {
        device_of(line).is_some_and(|id| id == ANY_DEVICE || wanted.contains(&id))
    });
    for gpu in gpus.iter_mut().filter(|gpu| gpu.name.is_none()) {
        gpu.name = name_in(&rows, gpu);
        gpu.name_source = gpu.name.is_some().then(|| database.on_node());
    }
}

fn libdrm_row(line: &str) -> Option<(u16, u8, &str)> {
    let mut columns = line.splitn(3, ',').map(str::trim);
    Some((
        hex(columns.next()?)?,
        hex(columns.next()?)?,
        columns.next()?,
    ))
}

/// Revisions of one chip are often different products, so an unknown revision needs every row to agree.
fn libdrm_name(rows: &str, gpu: &Gpu) -> Option<String> {
    let mut names = rows
        .lines()
        .filter_map(libdrm_row)
        .filter(|&(device, revision, _)| {
            device == gpu.device_id && gpu.revision.is_none_or(|own| own == revision)
        })
        .map(|row| row.2);
    let first = names.next()?;
    (gpu.revision.is_some() || names.all(|name| name == first)).then(|| first.to_owned())
}

fn pci_row(line: &str) -> Option<(u16, &str)> {
    let (device, name) = line.strip_prefix('\t')?.split_once(' ')?;
    Some((hex(device)?, name.trim()))
}

fn pci_name(rows: &str, gpu: &Gpu) -> Option<String> {
    rows.lines()
        .filter_map(pci_row)
        .find(|row| row.0 == gpu.device_id)
        .map(|row| row.1.to_owned())
}
