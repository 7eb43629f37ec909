//! When registries are asked, and what is kept of their answers.

use std::time::{Duration, Instant};

use rocm_contract::{contents::Contents, image::Image};
use rocm_crds::{ImageKey, ImageSpec, ImageStatus, Images, RocmImage};
use rocm_image::{Error, ErrorKind, REPORT_VERSION};
use rocm_operator::rules::images::{
    Failure, Lookup, MAX_UNUSED, Want, after_failure, known, to_forget,
};

use crate::fixtures::day;

fn key(namespace: &str, image: &str) -> ImageKey {
    ImageKey::new(Some(namespace), &Image::parse(image), [], [])
}

fn read() -> ImageStatus {
    ImageStatus {
        reader_version: REPORT_VERSION,
        digest: Some("sha256:1".to_owned()),
        contents: Some(Contents::default()),
        ..ImageStatus::default()
    }
}

fn storing(key: &ImageKey, status: ImageStatus) -> Images {
    let spec = ImageSpec {
        key: key.clone(),
        requested_at: None,
    };
    let mut image = RocmImage::new("any", spec);
    image.status = Some(status);
    [image].into_iter().collect()
}

fn failure(kind: ErrorKind, digest: Option<&str>, message: &str) -> Failure {
    Failure {
        digest: digest.map(str::to_owned),
        error: Error::new(kind, message),
    }
}

#[test]
fn a_tag_is_looked_up_for_each_new_pod_ever_less_often_for_a_held_one_and_never_at_rest() {
    let (tag, start) = (key("team", "app:1"), Instant::now());
    let at = |seconds| start + Duration::from_secs(seconds);
    let due = |key, stored: ImageStatus, gated_since, ended| {
        let lookup = Lookup {
            last_ended: Some(at(ended)),
            answer: Some((at(ended), stored.clone())),
            ..Lookup::new(start)
        };
        let want = Want {
            gated_since,
            is_requested: false,
        };
        lookup.due(key, want, &storing(key, stored))
    };
    assert_eq!(due(&tag, read(), None, 10), None);
    assert_eq!(due(&tag, read(), Some(at(11)), 10), Some(at(10)));
    assert_eq!(due(&tag, read(), Some(at(0)), 10), Some(at(20)));
    assert_eq!(due(&tag, read(), Some(at(0)), 1000), Some(at(1300)));
    let pinned = tag.pinned_to("sha256:1");
    assert_eq!(due(&pinned, read(), Some(at(11)), 10), None);
    let by_another_reader = ImageStatus {
        reader_version: REPORT_VERSION + 1,
        ..read()
    };
    assert!(due(&pinned, by_another_reader, None, 10).is_some());
}

#[test]
fn only_a_registry_that_is_down_leaves_a_tag_with_its_last_digest() {
    let tag = key("team", "app:1");
    let after = |kind, digest, failures| {
        after_failure(&tag, Some(&read()), &failure(kind, digest, ""), failures)
    };
    assert_eq!(after(ErrorKind::Unavailable, None, 0), Some(read()));
    assert_eq!(after(ErrorKind::Denied, None, 0).unwrap().contents, None);
    assert_eq!(after(ErrorKind::Unavailable, Some("sha256:2"), 1), None);
    assert_eq!(
        after(ErrorKind::Unavailable, Some("sha256:2"), 2)
            .unwrap()
            .contents,
        None
    );
}

#[test]
fn the_same_problem_in_other_words_is_not_written_again() {
    let tag = key("team", "app:1");
    let first = after_failure(&tag, None, &failure(ErrorKind::Denied, None, "one"), 0);
    let second = after_failure(
        &tag,
        first.as_ref(),
        &failure(ErrorKind::Denied, None, "two"),
        0,
    );
    assert!(first.is_some() && first == second);
}

#[test]
fn a_reading_is_shared_only_within_its_registry() {
    let images = storing(&key("team", "a.example/app:1"), read());
    let is_known = |image, digest| known(&images, &key("other", image), digest).is_some();
    assert!(is_known("a.example/copy:2", "sha256:1"));
    assert!(!is_known("b.example/app:1", "sha256:1"));
    assert!(!is_known("a.example/app:1", "sha256:2"));
}

#[test]
fn unused_images_are_forgotten_when_old_or_too_many_and_no_namespace_pushes_out_another() {
    let (old, quiet) = (key("quiet", "old"), key("quiet", "app"));
    let busy: Vec<ImageKey> = (0..MAX_UNUSED)
        .map(|tag| key("busy", &format!("app:{tag}")))
        .collect();
    let mut unused = vec![(&old, day(0)), (&quiet, day(20)), (&busy[0], day(30))];
    unused.extend(busy[1..].iter().map(|key| (key, day(31))));
    assert_eq!(to_forget(unused, day(31)), [&old, &busy[0]]);
}
