//! Which GPUs the node has, which it had, and which of them are served.

use rocm_contract::node::eligible_by_default;

use crate::gpu::Gpu;

/// Names some of a node's GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Address(String),
    Gfx(String),
    Integrated(bool),
}

impl Selector {
    fn names(&self, gpu: &Gpu) -> bool {
        match self {
            Self::Address(address) => gpu.address == *address,
            Self::Gfx(gfx) => gpu.model.platform.gfx == *gfx,
            Self::Integrated(integrated) => gpu.model.integrated == *integrated,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub include: Vec<Selector>,
    pub exclude: Vec<Selector>,
    pub limit: Option<usize>,
}

/// The GPUs just scanned, with those that were `known` and are gone marked as lost.
///
/// Lost GPUs keep their place, so that labels hold through a reset and no other GPU becomes eligible in their stead.
pub fn merge(known: &[Gpu], scanned: Vec<Gpu>, selection: &Selection) -> Vec<Gpu> {
    let replaced = |old: &Gpu| {
        scanned.iter().any(|new| {
            let modes = (
                &new.model.platform.partition_mode,
                &old.model.platform.partition_mode,
            );
            let repartitioned = new.model.platform.compute_units
                != old.model.platform.compute_units
                || matches!(modes, (Some(now), Some(before)) if now != before);
            new.id == old.id
                || (new.address == old.address && (repartitioned || new.partition == old.partition))
        })
    };
    let lost: Vec<Gpu> = known
        .iter()
        .filter(|old| !replaced(old))
        .map(|old| Gpu {
            lost: true,
            ..old.clone()
        })
        .collect();
    let mut gpus: Vec<Gpu> = scanned.into_iter().chain(lost).collect();
    gpus.sort_by(|a, b| (&a.address, a.partition).cmp(&(&b.address, b.partition)));
    share_unique_ids(&mut gpus);
    for gpu in &mut gpus {
        keep_unread_facts(gpu, known);
    }
    select(&mut gpus, selection);
    gpus
}

/// Some kernels give each partition a unique ID of its own. The first one's stands for the physical GPU.
pub(crate) fn share_unique_ids(sorted: &mut [Gpu]) {
    for partitions in sorted.chunk_by_mut(|a, b| a.address == b.address) {
        let first = partitions[0].unique_id;
        for gpu in partitions {
            gpu.unique_id = first;
        }
    }
}

/// Whether a version that was read both times has changed.
pub(crate) fn has_new_firmware(gpu: &Gpu, known: &[Gpu]) -> bool {
    let Some(old) = known.iter().find(|old| old.is_same_device(gpu)) else {
        return false;
    };
    let (before, now) = (&old.model, &gpu.model);
    let has_changed = |(block, version)| now.firmware.get(block).is_some_and(|new| new != version);
    (before.vbios.is_some() && before.vbios != now.vbios) || before.firmware.iter().any(has_changed)
}

/// A file that could not be read this time does not erase what it said before.
fn keep_unread_facts(new: &mut Gpu, known: &[Gpu]) {
    let same_card = |old: &&Gpu| {
        let (before, now) = (&old.model.platform, &new.model.platform);
        old.is_same_device(new)
            && before.device_id == now.device_id
            && before.compute_units == now.compute_units
    };
    if let Some(Gpu { model: old, .. }) = known.iter().find(same_card) {
        let model = &mut new.model;
        model.vram_bytes = model.vram_bytes.or(old.vram_bytes);
        model.product = model.product.take().or_else(|| old.product.clone());
        model.vbios = model.vbios.take().or_else(|| old.vbios.clone());
        if model.firmware.is_empty() {
            model.firmware.clone_from(&old.firmware);
        }
        model.platform.revision = model
            .platform
            .revision
            .take()
            .or_else(|| old.platform.revision.clone());
        // The kernel refuses this read while a GPU is being reset.
        let mode = &mut model.platform.partition_mode;
        *mode = mode.take().or_else(|| {
            old.platform
                .partition_mode
                .clone()
                .filter(|_| model.compute_partitioning)
        });
    }
}

fn select(gpus: &mut [Gpu], selection: &Selection) {
    let excluded = |gpu: &Gpu| selection.exclude.iter().any(|selector| selector.names(gpu));
    let by_default = eligible_by_default(gpus, |gpu| gpu.model.integrated);
    let mut room = selection.limit.unwrap_or(usize::MAX);
    for (gpu, by_default) in gpus.iter_mut().zip(by_default) {
        let wanted = match selection.include.as_slice() {
            [] => by_default,
            include => include.iter().any(|selector| selector.names(gpu)),
        };
        gpu.model.eligible = wanted && !excluded(gpu) && room > 0;
        room -= usize::from(gpu.model.eligible);
    }
}
