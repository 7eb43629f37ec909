//! Small ELF files, laid out as a linker lays them out.

const PAGE_BYTES: usize = 4096;
const HEADER_BYTES: u64 = 64;
const SEGMENT_BYTES: u64 = 56;

/// A library with code for these targets, such as `gfx90a:xnack-`.
pub fn gpu_binary(targets: &[&str]) -> Vec<u8> {
    Elf::default().with(bundle(targets)).bytes()
}

/// A plain offload bundle. What does not begin with `gfx` is taken for an entry's whole ID.
pub fn bundle(targets: &[&str]) -> Vec<u8> {
    let id = |target: &&str| {
        let triple = if target.starts_with("gfx") {
            "hipv4-amdgcn-amd-amdhsa--"
        } else {
            ""
        };
        (format!("{triple}{target}"), 1)
    };
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), 0);
    let mut bytes = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    put(&mut bytes, &[targets.len() as u64 + 1]);
    for (id, size) in [host].into_iter().chain(targets.iter().map(id)) {
        put(&mut bytes, &[0, size, id.len() as u64]);
        bytes.extend(id.as_bytes());
    }
    bytes
}

#[derive(Clone, Default)]
pub struct Elf {
    needed: Vec<String>,
    pages: Vec<Vec<u8>>,
}

impl Elf {
    #[must_use]
    pub fn linking(mut self, library: &str) -> Self {
        self.needed.push(library.to_owned());
        self
    }

    /// Adds data at the start of a page.
    #[must_use]
    pub fn with(mut self, data: Vec<u8>) -> Self {
        self.pages.push(data);
        self
    }

    /// The header, a loaded and a dynamic segment, the names, the data, and last the dynamic table.
    pub fn bytes(&self) -> Vec<u8> {
        const NEEDED: u64 = 1;
        const STRTAB: u64 = 5;
        let names_at = HEADER_BYTES + 2 * SEGMENT_BYTES;
        let mut body = vec![0; usize::try_from(names_at).unwrap()];
        let mut dynamic = Vec::new();
        for name in &self.needed {
            put(&mut dynamic, &[NEEDED, body.len() as u64 - names_at]);
            body.extend(name.bytes().chain([0]));
        }
        put(&mut dynamic, &[STRTAB, names_at, 0, 0]);
        for data in self.pages.iter().chain([&dynamic]) {
            body.resize(body.len().next_multiple_of(PAGE_BYTES), 0);
            body.extend(data);
        }
        let (size, dynamic_size) = (body.len() as u64, dynamic.len() as u64);
        let dynamic_at = size - dynamic_size;

        let mut head = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        // A shared object for x86-64, of version 1.
        head.extend([3, 0, 62, 0, 1, 0, 0, 0]);
        put(&mut head, &[0, HEADER_BYTES, 0]);
        head.extend([0, 0, 0, 0, 64, 0, 56, 0, 2, 0, 64, 0, 0, 0, 0, 0]);
        put(&mut head, &[1, 0, 0, 0, size, size, 4096]);
        put(
            &mut head,
            &[2, dynamic_at, dynamic_at, 0, dynamic_size, dynamic_size, 8],
        );
        body[..head.len()].copy_from_slice(&head);
        body
    }
}

fn put(bytes: &mut Vec<u8>, numbers: &[u64]) {
    bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
}
