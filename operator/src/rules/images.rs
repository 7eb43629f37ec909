//! When a registry is asked about an image, what is kept of its answer, and for how long.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use rocm_contract::image::Image;
use rocm_crds::{ImageKey, ImageProblem, ImageStatus, Images};
use rocm_image::{Error, ErrorKind, Progress, REPORT_VERSION};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// How long a watch may take to bring back what was written.
const LONGEST_ECHO: Duration = Duration::from_secs(15);
/// A registry that stumbles once does not make an image one that cannot be read.
const TRIES: u32 = 3;
pub const MAX_UNUSED: usize = 1000;
pub const UNUSED_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Who wants to know what an image holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Want {
    /// When the latest of the pods that are gated for it was first seen.
    pub gated_since: Option<Instant>,
    /// The webhook has asked, and has had no answer.
    pub is_requested: bool,
}

impl Want {
    /// Otherwise no one waits: only pods that were admitted before run the image.
    pub fn is_urgent(&self, key: &ImageKey) -> bool {
        self.gated_since.is_some() || self.is_requested || key.namespace.is_none()
    }
}

/// The leader's dealings with a registry over one image.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub wanted_since: Instant,
    pub last_ended: Option<Instant>,
    /// When the last try that ended in a status began, and that status.
    pub answer: Option<(Instant, ImageStatus)>,
    /// The tries since then.
    pub failures: u32,
    /// How long the registry asked to be left alone.
    pub retry_after: Duration,
    /// While layers are being read.
    pub progress: Option<Progress>,
}

impl Lookup {
    pub fn new(now: Instant) -> Self {
        Self {
            wanted_since: now,
            last_ended: None,
            answer: None,
            failures: 0,
            retry_after: Duration::ZERO,
            progress: None,
        }
    }

    /// Whether `stored` is what the registry said to a question from after `time`.
    pub fn vouches_for(&self, stored: Option<&ImageStatus>, time: Instant) -> bool {
        let answer = self.answer.as_ref();
        answer.is_some_and(|(began, status)| *began >= time && stored == Some(status))
    }

    /// When to ask the registry next, if ever.
    pub fn due(&self, key: &ImageKey, want: Want, images: &Images) -> Option<Instant> {
        let stored = images.status(key);
        let is_current = stored.is_some_and(|status| status.reader_version == REPORT_VERSION);
        if images.is_settled(key) && is_current && !want.is_requested {
            return None;
        }
        let problem = stored.and_then(|status| status.problem.as_ref());
        let may_pass = problem.is_some_and(|problem| {
            key.namespace.is_none() || problem.reason == reason(ErrorKind::Unavailable)
        });
        if is_current && !may_pass && want.gated_since.is_none() && !want.is_requested {
            return None;
        }
        let Some(ended) = self.last_ended else {
            return Some(self.wanted_since);
        };
        let since = want.gated_since.unwrap_or(self.wanted_since);
        if let (0, Some((began, answer))) = (self.failures, &self.answer) {
            if stored != Some(answer) {
                // Most likely the watch has not brought it back yet.
                return Some(ended + LONGEST_ECHO);
            }
            if want.is_requested || *began < since {
                return Some(ended);
            }
        }
        // Each pause is as long as the wait so far, which doubles them.
        let pause = ended.saturating_duration_since(since).max(self.retry_after);
        Some(ended + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }
}

fn reason(kind: ErrorKind) -> String {
    format!("{kind:?}")
}

/// What is already known of `digest`, which the registry has just let `key` see.
///
/// Another registry's word counts for nothing: anyone can run one that claims to have any digest.
pub fn known<'a>(images: &'a Images, key: &ImageKey, digest: &str) -> Option<&'a ImageStatus> {
    let image = Image::parse(&key.image);
    let is_final = |other: &ImageKey, status: &ImageStatus| match &status.problem {
        None => true,
        Some(problem) => {
            let of_the_image = [ErrorKind::Invalid, ErrorKind::TooLarge].map(reason);
            other == key && of_the_image.contains(&problem.reason)
        }
    };
    images.stored.iter().find_map(|(other, stored)| {
        let status = stored.status.as_ref()?;
        let is_same = status.digest.as_deref() == Some(digest)
            && status.reader_version == REPORT_VERSION
            && other.env == key.env
            && Image::parse(&other.image).registry() == image.registry();
        (is_same && is_final(other, status)).then_some(status)
    })
}

/// A try that failed, perhaps after the registry had given the digest.
pub struct Failure {
    pub digest: Option<String>,
    pub error: Error,
}

/// The status that follows `old` after a failure, or none if the image is first to be tried again.
pub fn after_failure(
    key: &ImageKey,
    old: Option<&ImageStatus>,
    Failure { digest, error }: &Failure,
    earlier_failures: u32,
) -> Option<ImageStatus> {
    let may_pass = matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Cancelled);
    if let Some(old) = old {
        let is_registry_down = may_pass && digest.is_none();
        if old.contents.is_some() && (key.is_pinned() || is_registry_down) {
            return Some(old.clone());
        }
        // The old wording stays, since a message may differ at each try and nothing is to be written at rest.
        let old_reason = old.problem.as_ref().map(|problem| &problem.reason);
        let is_same = old_reason == Some(&reason(error.kind)) && old.digest == *digest;
        if is_same && old.reader_version == REPORT_VERSION {
            return Some(old.clone());
        }
    }
    (!may_pass || earlier_failures + 1 >= TRIES).then(|| ImageStatus {
        reader_version: REPORT_VERSION,
        digest: digest.clone(),
        problem: Some(ImageProblem {
            reason: reason(error.kind),
            message: error.message.clone(),
        }),
        ..ImageStatus::default()
    })
}

/// Of the images that nothing uses, each with its last use, those that are to be forgotten.
///
/// Each namespace's most recent are kept first, so that one with many images pushes out no other's few.
pub fn to_forget(mut unused: Vec<(&ImageKey, Timestamp)>, now: Timestamp) -> Vec<&ImageKey> {
    unused.sort_by_key(|(_, used_at)| std::cmp::Reverse(*used_at));
    let mut counts: BTreeMap<&Option<String>, usize> = BTreeMap::new();
    let mut ranked = Vec::new();
    let mut forgotten = Vec::new();
    for (key, used_at) in unused {
        if now.duration_since(used_at) > UNUSED_LIFETIME {
            forgotten.push(key);
        } else {
            let count = counts.entry(&key.namespace).or_default();
            *count += 1;
            ranked.push((*count, key));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    forgotten.extend(ranked.into_iter().skip(MAX_UNUSED).map(|(_, key)| key));
    forgotten
}
