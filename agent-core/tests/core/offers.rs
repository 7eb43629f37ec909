use std::collections::BTreeSet;

use proptest::{collection::vec, prelude::*};
use rocm_agent_core::{
    Gpu,
    offers::{self, DeviceId, Naming, Offering},
};

use crate::fixtures::{gpu, partitions, seeded};

#[test]
fn resources_have_amds_names() {
    let mut plain = gpu(3);
    (
        plain.model.platform.partition_mode,
        plain.model.platform.gfx,
    ) = (None, "gfx90a".into());
    let one_mode = vec![gpu(1), plain.clone()];
    let two_modes = [one_mode.clone(), partitions(2, 8)].concat();
    let table = [
        (Naming::Single, &two_modes, "amd.com/gpu=10"),
        (Naming::ByPartitionMode, &vec![plain], "amd.com/gpu=1"),
        (Naming::ByPartitionMode, &one_mode, "amd.com/spx_nps1=2"),
        (
            Naming::ByPartitionMode,
            &two_modes,
            "amd.com/cpx_nps1=8 amd.com/gpu=1 amd.com/spx_nps1=1",
        ),
        (
            Naming::ByTarget,
            &two_modes,
            "amd.com/gfx90a=1 amd.com/gfx942=9",
        ),
    ];
    for (naming, gpus, expected) in table {
        let resources = Offering {
            naming,
            replicas: 1,
        }
        .resources(&Vec::from_iter(gpus), |_| false);
        let counts: Vec<String> = resources
            .iter()
            .map(|(name, devices)| format!("{name}={}", devices.len()))
            .collect();
        assert_eq!(counts.join(" "), expected);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_share_has_its_own_id_and_its_gpus_health(open in vec(any::<bool>(), 8), replicas in 1..=256_usize) {
        let gpus = partitions(1, 8);
        let offered: Vec<String> = gpus.iter().zip(open).filter(|(_, open)| *open).map(|(gpu, _)| gpu.id.clone()).collect();
        let (offering, served) = (Offering { naming: Naming::Single, replicas }, Vec::<&Gpu>::from_iter(&gpus));
        let devices = &offering.resources(&served, |gpu| offered.contains(&gpu.id))["amd.com/gpu"];
        let named = |resource: &str| DeviceId { resource: resource.into(), id: devices[replicas - 1].id.clone() };
        prop_assert!(offering.lists(&named("amd.com/gpu"), &served) && !offering.lists(&named("amd.com/gfx942"), &served));
        let fewer = Offering { replicas: replicas - 1, ..offering };
        prop_assert!(!fewer.lists(&named("amd.com/gpu"), &served));
        prop_assert_eq!(devices.iter().map(|device| &device.id).collect::<BTreeSet<_>>().len(), 8 * replicas);
        prop_assert_eq!(devices.iter().filter(|device| device.healthy).count(), offered.len() * replicas);
        for device in devices {
            prop_assert!(device.id.len() <= 63 && device.healthy == offered.iter().any(|id| id == offers::gpu_of(&device.id)));
        }
    }
}
