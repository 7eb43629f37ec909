//! How layers combine, and what is kept of each.

use std::{collections::BTreeMap, ops::ControlFlow};

use proptest::{prelude::*, sample::select};
use rocm_image::{
    ErrorKind, Job, Keyring, NoCache, Reader,
    testing::{Compression, Layer, MockRegistry, TestImage, gpu_binary},
};

use crate::support::{
    HIP, MemoryCache, app, assert_fails, layer, noise, read, seeded, targets, try_read, with_job,
};

/// Each binary's path and first target.
fn listing(layers: &[Layer]) -> Vec<String> {
    let binaries = read(layers).binaries.into_iter();
    binaries
        .map(|binary| format!("{} {}", binary.path, binary.targets[0]))
        .collect()
}

#[test]
fn later_layers_delete_and_replace() {
    let (old, new) = (gpu_binary(&["gfx906"]), gpu_binary(&["gfx942"]));
    let base = layer().file("a/x.so", &old).file("ab/y.so", &old);
    let other = "/ab/y.so gfx906";
    for (top, expected) in [
        (layer().file(".wh.a", ""), &[other][..]),
        (layer().file("./a/.wh.x.so", ""), &[other]),
        (layer().file(".wh..wh..opq", ""), &[]),
        (layer().file("a/x.so", "no longer a library"), &[other]),
        (layer().symlink("a", "ab"), &[other]),
        (layer().folder("a"), &["/a/x.so gfx906", other]),
        (
            layer().file("a/z.so", &new).file("a/.wh..wh..opq", ""),
            &["/a/z.so gfx942", other],
        ),
        (
            layer().symlink("c", "../../a").file("c/x.so", &new),
            &["/a/x.so gfx942", other],
        ),
        (
            layer().hard_link("a/z.so", "a/x.so").file("a/x.so", &new),
            &["/a/x.so gfx942", "/a/z.so gfx906", other],
        ),
    ] {
        assert_eq!(listing(&[base.clone(), top]), expected);
    }
}

#[test]
fn a_loop_of_symlinks_leads_nowhere() {
    let looped = layer()
        .symlink("opt/rocm", "loop")
        .symlink("opt/loop", "rocm");
    assert!(!read(&[looped]).has_rocm());
}

#[test]
fn every_compression_gives_the_same_and_so_does_an_unpadded_archive() {
    for compression in [Compression::None, Compression::Gzip, Compression::Zstd] {
        let mut layer = layer()
            .program("app", gpu_binary(&["gfx942"]))
            .file("last", "x");
        layer.compression = compression;
        layer.tar.truncate(layer.tar.len() - 511);
        assert_eq!(targets(&read(&[Layer::default(), layer])), "gfx942");
    }
}

#[test]
fn an_index_gives_its_own_digest_and_the_amd64_image() {
    let (arm, amd) = (app("gfx906"), app("gfx942"));
    let index = TestImage::index(&[("unknown", &arm), ("arm64", &arm), ("amd64", &amd)]);
    let report = try_read(&index).unwrap();
    assert_eq!(
        (targets(&report), report.digest),
        ("gfx942".to_owned(), index.digest)
    );
    let without = TestImage::index(&[("arm64", &arm)]);
    assert_fails(
        try_read(&without),
        ErrorKind::NotFound,
        "no image for linux/amd64",
    );
}

#[test]
fn a_new_top_layer_costs_only_that_layer() {
    let (registry, elsewhere) = (MockRegistry::start(), MockRegistry::start());
    let mut settings = registry.settings();
    settings.registries.push(elsewhere.named());
    let (reader, cache) = (Reader::new(settings).unwrap(), MemoryCache::default());
    let base = layer().rocm("opt/rocm", HIP, "a");
    let layers_fetched = |registry: &MockRegistry, target: &str| {
        let top = layer().program("app", gpu_binary(&[target]));
        let image = TestImage::of(&[base.clone(), top]);
        let name = registry.push("app:1", &image);
        let report = with_job(&cache, |job| reader.read(&name, &Keyring::default(), job));
        assert_eq!(report, try_read(&image));
        let requests = registry.take_requests();
        // One blob is the configuration.
        requests
            .iter()
            .filter(|asked| asked.path.contains("/blobs/"))
            .count()
            - 1
    };
    assert_eq!(layers_fetched(&registry, "gfx90a"), 2);
    assert_eq!(layers_fetched(&registry, "gfx90a"), 0);
    assert_eq!(layers_fetched(&registry, "gfx942"), 1);
    assert_eq!(
        layers_fetched(&elsewhere, "gfx942"),
        2,
        "facts stay with their registry"
    );
    for facts in cache.0.borrow_mut().values_mut() {
        *facts.last_mut().unwrap() ^= 1;
    }
    assert_eq!(
        layers_fetched(&registry, "gfx942"),
        2,
        "damaged facts are made again"
    );
}

#[test]
fn ordinary_files_add_nothing_to_what_is_kept() {
    let registry = MockRegistry::start();
    let reader = Reader::new(registry.settings()).unwrap();
    let kept = |files: usize| {
        let package = (0..files).fold(layer().folder("torch"), |layer, number| {
            layer
                .program(&format!("torch/module{number}.py"), "pass")
                .file(&format!("torch/include/header{number}.h"), "")
                .folder(&format!("torch/{number}/__pycache__"))
        });
        let name = registry.push("app:1", &TestImage::of(&[package]));
        let cache = MemoryCache::default();
        with_job(&cache, |job| reader.read(&name, &Keyring::default(), job)).unwrap();
        cache.0.into_inner().into_values().collect::<Vec<_>>()
    };
    assert_eq!(kept(100), kept(0));
}

#[test]
fn progress_runs_to_the_end_and_can_cancel() {
    let registry = MockRegistry::start();
    let mut large = layer().file("data", noise(5 << 20));
    large.compression = Compression::None;
    let name = registry.push("app:1", &TestImage::of(&[large, layer().folder("work")]));
    let reader = Reader::new(registry.settings()).unwrap();
    let read_until = |last_layer| {
        let mut seen = Vec::new();
        let job = Job {
            cache: &NoCache,
            env: &[],
            progress: &mut |progress| {
                seen.push(progress);
                if progress.layer > last_layer {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            },
        };
        (reader.read(&name, &Keyring::default(), job), seen)
    };
    let (_, seen) = read_until(2);
    let last = seen.last().unwrap();
    assert_eq!(
        (last.layer, last.layers, last.bytes),
        (2, 2, last.total_bytes)
    );
    assert!(
        seen.iter()
            .any(|progress| (1..5 << 20).contains(&progress.bytes))
    );
    assert_fails(read_until(1).0, ErrorKind::Cancelled, "layer 2 of 2");
}

#[derive(Clone, Debug)]
enum Step {
    Write(&'static str, &'static str),
    Delete(&'static str),
    Empty(&'static str),
}

fn step() -> impl Strategy<Value = Step> {
    const FILES: &[&str] = &["a/x.so", "a/b/x.so", "a.b/x.so", "ab/x.so"];
    const FOLDERS: &[&str] = &["a", "a/b", "a.b", "ab"];
    prop_oneof![
        3 => (select(FILES), select(&["gfx906", "gfx942"])).prop_map(|(path, target)| Step::Write(path, target)),
        1 => select([FILES, FOLDERS].concat()).prop_map(Step::Delete),
        1 => select(FOLDERS).prop_map(Step::Empty),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn deletions_bear_on_lower_layers_only(history in prop::collection::vec(prop::collection::vec(step(), 0..5), 1..4)) {
        let mut files = BTreeMap::new();
        let mut layers = Vec::new();
        for steps in history {
            let (mut archive, mut written) = (layer(), BTreeMap::new());
            for step in steps {
                archive = match step {
                    Step::Write(path, target) => {
                        written.insert(path, target);
                        archive.file(path, gpu_binary(&[target]))
                    }
                    Step::Delete(path) => {
                        files.retain(|file: &&str, _| !std::path::Path::new(file).starts_with(path));
                        let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
                        archive.file(&format!("{folder}/.wh.{name}"), "")
                    }
                    Step::Empty(path) => {
                        files.retain(|file, _| !file.starts_with(&format!("{path}/")));
                        archive.file(&format!("{path}/.wh..wh..opq"), "")
                    }
                };
            }
            files.extend(written);
            layers.push(archive);
        }
        let expected: Vec<String> = files.iter().map(|(path, target)| format!("/{path} {target}")).collect();
        prop_assert_eq!(listing(&layers), expected);
    }
}
