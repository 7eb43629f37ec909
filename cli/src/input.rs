//! Reading a file that a flag names.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};

/// Room for the contracts of several thousand nodes.
const MAX_FILE_MIB: u64 = 128;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<String> {
    let input: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let (mut input, mut bytes) = (input.take((MAX_FILE_MIB << 20) + 1), Vec::new());
    input.read_to_end(&mut bytes)?;
    ensure!(
        input.limit() > 0,
        "it is larger than the limit of {MAX_FILE_MIB} MiB"
    );
    let text = str::from_utf8(&bytes).context("it is not UTF-8 text")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
