//! Container image names, resolved as a runtime resolves them, and patterns for them.
//!
//! `oci-spec` reads names too, but no patterns, and its regular expression alone takes 12 MiB.

use wildmatch::WildMatch;

/// In a toolchain's environment, the install that is to be probed. No job looks at it.
pub const PROBED_INSTALL_VARIABLE: &str = "ROCM_PROBE_ROCM_PATH";

/// Whether a variable has a say in which of an image's ROCm installs is loaded.
pub fn guides_search(name: &str) -> bool {
    let of_jobs = [
        "PATH",
        "PYTHONPATH",
        "ROCM_PATH",
        "HIP_PATH",
        "CUBECL_ROCM_PATH",
        "ROCBLAS_TENSILE_LIBPATH",
    ];
    of_jobs.contains(&name) || name == PROBED_INSTALL_VARIABLE
}

/// An image name with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// With its registry: `docker.io/library/ubuntu`.
    pub repository: String,
    /// Beside a digest the runtime ignores it, but it still says what the image is meant to be.
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Image {
    pub fn parse(text: &str) -> Self {
        let (name, tag, digest) = split(text);
        let default_tag = digest.is_none().then_some("latest");
        Self {
            repository: with_registry(name),
            tag: tag.or(default_tag).map(str::to_owned),
            digest: digest.map(str::to_owned),
        }
    }

    /// Whether a runtime would pull the same for both names. A digest is the same content in any repository.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.digest, &other.digest) {
            (None, None) => self.has_tag_of(other),
            (own, others) => own == others,
        }
    }

    /// What a runtime pulls: the digest, or else the tag.
    pub fn as_pulled(&self) -> String {
        let repository = &self.repository;
        match (&self.digest, &self.tag) {
            (Some(digest), _) => format!("{repository}@{digest}"),
            (None, tag) => format!("{repository}:{}", tag.as_deref().unwrap_or_default()),
        }
    }

    pub fn registry(&self) -> &str {
        self.repository.split('/').next().unwrap_or_default()
    }

    pub fn has_tag_of(&self, other: &Self) -> bool {
        self.repository == other.repository && self.tag.is_some() && self.tag == other.tag
    }
}

/// An image name in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    repository: WildMatch,
    version: VersionPattern,
}

#[derive(Clone, Debug, PartialEq)]
enum VersionPattern {
    /// Also an image that has only a digest.
    Any,
    Tag(WildMatch),
    Digest(WildMatch),
}

impl Pattern {
    pub fn parse(text: &str) -> Self {
        let (name, tag, digest) = split(text);
        let version = match (digest, tag) {
            (Some(digest), _) => VersionPattern::Digest(WildMatch::new(digest)),
            (None, Some("*")) => VersionPattern::Any,
            (None, None) if name.ends_with('*') => VersionPattern::Any,
            (None, tag) => VersionPattern::Tag(WildMatch::new(tag.unwrap_or("latest"))),
        };
        let is_for_any_registry = name.starts_with('*');
        let repository = if is_for_any_registry {
            WildMatch::new(name)
        } else {
            WildMatch::new(&with_registry(name))
        };
        Self {
            repository,
            version,
        }
    }

    pub fn matches(&self, image: &Image) -> bool {
        let fits = |pattern: &WildMatch, text: &Option<String>| {
            text.as_ref().is_some_and(|text| pattern.matches(text))
        };
        let version_fits = match &self.version {
            VersionPattern::Any => true,
            VersionPattern::Tag(pattern) => fits(pattern, &image.tag),
            VersionPattern::Digest(pattern) => fits(pattern, &image.digest),
        };
        version_fits && self.repository.matches(&image.repository)
    }
}

/// The three parts of `NAME[:TAG][@DIGEST]`.
fn split(text: &str) -> (&str, Option<&str>, Option<&str>) {
    let text = text.trim();
    let (tagged, digest) = match text.split_once('@') {
        Some((tagged, digest)) => (tagged, Some(digest)),
        None => (text, None),
    };
    match tagged.rsplit_once(':') {
        // A colon before a slash is that of a registry's port.
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag), digest),
        _ => (tagged, None, digest),
    }
}

/// `name` with Docker Hub's defaults. A `*` may stand for a registry or for a namespace, so it gets neither default.
fn with_registry(name: &str) -> String {
    let is_registry = |first: &str| first.contains(['.', ':', '*']) || first == "localhost";
    let (registry, path) = match name.split_once('/') {
        Some((first, path)) if is_registry(first) => (first.to_ascii_lowercase(), path),
        _ => ("docker.io".to_owned(), name),
    };
    match registry.as_str() {
        "docker.io" | "index.docker.io" if path.contains(['/', '*']) => format!("docker.io/{path}"),
        "docker.io" | "index.docker.io" => format!("docker.io/library/{path}"),
        _ => format!("{registry}/{path}"),
    }
}
