//! What a worker's libraries print. It comes through a pipe, so that a full disk cannot hide it.

use std::io::{self, PipeReader, PipeWriter, Read};

const KEPT_BYTES: usize = 64 << 10;
const QUOTED_CHARS: usize = 240;

#[derive(Debug)]
pub struct Log {
    pipe: PipeReader,
    text: Vec<u8>,
}

impl Log {
    pub fn new() -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok((
            Self {
                pipe,
                text: Vec::new(),
            },
            writer,
        ))
    }

    /// Takes what is waiting, so that the worker never blocks for long. Only the latest is kept.
    pub fn drain(&mut self) {
        // An empty pipe is the error that ends the read.
        let _ = (&self.pipe)
            .take(16 * KEPT_BYTES as u64)
            .read_to_end(&mut self.text);
        self.text
            .drain(..self.text.len().saturating_sub(KEPT_BYTES));
    }

    /// All that was printed since the last call.
    pub fn take(&mut self) -> String {
        self.drain();
        String::from_utf8_lossy(&std::mem::take(&mut self.text)).into_owned()
    }
}

/// The part of `log` that says what went wrong, on one line: from its first complaint on, or else its end.
pub fn diagnosis(log: &str) -> String {
    const COMPLAINTS: [&str; 7] = [
        "error",
        "fault ",
        "assert",
        "panicked",
        "terminate",
        "abort",
        "failed",
    ];
    let complains = |line: &&str| {
        let line = line.to_lowercase();
        COMPLAINTS.iter().any(|word| line.contains(word)) && !line.contains("warning")
    };
    let from_complaint: Vec<&str> = log.lines().skip_while(|line| !complains(line)).collect();
    let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    if from_complaint.is_empty() {
        let text = one_line(log);
        let excess = text.chars().count().saturating_sub(QUOTED_CHARS);
        return text.chars().skip(excess).collect();
    }
    one_line(&from_complaint.join(" "))
        .chars()
        .take(QUOTED_CHARS)
        .collect()
}

/// Whether a compiler's log, or a dying process's words, blame memory, disk or threads. Libraries tell it no other way.
pub fn speaks_of_exhaustion(text: &str) -> bool {
    const WORDS: [&str; 10] = [
        "out of memory",
        "out_of_resources",
        "bad_alloc",
        "memory allocation of",
        "cannot allocate",
        "no space left",
        "disk quota exceeded",
        "too many open files",
        "resource temporarily unavailable",
        "pthread_create",
    ];
    let text = text.to_lowercase();
    WORDS.iter().any(|words| text.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_quoted_and_not_the_list_after_it() {
        let log = format!(
            "warning: no error yet\n{}",
            include_str!("../../tests/inputs/rocblas-abort.txt")
        );
        let quoted = diagnosis(&log);
        assert!(quoted.starts_with("rocBLAS error: Cannot read"), "{quoted}");
        assert!(quoted.contains("for GPU arch : gfx942") && quoted.len() <= QUOTED_CHARS);
    }

    #[test]
    fn with_no_complaint_the_end_is_quoted() {
        assert!(diagnosis(&format!("{}\nthe end\n", "é ".repeat(999))).ends_with("é the end"));
    }
}
