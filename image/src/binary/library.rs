//! What an ELF file says of itself, from the parts that its program headers point to.
//!
//! The names of the sections can lie anywhere before their table, so a single pass cannot rely on them.

use std::ops::Range;

use object::{
    LittleEndian as Le, ReadRef,
    elf::{self, FileHeader64, ProgramHeader64, SectionHeader64},
    read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader},
};
use rocm_host::LibraryFacts;

use super::pages::Excerpts;

type Header = FileHeader64<Le>;
type Segment = ProgramHeader64<Le>;

const MAX_SEGMENTS: usize = 32;
/// The names of symbols and libraries are within this much of a segment's start.
const SEGMENT_BYTES: u64 = 16 << 20;
const TABLE_BYTES: u64 = 64 << 10;
const MAX_NAMES: usize = 256;
const MAX_NAME_BYTES: u64 = 256;

/// The parts that [`facts`] needs, given the file's start. Absent unless it is a program or library for a CPU.
pub(super) fn parts_to_keep(start: &[u8]) -> Option<Vec<Range<u64>>> {
    let header = Header::parse(start).ok()?;
    header.endian().ok()?;
    if header.e_machine(Le) == elf::EM_AMDGPU || header.e_type(Le) == elf::ET_REL {
        return None;
    }
    let from = |offset: u64, length: u64| offset..offset.saturating_add(length);
    let up_to =
        |segment: &Segment, limit| from(segment.p_offset(Le), segment.p_filesz(Le).min(limit));
    let segments = header.program_headers(Le, start).unwrap_or_default();
    let (loads, others): (Vec<&Segment>, Vec<&Segment>) = segments
        .iter()
        .take(MAX_SEGMENTS)
        .partition(|segment| segment.p_type(Le) == elf::PT_LOAD);
    let mut parts = vec![from(0, TABLE_BYTES), from(header.e_shoff(Le), TABLE_BYTES)];
    parts.extend(others.iter().map(|segment| up_to(segment, TABLE_BYTES)));
    for (index, load) in loads.iter().enumerate() {
        // A linker puts the names in the first segment, and patchelf moves them to a new one at the end.
        if index == 0 || index + 2 >= loads.len() {
            parts.push(up_to(load, SEGMENT_BYTES));
        }
        // The compilers' signatures follow what was the last segment when the file was linked.
        parts.push(from(up_to(load, u64::MAX).end, TABLE_BYTES));
    }
    Some(parts)
}

pub(super) fn facts(file: &Excerpts) -> Option<LibraryFacts> {
    let header = Header::parse(file).ok()?;
    let segments = header.program_headers(Le, file).ok()?;
    let sections = header.section_headers(Le, file).unwrap_or_default();
    let sizes = sections.iter().map(|section| section.sh_size(Le));
    let mut facts = LibraryFacts {
        clang_version: clang_version(sections, file),
        build: build_id(segments, file).or_else(|| Some(LibraryFacts::build_of_sections(sizes))),
        ..LibraryFacts::default()
    };
    add_names(&mut facts, segments, file);
    Some(facts)
}

fn add_names(facts: &mut LibraryFacts, segments: &[Segment], file: &Excerpts) -> Option<()> {
    let entries = segments
        .iter()
        .find_map(|segment| segment.dynamic(Le, file).ok()?)?;
    let table = entries
        .iter()
        .find(|entry| entry.d_tag(Le) == elf::DT_STRTAB)?;
    let table = file_offset(segments, table.d_val(Le))?;
    for entry in entries.iter().take(MAX_NAMES) {
        let name = || {
            let start = table.checked_add(entry.d_val(Le))?;
            let name = file.read_bytes_at_until(start..start.checked_add(MAX_NAME_BYTES)?, 0);
            Some(String::from_utf8_lossy(name.ok()?).into_owned())
        };
        match entry.d_tag(Le) {
            elf::DT_NEEDED => facts.needed.extend(name()),
            elf::DT_SONAME => facts.soname = name(),
            _ => {}
        }
    }
    Some(())
}

fn file_offset(segments: &[Segment], address: u64) -> Option<u64> {
    segments.iter().find_map(|segment| {
        let within = address.checked_sub(segment.p_vaddr(Le))?;
        let holds_it = segment.p_type(Le) == elf::PT_LOAD && within < segment.p_filesz(Le);
        holds_it.then(|| segment.p_offset(Le).checked_add(within))?
    })
}

fn build_id(segments: &[Segment], file: &Excerpts) -> Option<String> {
    segments.iter().find_map(|segment| {
        let mut notes = segment.notes(Le, file).ok()??;
        while let Some(note) = notes.next().ok()? {
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(Le) == elf::NT_GNU_BUILD_ID {
                return Some(hex::encode(note.desc()));
            }
        }
        None
    })
}

/// `.comment` is the first section of strings that is not loaded.
fn clang_version(sections: &[SectionHeader64<Le>], file: &Excerpts) -> Option<String> {
    let comment = sections.iter().find(|section| {
        section.sh_type(Le) == elf::SHT_PROGBITS
            && section.sh_addr(Le) == 0
            && section.sh_entsize(Le) == 1
    })?;
    LibraryFacts::clang_version_in(comment.data(Le, file).ok()?)
}
