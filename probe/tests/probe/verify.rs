//! `rocm-probe verify`, on the record of a real run. That file is also the golden copy of version 1.

use std::{fs, process::Command};

use proptest::{prelude::*, test_runner::RngSeed};
use rocm_gpu::Provider;
use rocm_probe::{
    record::{self, Record},
    suite::harness::Status,
};
use serde_json::{Value, json};

use crate::support::{PROBE, repository, stdout};

fn golden() -> String {
    fs::read_to_string(repository().join("probe/tests/inputs/record-v1.json")).unwrap()
}

fn fields_named(text: &str) -> Vec<String> {
    record::verify(text, None)
        .unwrap()
        .err()
        .unwrap_or_default()
        .into_iter()
        .map(|found| found.field)
        .collect()
}

fn verify(content: impl AsRef<[u8]>, options: &[&str], status: i32) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), content).unwrap();
    stdout(
        Command::new(PROBE)
            .arg("verify")
            .arg(file.path())
            .args(options),
        status,
    )
}

#[test]
fn the_committed_record_verifies_for_its_own_commit_only() {
    let record: Record = serde_json::from_str(&golden()).unwrap();
    let commit = record.source_commit.unwrap();
    assert!(verify(golden(), &["--source", &commit[..12]], 0).contains(&record.digest));
    assert!(
        verify(golden(), &["--source", "0123456789abcdef"], 1)
            .starts_with("rejected: sourceCommit")
    );
    verify(golden(), &["--source", ""], 2);
}

#[test]
fn the_published_records_verify_as_the_first_releases_does() {
    for gpu in ["h100", "h200"] {
        let record = fs::read(repository().join(format!("docs/records/{gpu}.json"))).unwrap();
        assert!(verify(record, &[], 0).starts_with("accepted: gpu:nvidia/sm_90"));
    }
}

#[test]
fn reformatting_is_no_edit() {
    let compact = serde_json::from_str::<Value>(&golden())
        .unwrap()
        .to_string();
    let as_jq_writes_numbers = golden().replace(".0,\n", ",\n");
    assert_ne!(as_jq_writes_numbers, golden());
    let from_windows = format!("\u{feff}{}", golden().replace('\n', "\r\n"));
    let all_floats = golden()
        .replace("\": 1,", "\": 1.0,")
        .replace("\": 16,", "\": 1.6e1,");
    for text in [compact, as_jq_writes_numbers, from_windows, all_floats] {
        verify(text, &[], 0);
    }
}

#[test]
fn any_edited_value_is_named() {
    fn visit(value: &Value, pointer: &str, path: &str, test: &mut dyn FnMut(&str, &str)) {
        match value {
            Value::Object(fields) => {
                for (key, inner) in fields.iter().filter(|(key, _)| *key != "seals") {
                    visit(
                        inner,
                        &format!("{pointer}/{key}"),
                        format!("{path}.{key}").trim_start_matches('.'),
                        test,
                    );
                }
            }
            Value::Array(items) => {
                for at in [0, items.len() - 1] {
                    visit(
                        &items[at],
                        &format!("{pointer}/{at}"),
                        &format!("{path}[{at}]"),
                        test,
                    );
                }
            }
            _ => test(pointer, path),
        }
    }
    let original: Value = serde_json::from_str(&golden()).unwrap();
    visit(&original, "", "", &mut |pointer, path| {
        let mut edited = original.clone();
        let leaf = edited.pointer_mut(pointer).unwrap();
        *leaf = match &*leaf {
            Value::String(text) => json!(format!("{text}0")),
            Value::Bool(flag) => json!(!flag),
            number => number.as_u64().map_or_else(
                || json!(number.as_f64().unwrap() * 0.5),
                |whole| json!(whole + 1),
            ),
        };
        let named = fields_named(&edited.to_string());
        let is_case = |field: &str| path.starts_with("cases[") && field.starts_with("cases[");
        assert!(
            named.iter().any(|field| field == path || is_case(field)),
            "{path}: {named:?}"
        );
    });
}

#[test]
fn a_record_that_was_sealed_again_must_still_make_sense() {
    type Edit = fn(&mut Record);
    fn set(record: &mut Record, status: Status) {
        record
            .cases
            .iter_mut()
            .find(|case| case.name == "int.divide")
            .unwrap()
            .status = status;
    }
    let edits: [(&str, Edit); 15] = [
        ("crossover", |record| record.crossover = "n16".into()),
        ("cases[int.divide]", |record| {
            record.cases.retain(|case| case.name != "int.divide");
        }),
        ("cases[int.divide]", |record| set(record, Status::Fail)),
        ("cases[int.divide]", |record| set(record, Status::Assembled)),
        ("differential.maxAbsError", |record| {
            record.differential.max_abs_error = 0.5;
        }),
        ("differential.maxAbsError", |record| {
            record.differential.max_abs_error = f64::NAN;
        }),
        ("measurements[8].maxAbsError", |record| {
            record.measurements[8].max_abs_error = 0.5;
        }),
        ("measurements[1].gpuResident.medianNs", |record| {
            record.measurements[1].gpu_resident.median_ns = 0;
        }),
        ("measurements[0].cpu", |record| {
            record.measurements[0].cpu = None;
        }),
        ("provider", |record| record.provider = Provider::Rocblas),
        ("target", |record| record.target = "gpu:amd/sm_90".into()),
        ("fingerprint", |record| record.driver = Some("1.0".into())),
        ("cpu.library", |record| {
            record.cpu.library = "/home/ada/gemm".into();
        }),
        ("vendorAbsent", |record| {
            record.vendor_absent.auto = "n256".into();
        }),
        ("version", |record| record.version = 2),
    ];
    for (field, edit) in edits {
        let mut record: Record = serde_json::from_str(&golden()).unwrap();
        edit(&mut record);
        record.seal();
        let named = fields_named(&record.to_json());
        assert!(
            named.contains(&field.into()) && !named.contains(&"digest".into()),
            "{field}: {named:?}"
        );
    }
}

#[test]
fn a_record_of_the_whole_gpu_must_cover_what_its_cases_did() {
    type Edit = fn(&mut Record);
    let edits: [(&str, Edit); 5] = [
        ("seed", |record| record.seed = None),
        ("coverage", |record| record.coverage = None),
        ("coverage.unitsTested", |record| {
            record.coverage.as_mut().unwrap().units_tested -= 1;
        }),
        ("coverage.vramTestedBytes", |record| {
            record.coverage.as_mut().unwrap().vram_tested_bytes = 0;
        }),
        ("coverage.vramTestedBytes", |record| {
            record.coverage.as_mut().unwrap().vram_tested_bytes *= 2;
        }),
    ];
    let latest = fs::read(repository().join("docs/records/h100.json")).unwrap();
    for (field, edit) in edits {
        let mut record: Record = serde_json::from_slice(&latest).unwrap();
        edit(&mut record);
        record.seal();
        assert_eq!(fields_named(&record.to_json()), [field]);
    }
}

#[test]
fn a_case_that_the_target_supports_cannot_be_called_unsupported() {
    let mut record: Record = serde_json::from_str(&golden()).unwrap();
    record.suite_version = rocm_probe::suite::SUITE_VERSION;
    record.cases[0].status = Status::Unsupported;
    record.seal();
    assert!(fields_named(&record.to_json()).contains(&"cases[api.init]".into()));
}

#[test]
fn added_repeated_and_infinite_values_are_rejected() {
    let with_first = |field: &str| golden().replacen('{', &format!("{{{field},"), 1);
    assert!(verify(with_first(r#""note": "fine""#), &[], 1).contains("note"));
    assert!(verify(with_first(r#""crossover": "n16""#), &[], 1).contains("crossover"));
    let text = golden();
    let (before, after) = text.split_once("\"maxAbsError\": ").unwrap();
    for number in ["NaN", "Infinity", "1e999"] {
        let edited = format!(
            "{before}\"maxAbsError\": {number}{}",
            &after[after.find('\n').unwrap()..]
        );
        assert!(
            verify(edited, &[], 1).starts_with("rejected: differential.maxAbsError"),
            "{number}"
        );
    }
}

#[test]
fn what_is_not_json_is_unreadable() {
    for content in [
        "",
        "$ cat record.json\n{}",
        &golden()[..2000],
        &" ".repeat(5 << 20),
    ] {
        verify(content, &[], 2);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn a_changed_character_never_gives_another_accepted_record(at: prop::sample::Index, character in "[ -~]") {
        let mut text = golden();
        let at = at.index(text.len());
        text.replace_range(at..=at, &character);
        if let Ok(Ok(record)) = record::verify(&text, None) {
            prop_assert_eq!(record, serde_json::from_str::<Record>(&golden()).unwrap());
        }
    }
}
