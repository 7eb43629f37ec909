//! Saved tool output: as printed, as pasted, cut off, and merged.
#![allow(clippy::unwrap_used)]

use std::fmt::Write;

use proptest::{prelude::*, test_runner::RngSeed};
use rocm_inspect::tools::{DeviceFacts, MAX_BYTES, ParseError, Tool, merge, parse};

const HIPCC: &str = "HIP version: 6.2.41134-65d174c3e\nAMD clang version 18.0.0git (llvm-project roc-6.2.2 24355 77cf)\n";

/// GPUs on these buses, each with its bus as its unique ID.
fn rocminfo(buses: &[u32]) -> String {
    let mut text = "ROCk module version 6.8.5 is loaded\n=====\nHSA Agents\n=====\n*******\nAgent 1\n*******\n  \
        Name: EPYC\n  Device Type: CPU\n  Compute Unit: 96\n"
        .to_owned();
    for (agent, bus) in (2..).zip(buses) {
        let location = bus << 8;
        _ = write!(
            text,
            "Agent {agent}\n  Name: gfx90a\n  Uuid: GPU-{bus:016x}\n  Marketing Name:   \n  Vendor Name: AMD\n  \
             Device Type: GPU\n  Chip ID: 29711(0x740f)\n  BDFID: {location}\n  Compute Unit: 104\n  \
             Wavefront Size: 64(0x40)\n    Segment: GLOBAL; FLAGS: FINE GRAINED\n    Size: 1(0x1) KB\n    \
             Segment: GLOBAL; FLAGS: COARSE GRAINED\n    Size: 1024(0x400) KB\n    \
             Name: amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-\n"
        );
    }
    text + "*** Done ***\n"
}

fn rocm_smi(cards: &[String]) -> String {
    let mut text = "==== ROCm System Management Interface ====\n".to_owned();
    for (index, card) in cards.iter().enumerate() {
        card.lines()
            .for_each(|line| _ = writeln!(text, "GPU[{index}]\t\t: {line}"));
    }
    text + "==== End of ROCm SMI Log ====\n"
}

fn amd_smi(buses: &[u32]) -> String {
    let gpu = |(index, bus)| {
        format!(
            "GPU: {index}\n    ASIC:\n        MARKET_NAME: Instinct MI210\n        DEVICE_ID: 0x740f\n        \
             OAM_ID: N/A\n    BUS:\n        BDF: 0000:{bus:02X}:00.0\n        SLOT_TYPE: OAM\n    VRAM:\n        \
             SIZE: 65520 MB\n\n"
        )
    };
    buses
        .iter()
        .enumerate()
        .map(gpu)
        .collect::<Vec<_>>()
        .concat()
}

fn merged(text: &str) -> Vec<DeviceFacts> {
    merge(&parse(text).unwrap()).0
}

fn session() -> String {
    let json = "{\n  \"card0\": {\"PCI Bus\": \"0000:0C:00.0\", \"VBIOS version\": \"v12\"}\n}\n";
    [
        rocminfo(&[12, 3]),
        amd_smi(&[3, 12]),
        json.into(),
        HIPCC.into(),
        rocm_smi(&["Unique ID: 0x3".into()]),
    ]
    .concat()
}

#[test]
fn eight_identical_gpus_are_eight_complete_devices() {
    let buses = [99, 67, 3, 38, 195, 163, 131, 227];
    let mut sorted = buses;
    sorted.sort_unstable();
    let by_serial = sorted.map(|bus| format!("Unique ID: {bus:#x}\nVBIOS version: v{bus}"));
    let parts = [rocminfo(&buses), rocm_smi(&by_serial), amd_smi(&sorted)];
    let devices = merged(&parts.concat());
    assert_eq!(devices.len(), 8);
    for (device, bus) in devices.iter().zip(buses) {
        assert_eq!(
            device.pci_address().unwrap().to_string(),
            format!("0000:{bus:02x}:00.0")
        );
        assert_eq!(
            (device.vbios.clone(), device.name.as_deref()),
            (Some(format!("v{bus}")), Some("Instinct MI210"))
        );
        assert_eq!(
            (device.compute_units, device.vram_bytes, device.sramecc),
            (Some(104), Some(1 << 20), Some(true))
        );
    }
    assert_eq!(
        merged(&[&*parts[2], &parts[1], &parts[0], &parts[0]].concat()),
        devices
    );
}

#[test]
fn devices_that_nothing_tells_apart_get_only_what_they_share() {
    let cards = ["a", "b"].map(|vbios| format!("Card series: MI210\nVBIOS version: {vbios}"));
    let facts = |text: String| {
        merged(&text)
            .into_iter()
            .map(|one| (one.name, one.vbios))
            .collect::<Vec<_>>()
    };
    let named = (Some("MI210".to_owned()), None);
    assert_eq!(
        facts(rocminfo(&[3, 4]) + &rocm_smi(&cards)),
        [named.clone(), named.clone()]
    );
    assert_eq!(
        facts(rocminfo(&[3, 4]) + &rocm_smi(&cards[..1])),
        [named, (None, None)]
    );
}

#[test]
fn a_device_at_another_address_is_another_device() {
    assert_eq!(merged(&(rocminfo(&[3]) + &amd_smi(&[4]))).len(), 2);
}

#[test]
fn padded_targets_are_put_right_and_real_differences_are_reported() {
    let with_target = |gfx: &str| rocminfo(&[3]) + &rocm_smi(&[format!("GFX Version: {gfx}")]);
    let differences = |gfx| merge(&parse(&with_target(gfx)).unwrap()).1;
    assert_eq!(differences("gfx9010"), []);
    assert_eq!(differences("gfx11001")[0].2.second, "gfx1101");
}

#[test]
fn pasting_changes_nothing() {
    let clean = session();
    let each_line =
        |edit: fn(&str) -> String| clean.lines().map(edit).collect::<Vec<_>>().join("\n");
    let prompt = "[me@node ~]$ next command\n";
    let prompts = ["ROCk", "GPU: 0", "{\n", "HIP v", "==== ROCm"]
        .iter()
        .fold(clean.clone(), |text, start| {
            text.replace(start, &format!("{prompt}{start}"))
        });
    for pasted in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace("{\n", "And the other tool says:\n{\n"),
        clean.replace('\n', "  \n\n"),
        each_line(|line| line.trim().to_owned()),
        each_line(|line| format!("\t  {line}")),
        each_line(|line| format!("\x1b[37m{line}\x1b[0m")),
        format!("Here it is:\n```\n{prompts}{prompt}```"),
    ] {
        assert_eq!(parse(&pasted).unwrap(), parse(&clean).unwrap(), "{pasted}");
    }
}

#[test]
fn failures_are_read_as_failures() {
    for (text, tool) in [
        (
            "\x1b[31mROCk module is NOT loaded, possibly no GPU devices\x1b[0m",
            Tool::Rocminfo,
        ),
        (
            "ROCk module is loaded\nUnable to open /dev/kfd read-write: Permission denied",
            Tool::Rocminfo,
        ),
        (
            "ERROR:root:Driver not initialized (amdgpu not found in modules)",
            Tool::RocmSmi,
        ),
        (
            "$ amd-smi list\nERROR:root:Drivers not loaded",
            Tool::AmdSmi,
        ),
        (
            "ERROR:root:Unable to get devices, driver not initialized",
            Tool::AmdSmi,
        ),
        ("bash: rocminfo: command not found", Tool::Rocminfo),
        (
            "HIP version: 6.2.41134-0\nsh: 1: /opt/rocm/llvm/bin/clang++: not found",
            Tool::Hipcc,
        ),
    ] {
        let readings = parse(&format!("{text}\n{HIPCC}")).unwrap();
        let failed: Vec<_> = readings
            .iter()
            .map(|one| (one.tool, one.failure.is_some()))
            .collect();
        assert_eq!(failed, [(tool, true), (Tool::Hipcc, false)], "{text}");
    }
}

#[test]
fn output_that_is_cut_off_is_an_error() {
    let json = r#"[{"gpu": 0, "asic": {"device_id": "0x740f"}}]"#.to_owned();
    for whole in [
        rocminfo(&[3, 4]),
        rocm_smi(&["Device ID: 0x740f".into()]),
        json,
    ] {
        for end in 0..whole.trim_end().trim_end_matches([' ', '=']).len() {
            assert!(parse(&whole[..end]).is_err(), "{}", &whole[..end]);
        }
    }
    let whole = amd_smi(&[3, 4]);
    let second = whole.find("GPU: 1").unwrap() + "GPU: 1".len();
    assert!((second..=whole.rfind(" MB").unwrap()).all(|end| parse(&whole[..end]).is_err()));
    let cut = |text: &str| parse(text).unwrap_err().to_string();
    assert!(cut(&rocminfo(&[3]).replace("*** Done ***", HIPCC)).contains("rocminfo is cut off"));
    assert!(
        cut(rocminfo(&[3]).split_once("Compute Unit: 96").unwrap().1)
            .contains("rocminfo is cut off")
    );
    assert!(cut(&HIPCC[..50]).contains("hipcc is cut off"));
}

#[test]
fn other_input_is_refused_by_name() {
    assert_eq!(parse(" \n"), Err(ParseError::Empty));
    assert_eq!(
        parse("Dear all,\n1.2.3\n{\"a\": 1}"),
        Err(ParseError::Unknown)
    );
    assert_eq!(parse(&"x".repeat(MAX_BYTES + 1)), Err(ParseError::TooLarge));
    assert_eq!(parse(&HIPCC.repeat(65)), Err(ParseError::TooMany));
    assert_eq!(parse(&amd_smi(&[3; 1025])), Err(ParseError::TooMany));
    let concise = rocm_smi(&[]).replacen('\n', "\n== Concise Info ==\n", 1);
    assert!(matches!(
        parse(&concise),
        Err(ParseError::SummaryTable { .. })
    ));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn noise_is_never_taken_for_a_gpu(text in "(?s).{0,200}") {
        let readings = parse(&text).unwrap_or_default();
        prop_assert_eq!(merge(&readings).0, []);
    }

    #[test]
    fn no_damage_to_real_output_panics(edits in prop::collection::vec((any::<prop::sample::Index>(), 0..40_usize, ".{0,3}|9{25}|\n"), 1..5)) {
        let mut text: Vec<char> = session().chars().collect();
        for (at, length, insert) in edits {
            let start = at.index(text.len());
            text.splice(start..(start + length).min(text.len()), insert.chars());
        }
        if let Ok(readings) = parse(&String::from_iter(text)) {
            let listed: usize = readings.iter().map(|reading| reading.devices.len()).sum();
            prop_assert!(merge(&readings).0.len() <= listed);
        }
    }
}

#[test]
fn a_json_quantity_may_have_a_point() {
    let vram = |size: &str| {
        merged(&format!(
            r#"[{{"gpu": 0, "vram": {{"size": {{"value": {size}, "unit": "MB"}}}}}}]"#
        ))[0]
            .vram_bytes
    };
    assert_eq!([vram("8176"), vram("8176.0")], [Some(8176 << 20); 2]);
}

#[test]
fn a_gpu_with_only_the_first_keys_of_its_fellows_is_cut_off() {
    let gpu = |number: u32, id: &str, levels: u32| {
        let start = amd_smi(&[3 + number])
            .replace("GPU: 0", &format!("GPU: {number}"))
            .replace("0x740f", id);
        (0..levels).fold(start + "    CLOCK:\n", |text, level| {
            format!("{text}        LEVEL {level}: 500 MHz\n")
        })
    };
    let count = |gpus: &[String]| parse(&gpus.concat()).map(|readings| readings[0].devices.len());
    assert_eq!(count(&[gpu(0, "0x740f", 3), gpu(1, "0x740f", 3)]), Ok(2));
    assert_eq!(
        count(&[gpu(0, "0x740f", 3), gpu(1, "0x164e", 2)]),
        Ok(2),
        "another model"
    );
    for cut in [
        [gpu(0, "0x740f", 3), gpu(1, "0x740f", 2)],
        [gpu(0, "0x740f", 1), gpu(1, "0x740f", 3)],
    ] {
        assert!(count(&cut).unwrap_err().to_string().contains("fewer keys"));
    }
}

#[test]
fn a_text_that_starts_inside_a_gpu_is_cut_off() {
    let whole = amd_smi(&[3, 4]);
    let from = |start: &str| parse(&whole[whole.find(start).unwrap()..]);
    assert!(
        from("SLOT_TYPE")
            .unwrap_err()
            .to_string()
            .contains("its start is missing")
    );
    assert!(from("GPU: 1").is_ok(), "as amd-smi static -g 1 prints it");
}

#[test]
fn a_summary_table_spoils_nothing_that_lists_the_gpus() {
    let concise = rocm_smi(&[]).replacen('\n', "\n== Concise Info ==\n", 1);
    for table in [
        &concise,
        "+---+\n| AMD-SMI 26.2.0  ROCm version: 7.1.1 |\n| Platform: Linux |\n",
    ] {
        assert_eq!(
            parse(&format!("{table}{}{table}", amd_smi(&[3]))),
            parse(&amd_smi(&[3]))
        );
        assert!(matches!(
            parse(&format!("{table}{HIPCC}")),
            Err(ParseError::SummaryTable { .. })
        ));
    }
}
