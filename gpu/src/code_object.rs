//! Checks that a compiler's output is for the target that was asked for.

use object::{
    Endianness, elf,
    read::elf::{FileHeader, SectionHeader},
};
use rocm_contract::gfx::TargetId;
use serde::Deserialize;

use crate::{
    error::{Error, Result},
    require,
    target::{Backend, Target},
};

type Header = elf::FileHeader64<Endianness>;

const NT_AMDGPU_METADATA: u32 = 32;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.target")]
    target: String,
}

pub fn check(code: &[u8], target: &Target) -> Result<()> {
    let header = Header::parse(code)
        .map_err(|error| Error::Wrong(format!("the code object is no ELF: {error}")))?;
    let machine = header.e_machine(Endianness::Little);
    if target.backend() == Backend::Cuda {
        require!(
            machine == elf::EM_CUDA,
            "the code object is for ELF machine {machine}, not for CUDA"
        );
        return Ok(());
    }
    require!(
        machine == elf::EM_AMDGPU,
        "the code object is for ELF machine {machine}, not for AMDGPU"
    );
    let found = amdhsa_target(header, code)
        .ok_or(Error::Wrong("the code object names no target".into()))?;
    require!(
        is_isa_of(&found, target),
        "the code object is for {found}, not for {target}"
    );
    Ok(())
}

/// Whether a name such as `amdgcn-amd-amdhsa--gfx90a:xnack-` has `target`'s processor.
pub fn is_isa_of(isa: &str, target: &Target) -> bool {
    let both = TargetId::parse(isa).zip(TargetId::parse(target.full_name()));
    both.is_some_and(|(found, wanted)| found.agrees_with(&wanted))
}

fn amdhsa_target(header: &Header, code: &[u8]) -> Option<String> {
    let endian = Endianness::Little;
    let sections = header.section_headers(endian, code).ok()?;
    let mut notes = sections
        .iter()
        .filter_map(|section| section.notes(endian, code).ok()?)
        .flatten()
        .flatten();
    let note = notes
        .find(|note| note.name() == b"AMDGPU" && note.n_type(endian).0 == NT_AMDGPU_METADATA)?;
    rmp_serde::from_slice::<Metadata>(note.desc())
        .ok()
        .map(|metadata| metadata.target)
}
