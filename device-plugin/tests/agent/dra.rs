//! The agent as a DRA driver.

use std::{fs, os::unix::net::UnixListener};

use rocm_contract::{cordon, dra::DRIVER};
use rocm_crds::PROBE_RESOURCE;
use rocm_device_plugin::wire::{dra::Claim, dra_health::HealthStatus};
use rocm_kubelet::{DraManager, Plugin};
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::support::{CONTRACTS, Cluster, FIRST, GPU, NODE, SECOND, STATE, profile, serves};

const SLICES: &str = "resourceslices";
const CLAIMS: &str = "resourceclaims";
const DRA: &str = "--api=dra";
const FIRST_NAME: &str = "gpu-0000-05-00-0";
const SECOND_NAME: &str = "gpu-0000-25-00-0";

struct Site {
    cluster: Cluster,
    kubelet: DraManager,
}

impl Site {
    fn on(profile_name: &str) -> Self {
        let cluster = Cluster::on(profile_name);
        let machine = &cluster.rig.machine;
        let kubelet = machine.start_dra(&profile(profile_name)).unwrap();
        Self { cluster, kubelet }
    }

    /// With both GPUs of an MI300X node in its slice.
    fn open() -> (Self, Plugin) {
        let site = Self::on("mi300x");
        let agent = site.agent(DRA);
        site.cluster.review("approval", "Approved", None);
        site.offers(2);
        (site, agent)
    }

    fn agent(&self, flags: &str) -> Plugin {
        let agent = self.cluster.agent(flags);
        self.kubelet.register().unwrap();
        agent
    }

    /// Waits for one slice with so many devices, and returns it.
    #[track_caller]
    fn offers(&self, count: usize) -> Value {
        let has_them = |slice: &Value| slice["spec"]["devices"].as_array().unwrap().len() == count;
        let slices = || self.cluster.api.list(SLICES);
        until("a slice", slices, |all| all.len() == 1 && has_them(&all[0])).remove(0)
    }

    fn allocate(&self, name: &str, devices: &Value) -> Claim {
        let status = json!({"allocation": {"devices": devices}, "reservedFor": [{"resource": "pods", "name": name}]});
        let api = &self.cluster.api;
        api.put(
            CLAIMS,
            json!({"metadata": {"name": name}, "status": status}),
        );
        let uid = api.get(CLAIMS, name)["metadata"]["uid"].take();
        Claim {
            namespace: "team".into(),
            uid: uid.as_str().unwrap().into(),
            name: name.into(),
        }
    }

    fn claim(&self, name: &str, device: &str) -> Claim {
        self.allocate(name, &json!({"results": [result(device)]}))
    }

    #[track_caller]
    fn refuses(&self, claim: &Claim, words: &str) {
        let refusal = self.kubelet.prepare(claim).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }

    /// Empty if there is none.
    fn spec(&self, claim: &Claim) -> String {
        let file = format!("run/cdi/rocm-contract-claim-{}.json", claim.uid);
        fs::read_to_string(self.cluster.rig.machine.path(&file)).unwrap_or_default()
    }

    #[track_caller]
    fn until_spec(&self, claim: &Claim, wanted: &str) {
        until("the spec", || self.spec(claim), |spec| spec == wanted);
    }

    fn slice_writes(&self) -> usize {
        let requests = self.cluster.api.requests().into_iter();
        requests
            .filter(|request| request.is_write() && request.plural == SLICES)
            .count()
    }
}

fn result(device: &str) -> Value {
    json!({"request": "gpu/large", "driver": DRIVER, "pool": NODE, "device": device})
}

#[test]
fn a_slice_has_amds_attributes_and_ours_and_nothing_of_another_vendors_driver() {
    let site = Site::on("mi300x");
    let machine = &site.cluster.rig.machine;
    machine
        .write("sys/module/nvidia/version", "580.1\n")
        .unwrap();
    machine
        .write("sys/module/amdgpu/version", "6.19.14.31400000\n")
        .unwrap();
    let agent = site.agent(DRA);
    site.offers(0);
    site.cluster.review("approval", "Approved", None);
    let slice = site.offers(2);
    serves(&agent, "/readyz", "200 OK");
    let device = &slice["spec"]["devices"][0];
    assert_eq!(device["name"], FIRST_NAME);
    for (name, value) in [
        ("type", json!({"string": "amdgpu"})),
        ("deviceID", json!({"string": "0x74a1"})),
        ("partitionProfile", json!({"string": "spx_nps1"})),
        ("driverVersion", json!({"version": "6.19.14"})),
        ("resource.kubernetes.io/pciBusID", json!({"string": FIRST})),
        (
            "rocmcontract.io/hipVersion",
            json!({"version": "6.3.42134"}),
        ),
        ("rocmcontract.io/bf16", json!({"bool": true})),
        ("rocmcontract.io/blas_bf16", json!({"bool": false})),
    ] {
        assert_eq!(device["attributes"][name], value, "{name}");
    }
    let root = device["attributes"]["resource.kubernetes.io/pcieRoot"].to_string();
    assert!(root.contains("pci0000:"), "{root}");
    assert_eq!(device["capacity"]["computeUnits"]["value"], "304");
    assert!(!site.cluster.rig.kubelet.resources().contains(&GPU.into()));
}

#[test]
fn sixty_four_partitions_fit_one_slice_which_a_restart_leaves_alone_and_a_wipe_brings_back() {
    let site = Site::on("mi300x8-cpx");
    let agent = site.agent(DRA);
    site.cluster.review("approval", "Approved", None);
    let slice = site.offers(64);
    let writes = site.slice_writes();
    agent.stop().unwrap();
    let agent = site.agent(DRA);
    serves(&agent, "/readyz", "200 OK");
    assert_eq!(site.slice_writes(), writes);

    let name = slice["metadata"]["name"].as_str().unwrap();
    site.cluster.api.delete(SLICES, name);
    assert_eq!(site.offers(64)["spec"]["devices"], slice["spec"]["devices"]);
}

#[test]
fn a_slice_with_an_attribute_of_an_unknown_type_is_written_again() {
    let (site, _agent) = Site::open();
    let ours = site.offers(2);
    let mut changed = ours.clone();
    changed["spec"]["devices"][0]["attributes"]["hives"] = json!({"strings": ["a", "b"]});
    site.cluster.api.put(SLICES, changed);
    let devices = || site.offers(2)["spec"]["devices"].take();
    until("our own devices", devices, |devices| {
        *devices == ours["spec"]["devices"]
    });
}

#[test]
fn an_agent_whose_slice_is_refused_is_not_ready_and_still_refuses_a_closed_gpu() {
    let (site, agent) = Site::open();
    site.cluster.api.refuse("update", SLICES, 422);
    site.cluster.review("revocation", "Revoked", None);
    serves(&agent, "/readyz", "its ResourceSlices (updating a slice");
    site.refuses(&site.claim("a", FIRST_NAME), "closed (Revoked)");
    site.cluster.api.allow_all();
    site.offers(0);
    serves(&agent, "/readyz", "200 OK");
}

#[test]
fn prepare_gives_a_claim_its_own_gpu_and_passes_over_other_drivers_devices() {
    let (site, _agent) = Site::open();
    let network = json!({"request": "nic", "driver": "dra.net", "pool": "other", "device": "eth0"});
    let config = |driver, kind| json!({"opaque": {"driver": driver, "parameters": {"kind": kind}}});
    let configs = [config(DRIVER, "GpuConfig"), config("dra.net", "Any")];
    let mixed = json!({"results": [network, result(SECOND_NAME)], "config": configs});
    let claim = site.allocate("a", &mixed);
    let devices = site.kubelet.prepare(&claim).unwrap();
    assert_eq!(site.kubelet.prepare(&claim).unwrap(), devices);
    assert_eq!(devices.len(), 1);
    assert_eq!(devices[0].request_names, ["gpu"]);
    let spec: Value = serde_json::from_str(&site.spec(&claim)).unwrap();
    let [kind, name] = [&spec["kind"], &spec["devices"][0]["name"]].map(|it| it.as_str().unwrap());
    assert_eq!(devices[0].cdi_device_ids, [format!("{kind}={name}")]);
    let text = spec.to_string();
    assert!(text.contains("renderD136") && !text.contains("renderD128"));

    let vfio =
        json!({"results": [result(FIRST_NAME)], "config": [config(DRIVER, "VfioDeviceConfig")]});
    site.refuses(&site.allocate("b", &vfio), "VfioDeviceConfig");
    let mut replaced = site.claim("c", FIRST_NAME);
    replaced.uid = "earlier".into();
    site.refuses(&replaced, "replaced");

    site.cluster.api.delete(CLAIMS, "a");
    site.kubelet.unprepare(&claim).unwrap();
    site.kubelet.unprepare(&claim).unwrap();
    site.until_spec(&claim, "");
}

#[test]
fn no_claim_is_prepared_without_its_device_files_or_on_a_driver_that_has_just_changed() {
    let (site, _agent) = Site::open();
    let rig = &site.cluster.rig;
    fs::remove_file(rig.machine.path("dev/dri/renderD128")).unwrap();
    site.refuses(
        &site.claim("a", FIRST_NAME),
        "no device file /dev/dri/renderD128",
    );
    rig.change_driver();
    site.refuses(&site.claim("b", SECOND_NAME), "is closed");
}

#[test]
fn a_claim_keeps_its_gpu_and_its_spec_through_a_wiped_folder_a_reboot_and_a_damaged_state() {
    let (site, agent) = Site::open();
    let machine = &site.cluster.rig.machine;
    let (claim, second) = (site.claim("a", FIRST_NAME), site.claim("b", FIRST_NAME));
    site.kubelet.prepare(&claim).unwrap();
    let spec = site.spec(&claim);
    let wipe = |to| fs::rename(machine.path("run/cdi"), machine.path(to)).unwrap();
    wipe("wiped");
    site.until_spec(&claim, &spec);

    agent.stop().unwrap();
    wipe("rebooted");
    let agent = site.agent(DRA);
    site.until_spec(&claim, &spec);
    site.refuses(&second, "held by the claim team/a");
    site.kubelet.prepare(&claim).unwrap();

    drop(agent);
    machine.write(&format!("{STATE}/state.json"), "{").unwrap();
    let _agent = site.agent(DRA);
    site.offers(1);
    assert_eq!(site.spec(&claim), spec);
    assert_eq!(machine.probe_events("start", FIRST), 1);
    site.kubelet.unprepare(&claim).unwrap();
    site.offers(2);
    site.kubelet.prepare(&second).unwrap();
}

#[test]
fn a_fault_reaches_the_kubelet_and_takes_the_claims_spec_away() {
    let (site, _agent) = Site::open();
    let claim = site.claim("a", FIRST_NAME);
    site.kubelet.prepare(&claim).unwrap();
    site.cluster.rig.set_errors(FIRST, 1);
    site.until_spec(&claim, "");
    let health = site.kubelet.health().unwrap();
    assert_eq!(health[0].device.as_ref().unwrap().device_name, FIRST_NAME);
    assert_eq!(
        [health[0].health(), health[1].health()],
        [HealthStatus::Unhealthy, HealthStatus::Healthy]
    );
}

#[test]
fn an_agent_that_has_left_dra_withholds_a_claims_gpu_and_serves_unprepare_to_the_end() {
    let (site, agent) = Site::open();
    let claim = site.claim("a", FIRST_NAME);
    site.kubelet.prepare(&claim).unwrap();
    agent.stop().unwrap();
    let requests = site.cluster.api.requests().len();
    let _agent = site.agent("");
    site.cluster.rig.offers(&[SECOND]);
    site.refuses(&site.claim("b", SECOND_NAME), "serves no claims");
    site.kubelet.unprepare(&claim).unwrap();
    site.cluster.rig.offers(&[FIRST, SECOND]);
    let registry = site
        .cluster
        .rig
        .machine
        .path("var/lib/kubelet/plugins_registry");
    let sockets = || fs::read_dir(&registry).unwrap().count();
    until("the socket to go", sockets, |count| *count == 0);
    let later = site.cluster.api.requests().split_off(requests);
    assert!(!later.iter().any(|one| one.plural.starts_with("resource")));
}

#[test]
fn beside_amds_driver_or_plugin_the_agent_serves_nothing_and_says_why() {
    let (site, agent) = Site::open();
    for socket in [
        "plugins_registry/gpu.amd.com-reg.sock",
        "device-plugins/amd.com_gpu",
    ] {
        let machine = &site.cluster.rig.machine;
        let other = UnixListener::bind(machine.path(&format!("var/lib/kubelet/{socket}"))).unwrap();
        site.cluster.spec("the other driver", |spec| {
            spec["problems"].to_string().contains(socket) && spec["offered"].is_null()
        });
        serves(&agent, "/readyz", "the other GPU driver to go");
        let slices = || json!(site.cluster.api.list(SLICES)).to_string();
        until("no device", slices, |all| !all.contains(FIRST_NAME));
        // Its socket stays, as when it is killed.
        drop(other);
        site.offers(2);
    }
}

#[test]
fn a_probe_pod_gets_only_the_gpu_that_no_claim_holds_and_a_cordon_takes_a_gpu_out_of_its_slice() {
    let (site, _agent) = Site::open();
    let (api, kubelet) = (&site.cluster.api, &site.cluster.rig.kubelet);
    site.kubelet.prepare(&site.claim("a", FIRST_NAME)).unwrap();
    kubelet.first_list(PROBE_RESOURCE).unwrap();
    site.cluster.spec("a contract", Value::is_object);
    let assignment = json!({"status": {"toolchains": [{"name": "image", "revision": "1"}]}});
    api.merge(CONTRACTS, NODE, &assignment);
    site.cluster
        .spec("a request", |spec| spec["probeRequest"].is_object());
    let grant = kubelet.allocate(PROBE_RESOURCE, &["probe"]).unwrap();
    let files = format!("{:?}", grant.devices);
    assert!(files.contains("renderD136") && !files.contains("renderD128"));

    let order = json!({cordon::key(SECOND): "1 cordon noisy by=admin"});
    api.merge(
        CONTRACTS,
        NODE,
        &json!({"metadata": {"annotations": order}}),
    );
    site.cluster
        .spec("the cordon", |spec| spec["cordons"].is_array());
    let slices = || json!(api.list(SLICES)).to_string();
    until("the GPU to go", slices, |all| !all.contains(SECOND_NAME));
    site.refuses(&site.claim("b", SECOND_NAME), "closed (Cordoned)");
}
