//! What a shared library says of itself. Only its headers and a few small sections are read.

use std::fs::File;

use object::{
    Endianness, ReadCache,
    elf::{DT_NEEDED, DT_SONAME, FileHeader64, NT_GNU_BUILD_ID},
    read::elf::{Dyn, FileHeader, SectionHeader, SectionTable},
};
use rocm_contract::identity::short_digest;

type Header = FileHeader64<Endianness>;
type Sections<'a> = SectionTable<'a, Header, &'a ReadCache<File>>;

/// The sections that are read hold a few hundred bytes.
const MAX_SECTION_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LibraryFacts {
    pub needed: Vec<String>,
    pub soname: Option<String>,
    /// The clang that compiled it.
    pub clang_version: Option<String>,
    /// The linker's build ID or, where it left none, a digest of the sections' sizes.
    pub build: Option<String>,
}

impl LibraryFacts {
    pub fn read(file: File) -> object::Result<Self> {
        let data = &ReadCache::new(file);
        let header = Header::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let mut facts = Self {
            clang_version: clang_version(&sections, endian, data),
            build: build_id(&sections, endian, data).or_else(|| {
                let sizes = sections.iter().map(|section| section.sh_size(endian));
                Some(Self::build_of_sections(sizes))
            }),
            ..Self::default()
        };
        let Some((entries, names)) = sections.dynamic(endian, data)? else {
            return Ok(facts);
        };
        let names = sections.strings(endian, data, names)?;
        for entry in entries {
            let name = || Ok(String::from_utf8_lossy(entry.string(endian, names)?).into_owned());
            match entry.d_tag(endian) {
                DT_NEEDED => facts.needed.push(name()?),
                DT_SONAME => facts.soname = Some(name()?),
                _ => {}
            }
        }
        Ok(facts)
    }

    /// What stands in for a build ID.
    pub fn build_of_sections(sizes: impl Iterator<Item = u64>) -> String {
        short_digest("sections/v1", sizes.map(|size| size.to_string()))
    }

    /// The version of the clang that signed a `.comment` section.
    pub fn clang_version_in(comment: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(comment);
        let (_, rest) = text.split_once("clang version ")?;
        let version = rest.split([' ', '\0']).next()?;
        Some(version.trim_end_matches("git").to_owned())
    }

    /// The form that a snapshot keeps: a line for each needed library, and `key: value` for the rest.
    pub fn to_text(&self) -> String {
        let keyed = [
            ("soname", &self.soname),
            ("clang", &self.clang_version),
            ("build", &self.build),
        ];
        let keyed = keyed
            .into_iter()
            .filter_map(|(key, value)| Some(format!("{key}: {}", value.as_ref()?)));
        let lines: Vec<String> = self.needed.iter().cloned().chain(keyed).collect();
        lines.join("\n")
    }

    pub fn from_text(text: &str) -> Self {
        let mut facts = Self::default();
        for line in text.lines() {
            match line.split_once(": ") {
                Some(("soname", name)) => facts.soname = Some(name.to_owned()),
                Some(("clang", version)) => facts.clang_version = Some(version.to_owned()),
                Some(("build", build)) => facts.build = Some(build.to_owned()),
                _ => facts.needed.push(line.to_owned()),
            }
        }
        facts
    }
}

fn clang_version(
    sections: &Sections,
    endian: Endianness,
    data: &ReadCache<File>,
) -> Option<String> {
    let (_, comment) = sections
        .section_by_name(endian, b".comment")
        .filter(|(_, section)| section.sh_size(endian) <= MAX_SECTION_BYTES)?;
    LibraryFacts::clang_version_in(comment.data(endian, data).ok()?)
}

fn build_id(sections: &Sections, endian: Endianness, data: &ReadCache<File>) -> Option<String> {
    let (_, section) = sections
        .section_by_name(endian, b".note.gnu.build-id")
        .filter(|(_, section)| section.sh_size(endian) <= MAX_SECTION_BYTES)?;
    let note = section.notes(endian, data).ok()??.next().ok()??;
    (note.n_type(endian) == NT_GNU_BUILD_ID).then(|| hex::encode(note.desc()))
}
