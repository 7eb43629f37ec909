use std::{cell::RefCell, collections::BTreeMap, fs, ops::ControlFlow};

use proptest::test_runner::{Config, RngSeed};
use rocm_image::{
    Error, ErrorKind, Job, Keyring, LayerCache, Limits, NoCache, Reader, Report, Settings,
    testing::{Layer, TestImage, gpu_binary},
};
use tempfile::NamedTempFile;

pub const HIP: &str = "6.3.42134";

pub fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn layer() -> Layer {
    Layer::default()
}

/// An image with one program, built for one target.
pub fn app(target: &str) -> TestImage {
    TestImage::of(&[layer().program("app", gpu_binary(&[target]))])
}

pub fn with_job<T>(cache: &dyn LayerCache, work: impl FnOnce(Job) -> T) -> T {
    work(Job {
        cache,
        env: &[],
        progress: &mut |_| ControlFlow::Continue(()),
    })
}

pub fn read_within(limits: Limits, image: &TestImage) -> Result<Report, Error> {
    thread_local! {
        static USUAL: Reader = Reader::new(Settings::default()).unwrap();
    }
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, image.archive("test")).unwrap();
    let read =
        |reader: &Reader| with_job(&NoCache, |job| reader.read_archive(file.path(), None, job));
    if limits == Limits::default() {
        return USUAL.with(read);
    }
    read(
        &Reader::new(Settings {
            limits,
            ..Settings::default()
        })
        .unwrap(),
    )
}

pub fn try_read(image: &TestImage) -> Result<Report, Error> {
    read_within(Limits::default(), image)
}

pub fn read(layers: &[Layer]) -> Report {
    try_read(&TestImage::of(layers)).unwrap()
}

pub fn pull(settings: Settings, name: &str, keys: &Keyring) -> Result<Report, Error> {
    let reader = Reader::new(settings).unwrap();
    with_job(&NoCache, |job| reader.read(name, keys, job))
}

/// The image's targets with spaces between them, or `any`.
pub fn targets(report: &Report) -> String {
    report
        .targets
        .as_ref()
        .map_or("any".to_owned(), |targets| targets.join(" "))
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind == kind && error.message.contains(words),
        "{error:?}"
    );
}

/// Bytes that do not compress.
pub fn noise(count: usize) -> Vec<u8> {
    let mut state = 1_u64;
    let next = |_| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        state.to_be_bytes()[0]
    };
    (0..count).map(next).collect()
}

#[derive(Default)]
pub struct MemoryCache(pub RefCell<BTreeMap<String, Vec<u8>>>);

impl LayerCache for MemoryCache {
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.0.borrow().get(key).cloned()
    }

    fn put(&self, key: &str, facts: &[u8]) {
        self.0.borrow_mut().insert(key.to_owned(), facts.to_vec());
    }
}
