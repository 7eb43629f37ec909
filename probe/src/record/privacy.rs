//! Finds text that could identify a person or a machine.

/// What `text` seems to hold, if that is private. A bare host or user name looks like any other word, and is missed.
pub fn private_content(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let words = || text.split(|c: char| c.is_whitespace() || "()[],;=\"'".contains(c));
    let has_word = |names: &[&str]| words().any(|word| names.contains(&word.trim_end_matches(':')));
    let is_host = |word: &str| {
        [".local", ".internal", ".lan", ".com", ".net", ".org"]
            .iter()
            .any(|end| word.ends_with(end))
    };
    let is_uuid = |word: &str| {
        let id = word
            .strip_prefix("gpu-")
            .or_else(|| (word.matches('-').count() == 4).then_some(word));
        id.is_some_and(|id| id.len() >= 16 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-'))
    };
    if words().any(|word| word.len() > 1 && word.starts_with(['/', '~']))
        || ["\\", "/home/", "/users/"]
            .iter()
            .any(|part| text.contains(part))
    {
        Some("a path")
    } else if text.contains('@') || has_word(&["user", "username"]) {
        Some("a user name")
    } else if words().any(is_host) || has_word(&["host", "hostname"]) {
        Some("a host name")
    } else if words().any(is_uuid) || has_word(&["serial", "s/n", "uuid"]) {
        Some("a serial number")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_products_and_versions_are_public() {
        for text in [
            "AMD Instinct MI250X/MI250",
            "AMD Instinct MI250X / MI250",
            "llvmpipe (LLVM 15.0.6, 256 bits)",
            "gpu:amd/gfx1151",
            "cpu/absent",
            "5.14.0-427.13.1.el9_4.x86_64",
            "6.8.0-45-generic",
        ] {
            assert_eq!(private_content(text), None, "{text}");
        }
    }

    #[test]
    fn paths_names_and_serials_are_not() {
        for text in [
            "HIP at /home/ada/rocm",
            r"C:\Users\ada",
            "~/rocm",
            "ada@node7",
            "on node7.lab.internal",
            "hostname=node7",
            "Serial: 692251001124",
            "GPU-5f3a9c0e11d24b77",
            "123e4567-e89b-12d3-a456-426614174000",
        ] {
            assert!(private_content(text).is_some(), "{text}");
        }
    }
}
