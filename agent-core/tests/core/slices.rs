//! GPUs as the devices of a ResourceSlice.

use std::collections::BTreeSet;

use proptest::prelude::*;
use rocm_agent_core::{
    Gpu,
    claims::device_name,
    pool::Offer,
    slices::{Attribute, Device},
};

use crate::fixtures::{gpu, partitions, seeded};

fn device(gpu: Gpu) -> Device {
    Device::from(&Offer {
        gpu,
        ..Offer::default()
    })
}

#[test]
fn a_driver_version_with_four_parts_or_a_kernels_suffix_or_none_becomes_strict_semver() {
    for (given, wanted) in [
        ("6.19.14.31400000", "6.19.14"),
        ("6.8.0-45-generic", "6.8.0"),
        ("06.010", "6.10.0"),
        ("6..3", "6.0.0"),
        ("", "0.0.0"),
    ] {
        let mut gpu = gpu(1);
        gpu.model.platform.driver_version = given.into();
        let attributes = device(gpu).attributes;
        assert_eq!(
            attributes["driverVersion"],
            Attribute::Version(wanted.into())
        );
        assert_eq!(
            attributes["driverVersionFull"],
            Attribute::String(given.into())
        );
    }
}

#[test]
fn a_name_follows_the_address_and_the_partition_and_no_number_that_a_reboot_changes() {
    let part = partitions(5, 8).remove(3);
    let renumbered = Gpu {
        id: "amdgpu_xcp_1".into(),
        card: Some(40),
        render_minor: 170,
        ..part.clone()
    };
    assert_eq!(device_name(&part), "gpu-0000-05-00-0-cpx-nps1-3");
    assert_eq!(device_name(&renumbered), device_name(&part));
    assert_eq!(device_name(&gpu(5)), "gpu-0000-05-00-0");
    let all = partitions(5, 8).into_iter().chain([gpu(5)]);
    let names: BTreeSet<String> = all.map(|gpu| device_name(&gpu)).collect();
    assert_eq!(names.len(), 9);
}

#[test]
fn capacities_have_the_form_that_the_api_server_stores() {
    for (bytes, wanted) in [
        (None, "0"),
        (Some(192 << 30), "192Gi"),
        (Some(196_592 << 20), "196592Mi"),
        (Some(5000), "5k"),
    ] {
        let mut gpu = gpu(1);
        gpu.model.vram_bytes = bytes;
        assert_eq!(device(gpu).capacity["memory"].value, wanted);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_text_from_a_node_breaks_a_limit_of_the_api_server(
        text in "[0-9.]{0,70}|\\PC{0,90}",
        features in proptest::collection::btree_set("\\PC{0,40}", 0..40),
    ) {
        let mut offer = Offer { gpu: gpu(1), hip_version: Some(text.clone()), features, ..Offer::default() };
        offer.attachment.pcie_root = Some(text.clone());
        let model = &mut offer.gpu.model;
        model.product = Some(text.clone());
        model.platform.partition_mode = Some(text.clone());
        model.platform.driver_version = text;
        let device = Device::from(&offer);

        prop_assert!(device.attributes.len() + device.capacity.len() <= 32);
        let is_of_label = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        prop_assert!(device.name.len() <= 63 && device.name.chars().all(is_of_label) && !device.name.ends_with('-'));
        for (name, value) in &device.attributes {
            let identifier = name.rsplit('/').next().unwrap();
            prop_assert!(identifier.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
            if let Attribute::String(text) | Attribute::Version(text) = value {
                prop_assert!(text.len() <= 64);
            }
            if let Attribute::Version(text) = value {
                let is_plain = |part: &&str| part.parse::<u64>().is_ok_and(|number| number.to_string() == *part);
                prop_assert_eq!(text.split('.').filter(is_plain).count(), 3);
            }
        }
    }
}
