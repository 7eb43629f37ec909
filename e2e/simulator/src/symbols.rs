//! Finds a kernel's name in the code object that the runtime loaded into GPU memory.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PT_DYNAMIC};

use crate::memory::View;

const PAGE: u64 = 4096;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

pub fn kernel_name(memory: &mut View, descriptor: u64) -> Option<String> {
    // The descriptors are in the first segment, which starts with the ELF header.
    let mut base = descriptor / PAGE * PAGE;
    while memory.read::<[u8; 4]>(base).ok()? != *b"\x7fELF" {
        base -= PAGE;
    }
    let header: Elf64_Ehdr = memory.read(base).ok()?;
    let dynamic = table::<Elf64_Phdr>(memory, base + header.e_phoff)
        .take(header.e_phnum.into())
        .find(|segment| segment.p_type == PT_DYNAMIC)?;
    let entries: Vec<[u64; 2]> = table(memory, base + dynamic.p_vaddr)
        .take(dynamic.p_memsz as usize / 16)
        .collect();
    let address = |tag| Some(base + entries.iter().find(|entry| entry[0] == tag)?[1]);
    let [_, symbols]: [u32; 2] = memory.read(address(DT_HASH)?).ok()?;
    let symbol = table::<Elf64_Sym>(memory, address(DT_SYMTAB)?)
        .take(symbols as usize)
        .find(|symbol| base + symbol.st_value == descriptor)?;
    let name = table::<u8>(memory, address(DT_STRTAB)? + u64::from(symbol.st_name))
        .take_while(|&byte| byte != 0);
    Some(
        name.map(char::from)
            .collect::<String>()
            .strip_suffix(".kd")?
            .into(),
    )
}

fn table<T: Copy>(memory: &mut View, address: u64) -> impl Iterator<Item = T> {
    (address..)
        .step_by(size_of::<T>())
        .map_while(|address| memory.read(address).ok())
}
