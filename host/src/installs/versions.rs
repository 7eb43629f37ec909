//! Versions. They stay text, since many are not SemVer.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HipVersion {
    /// Such as `6.3.42134`.
    pub version: String,
    /// The suffix that tells builds of one version apart.
    pub build: Option<String>,
}

impl HipVersion {
    /// Reads `6.3.42134-a9a80e791` or `6.3.42134`.
    pub fn parse(text: &str) -> Option<Self> {
        let (version, build) = text.split_once('-').unwrap_or((text, ""));
        let well_formed = version
            .split('.')
            .map(|part| part.parse::<u32>().is_ok())
            .eq([true; 3]);
        well_formed.then(|| Self {
            version: version.to_owned(),
            build: non_empty(build),
        })
    }
}

/// The version in the text of `share/hip/version` or `hip_version.h`.
pub fn hip_version_in(text: &str) -> Option<HipVersion> {
    let field = |name: &str| defined(text, &format!("HIP_VERSION_{name}"));
    let hip = HipVersion::parse(&format!(
        "{}.{}.{}",
        field("MAJOR")?,
        field("MINOR")?,
        field("PATCH")?
    ))?;
    Some(HipVersion {
        build: field("GITHASH").and_then(non_empty).or(hip.build),
        ..hip
    })
}

/// The value in a line such as `KEY=1` or `#define KEY "1"`.
pub(super) fn defined<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let line = line.trim().trim_start_matches("#define").trim_start();
        let value = line.strip_prefix(key)?.strip_prefix(['=', ' ', '\t'])?;
        Some(value.trim().trim_matches('"'))
    })
}

/// The runs of digits in a version or a name, for ordering.
pub(super) fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

pub(super) fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
