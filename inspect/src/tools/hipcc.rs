//! `hipcc --version`, `hipconfig --full`, and the bare versions that files and `hipconfig --version` give.

use rocm_host::installs::{HipVersion, hip_version_in};

use super::{
    error::ParseError,
    fields::{key_and_value, normal_form},
    reading::Reading,
    tool::Tool,
};

pub(super) fn starts(line: &str) -> bool {
    line.starts_with("hip version:") || line.starts_with("hip version :")
}

pub(super) fn is_clang_line(line: &str) -> bool {
    line.contains("clang version ")
}

pub(super) fn parse(lines: &[&str]) -> Result<Reading, ParseError> {
    let find = |test: fn(&str) -> bool| lines.iter().position(|line| test(&normal_form(line)));
    let tool = if find(|line| line.starts_with("hip_path")).is_some() {
        Tool::Hipconfig
    } else {
        Tool::Hipcc
    };
    let cut_off = |sign| ParseError::CutOff { tool, sign };
    let hip = lines
        .first()
        .and_then(|line| HipVersion::parse(key_and_value(line)?.1));
    let hip = Some(hip.ok_or_else(|| cut_off("its HIP version is incomplete"))?);

    let Some(position) = find(is_clang_line) else {
        let complaint = find(|line| {
            line.contains("clang") && (line.contains("not found") || line.contains("no such"))
        });
        let words =
            lines[complaint.ok_or_else(|| cut_off("no clang version follows the HIP version"))?];
        return Ok(Reading {
            hip,
            ..Reading::failed(tool, words.trim())
        });
    };
    let clang = normal_form(lines[position]);
    let word_after = |mark: &str| {
        clang
            .split_once(mark)
            .and_then(|(_, rest)| rest.split([' ', ')']).next())
    };
    let version = word_after("clang version ")
        .unwrap_or_default()
        .trim_end_matches("git");
    if version.split('.').filter(|part| !part.is_empty()).count() < 3
        || clang.contains('(') != clang.contains(')')
    {
        return Err(cut_off("its clang version is incomplete"));
    }
    Ok(Reading {
        hip,
        clang_version: Some(version.to_owned()),
        rocm_version: word_after(" roc-").map(str::to_owned),
        ..Reading::new(tool)
    })
}

/// A line that holds a version and nothing else.
pub(super) fn bare_version(line: &str) -> Option<Reading> {
    let is_plain = line
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit() || b".-".contains(&byte));
    let hip = HipVersion::parse(line).filter(|_| is_plain)?;
    // HIP's patch number is a five-digit build date, and ROCm's a digit or two.
    Some(if hip.version.rsplit('.').next()?.len() > 3 {
        Reading {
            hip: Some(hip),
            ..Reading::new(Tool::Hipconfig)
        }
    } else {
        Reading {
            rocm_version: Some(line.to_owned()),
            ..Reading::new(Tool::VersionFile)
        }
    })
}

/// The text of `share/hip/version` or `hip_version.h`.
pub(super) fn version_file(text: &str) -> Option<Reading> {
    Some(Reading {
        hip: Some(hip_version_in(text)?),
        ..Reading::new(Tool::VersionFile)
    })
}
