//! Reads programs, libraries and kpacks as they pass by.

mod bundle;
mod kpack;
mod library;
mod pages;

use std::io::{self, Read};

use rocm_host::installs::evidence;

pub(crate) use self::bundle::target;
use self::pages::Pages;
use crate::{digest::Hasher, layer::FileFacts};

/// Several times as many as there are.
pub(crate) const MAX_TARGETS: usize = 256;
/// hipBLAS is a thin layer over rocBLAS.
const HIPBLAS: &str = "libhipblas.so";

/// Absent if the file is no ELF file for a CPU, and no part of a runtime or compiler.
pub(crate) fn read_program(
    name: &str,
    file: impl Read,
    size: u64,
) -> io::Result<Option<FileFacts>> {
    let is_compared = evidence::is_runtime_or_compiler(name);
    let mut pages = Pages::new(file, size, is_compared.then(Hasher::sha256));
    match library::parts_to_keep(pages.ahead()) {
        Some(parts) => pages.copy_aside(parts),
        None if is_compared => {}
        None => return pages.finish().map(|_| None),
    }
    let mut facts = gpu_code(&mut pages);
    let (excerpts, hasher) = pages.finish()?;
    facts.digest = hasher.map(|hasher| hasher.finish().to_string());
    if let Some(library) = library::facts(&excerpts) {
        let is_blas = |name: &String| evidence::is_blas(name) || name.starts_with(HIPBLAS);
        facts.links_blas = library.needed.iter().any(is_blas);
        facts.library = (is_compared || evidence::is_blas(name)).then(|| library.to_text());
    }
    Ok(Some(facts))
}

/// Every bundle begins at a page. Searching between pages would find the magic in the tools that look for it.
fn gpu_code(pages: &mut Pages<impl Read>) -> FileFacts {
    let mut facts = FileFacts::default();
    while !pages.ahead().is_empty() {
        if facts.is_unreadable || !bundle::begins(pages.ahead()) {
            pages.skip_page();
            continue;
        }
        match bundle::targets(pages) {
            Some(targets) => facts.targets.extend(targets),
            None => facts.is_unreadable = true,
        }
        facts.is_unreadable |= facts.targets.len() > MAX_TARGETS;
        pages.align();
    }
    facts
}

pub(crate) fn read_kpack(file: impl Read, size: u64) -> io::Result<FileFacts> {
    let mut pages = Pages::new(file, size, None);
    let packed = kpack::targets(&mut pages);
    pages.finish()?;
    Ok(FileFacts {
        is_unreadable: packed.is_none(),
        packed: packed.unwrap_or_default(),
        ..FileFacts::default()
    })
}

/// A library's name without `.so` and its version, which packaging may change.
pub(crate) fn stem(name: &str) -> &str {
    let unversioned = name.split_once(".so.").map(|(stem, _)| stem);
    unversioned.or(name.strip_suffix(".so")).unwrap_or(name)
}
