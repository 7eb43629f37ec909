//! Choosing one of the installs that were found.

use super::versions::numbers;

/// What the choice looks at, whether files or a tool's output told it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub rocm_version: Option<&'a str>,
    pub has_hip_version: bool,
    pub has_runtime: bool,
}

impl Candidate<'_> {
    pub fn is_runnable(&self) -> bool {
        self.has_hip_version && self.has_runtime
    }
}

/// The first with the required major version; else the first that can run; else the nearest to that.
pub fn choose(candidates: &[Candidate], required_rocm: Option<&str>) -> Option<usize> {
    let versions = candidates.iter().map(|one| one.rocm_version);
    required_rocm
        .and_then(|wanted| Some(with_major_version(versions, wanted)?.index))
        .or_else(|| candidates.iter().position(Candidate::is_runnable))
        .or_else(|| candidates.iter().position(|one| one.has_hip_version))
        .or_else(|| (!candidates.is_empty()).then_some(0))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match {
    /// The install's position among those searched.
    pub index: usize,
    /// Whether the minor and patch numbers agree too, as far as they were asked for.
    pub exact: bool,
}

/// The first of `versions` with the major version of `wanted`.
pub fn with_major_version<'a>(
    versions: impl IntoIterator<Item = Option<&'a str>>,
    wanted: &str,
) -> Option<Match> {
    let wanted = numbers(wanted);
    versions
        .into_iter()
        .enumerate()
        .find_map(|(index, version)| {
            let found = numbers(version?);
            (found.first()? == wanted.first()?).then(|| Match {
                index,
                exact: found.starts_with(&wanted),
            })
        })
}
