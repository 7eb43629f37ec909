//! Which GPUs processes hold, from KFD's process list.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use super::Layout;
use crate::{
    Files,
    files::{NodePath, is_absence},
};

/// By process ID, the `gpu_id` of every device on which that process has memory or a queue.
///
/// An error means that nobody knows, as on a kernel without the list: take every GPU to be in use.
pub fn gpus_by_process(
    root: &(impl Files + ?Sized),
) -> io::Result<BTreeMap<String, BTreeSet<u32>>> {
    let kfd = Layout::find(&root)
        .kfd
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no KFD"))?;
    let mut by_process = BTreeMap::new();
    for process in kfd.join("proc").try_entries("")? {
        let mut in_use = BTreeSet::new();
        match add_process(&process, &mut in_use) {
            // A process may end while it is being read.
            Err(error) if process.exists() => return Err(error),
            _ => {}
        }
        if !in_use.is_empty() {
            by_process.insert(process.name().to_owned(), in_use);
        }
    }
    Ok(by_process)
}

fn add_process(process: &NodePath, in_use: &mut BTreeSet<u32>) -> io::Result<()> {
    // Every process has a `vram_<gpu_id>` for every GPU that it may see, used or not.
    for file in process.try_entries("vram_")? {
        if file.try_text()?.is_some_and(|bytes| bytes != "0") {
            in_use.extend(file.name().trim_start_matches("vram_").parse::<u32>());
        }
    }
    let queues = match process.join("queues").try_entries("") {
        Err(error) if is_absence(&error) => Vec::new(),
        queues => queues?,
    };
    for queue in queues {
        in_use.extend(
            queue
                .join("gpuid")
                .try_text()?
                .and_then(|id| id.parse::<u32>().ok()),
        );
    }
    Ok(())
}
