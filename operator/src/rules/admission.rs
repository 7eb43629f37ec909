//! Whether a GPU pod is admitted, refused, or made to wait until its image has been read.

use jiff::Timestamp;
use json_patch::PatchOperation;
use rocm_contract::{
    node::Mode,
    steering::Catalog,
    text::clip,
    toolchains::{NoSuchToolchain, by_label, by_own_image},
};
use rocm_crds::{
    IMAGE_GATE, ImageKey, Images, Reading,
    demand::{Demand, MAX_IMAGE_CHARS, Unknown},
    pod::{Container, SlimPod},
};

use super::{
    claims,
    course::{self, Target},
    policy::{Policy, UnknownImages},
    refusal::Refusal,
    steer,
};

/// The moments in a pod's life at which it is judged.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    /// It is being created, and can still be steered or gated.
    Create,
    /// It is being created, and no webhook can change it any more.
    Confirm,
    /// It is behind our gate, and its images have been looked up. It can still be steered.
    Release,
    /// It is being changed, and its images can still be pinned.
    Update { old: &'a SlimPod },
    /// It is being changed, and no webhook can change it any more.
    ConfirmUpdate { old: &'a SlimPod },
    /// It is being given a node, perhaps long after it was created.
    Bind,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub pod: &'a SlimPod,
    pub stage: Stage<'a>,
    /// The node that the pod has, or is being given.
    pub node: Option<Target<'a>>,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Admitted,
    Steered,
    Gated,
    Warned,
    Refused,
    WouldRefuse,
}

impl Decision {
    pub const ALL: [Self; 6] = [
        Self::Admitted,
        Self::Steered,
        Self::Gated,
        Self::Warned,
        Self::Refused,
        Self::WouldRefuse,
    ];

    /// Its name in the metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Steered => "steered",
            Self::Gated => "gated",
            Self::Warned => "warned",
            Self::Refused => "refused",
            Self::WouldRefuse => "would_refuse",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub decision: Decision,
    pub refusal: Option<Refusal>,
    pub warnings: Vec<String>,
    pub patch: Vec<PatchOperation>,
    /// The images that should be looked up for the next pod, since this one could not wait for that.
    pub lookups: Vec<ImageKey>,
}

pub fn decide(request: Request, catalog: &Catalog, images: &Images, policy: Policy) -> Answer {
    let mut case = Case {
        request,
        catalog,
        images,
        policy,
        warnings: Vec::new(),
        lookups: Vec::new(),
    };
    let judged = case.judge();
    let mut warnings = case.warnings;
    let (decision, refusal, mut patch) = match (judged, policy.mode) {
        (Err(refusal), Mode::Enforce) => (Decision::Refused, Some(refusal), Vec::new()),
        (Err(refusal), Mode::Audit) => {
            warnings.push(format!(
                "rocm-contract would refuse this pod in enforce mode: {refusal}"
            ));
            (Decision::WouldRefuse, None, Vec::new())
        }
        (Ok(Ruling::Wait), _) => (Decision::Gated, None, steer::gate(request.pod)),
        (Ok(Ruling::Admit(patch)), Mode::Enforce) if !patch.is_empty() => {
            (Decision::Steered, None, patch)
        }
        (Ok(_), _) if warnings.is_empty() => (Decision::Admitted, None, Vec::new()),
        (Ok(_), _) => (Decision::Warned, None, Vec::new()),
    };
    if let Stage::Update { old } = request.stage {
        patch.extend(steer::keep_digests(request.pod, old));
    }
    Answer {
        decision,
        refusal,
        warnings,
        patch,
        lookups: case.lookups,
    }
}

enum Ruling {
    Admit(Vec<PatchOperation>),
    /// Behind the gate, until its images have been looked up.
    Wait,
}

/// One pod's judgement, and what is noted on the way.
struct Case<'a> {
    request: Request<'a>,
    catalog: &'a Catalog,
    images: &'a Images,
    policy: Policy,
    warnings: Vec<String>,
    lookups: Vec<ImageKey>,
}

impl<'a> Case<'a> {
    fn judge(&mut self) -> Result<Ruling, Refusal> {
        let Request { pod, stage, .. } = self.request;
        let is_judged_later = match stage {
            Stage::Confirm | Stage::ConfirmUpdate { .. } => pod.image_gate().is_some(),
            Stage::Update { old } => old.image_gate().is_some(),
            Stage::Create | Stage::Release | Stage::Bind => false,
        };
        if is_judged_later {
            return Ok(Ruling::Admit(Vec::new()));
        }
        let admitted = self.admit();
        let is_unsettled = || pod.image_keys().any(|key| !self.images.is_settled(&key));
        let awaits_reading = admitted.as_ref().is_err_and(Refusal::awaits_reading);
        if !self.can_gate() || !(awaits_reading || is_unsettled()) {
            return admitted.map(Ruling::Admit);
        }
        self.check_before_waiting()?;
        self.warnings.extend(admitted.err().map(|refusal| {
            if refusal.awaits_reading() {
                format!("the pod waits behind the gate {IMAGE_GATE} until its image has been read")
            } else {
                format!("unless its image has changed, the pod will stay gated: {refusal}")
            }
        }));
        Ok(Ruling::Wait)
    }

    /// Kubernetes takes a gate only on a new pod, and not beside a `nodeName`.
    fn can_gate(&self) -> bool {
        matches!(self.request.stage, Stage::Create)
            && self.request.node.is_none()
            && self.policy.mode == Mode::Enforce
    }

    /// Whether a pod that could have waited is about to be stored without the gate.
    fn has_missed_the_gate(&self) -> bool {
        match self.request.stage {
            Stage::Confirm => self.request.node.is_none(),
            Stage::ConfirmUpdate { old } => old.image_gate().is_some(),
            _ => false,
        }
    }

    /// Refuses what is known without reading. The pod is not steered yet, since its affinity could never widen again.
    fn check_before_waiting(&self) -> Result<(), Refusal> {
        let (pod, toolchains) = (self.request.pod, &self.catalog.toolchains);
        let mut demand = Demand::default();
        for container in pod.gpu_containers() {
            let key = pod.image_key(container);
            if self.images.is_settled(&key) {
                match self.demand_of(container, self.images.reading(&key)) {
                    Ok((own, _)) => demand.add(own),
                    Err(refusal) if refusal.awaits_reading() => {}
                    Err(refusal) => return Err(refusal),
                }
            } else {
                let own = by_own_image(toolchains, &container.image, pod.toolchain_label());
                demand.add(Demand::of_needs(own, &pod.describe(container)));
            }
        }
        if !demand.is_empty() {
            course::plan(pod, self.catalog, &demand)?;
        }
        Ok(())
    }

    fn admit(&mut self) -> Result<Vec<PatchOperation>, Refusal> {
        let (pod, mut demand, mut patch) = (self.request.pod, Demand::default(), Vec::new());
        for (container, has_new_image) in self.containers_to_judge() {
            let key = pod.image_key(container);
            let reading = self.images.reading(&key);
            let cannot_wait = !self.can_gate()
                && matches!(self.request.stage, Stage::Create | Stage::Update { .. });
            if cannot_wait && has_new_image && !self.images.is_settled(&key) {
                self.lookups.push(key.clone());
            }
            let (own, unknown) = self.demand_of(container, reading)?;
            demand.add(own);
            self.warnings.extend(unknown.map(|why| why.to_string()));
            if let Reading::Read { digest, .. } = reading
                && has_new_image
                && !key.is_pinned()
            {
                patch.extend(self.pin(container, digest)?);
            }
        }
        if !demand.is_empty() {
            patch.extend(self.place(&demand)?);
        }
        Ok(patch)
    }

    /// Each with whether its image is new. In an update, a container whose toolchain stays the same is left alone.
    fn containers_to_judge(&self) -> Vec<(&'a Container, bool)> {
        let pod = self.request.pod;
        let old = match self.request.stage {
            Stage::Update { old } | Stage::ConfirmUpdate { old } if old.image_gate().is_none() => {
                old
            }
            _ => return pod.gpu_containers().map(|one| (one, true)).collect(),
        };
        let changed = |container: &'a Container| {
            let Some(before) = steer::with_same_image(old, container) else {
                return Some((container, true));
            };
            if old.toolchain_label() == pod.toolchain_label() {
                return None;
            }
            let reading = self.images.reading(&pod.image_key(before));
            let [then, now] = [old, pod].map(|pod| Demand::of(pod, before, reading, self.catalog));
            let (_, unknown) = &now;
            (unknown.is_some() || then != now).then_some((before, false))
        };
        pod.gpu_containers().filter_map(changed).collect()
    }

    /// With the reason for a warning, where an unknown toolchain is let through.
    fn demand_of(
        &self,
        container: &Container,
        reading: Reading,
    ) -> Result<(Demand<'a>, Option<Unknown>), Refusal> {
        let (pod, toolchains) = (self.request.pod, &self.catalog.toolchains);
        let denies = self.policy.unknown_images == UnknownImages::Deny;
        let can_wait = self.can_gate() || matches!(self.request.stage, Stage::Release);
        let must_know = self.policy.mode == Mode::Enforce && (denies || can_wait);
        if must_know && reading == Reading::NotYet {
            return Err(if self.has_missed_the_gate() {
                self.not_steered()
            } else {
                Refusal::NotRead(clip(&container.image, MAX_IMAGE_CHARS))
            });
        }
        let (mut demand, unknown) = Demand::of(pod, container, reading, self.catalog);
        if must_know
            && matches!(unknown, Some(Unknown::OtherRocm { .. }))
            && let Some(unread) = toolchains.iter().find(|one| one.is_being_read)
        {
            return Err(Refusal::ToolchainNotRead(unread.name.clone()));
        }
        match (&unknown, pod.toolchain_label()) {
            (Some(unknown), _) if denies => return Err(Refusal::Unknown(unknown.clone())),
            (Some(_), Some(label)) => {
                let named = by_label(toolchains, label)
                    .map_err(|NoSuchToolchain| Refusal::NoSuchToolchain(clip(label, 63)))?;
                demand.add(Demand::of_needs([named], &pod.describe(container)));
            }
            _ => {}
        }
        match container.indirect_override() {
            Some(name) if !demand.is_empty() => Err(Refusal::IndirectOverride(clip(name, 63))),
            _ => Ok((demand, unknown)),
        }
    }

    /// Makes a container run the digest that was read, whatever becomes of its tag.
    fn pin(
        &mut self,
        container: &Container,
        digest: &str,
    ) -> Result<Option<PatchOperation>, Refusal> {
        let image = format!("{}@{digest}", container.image);
        match self.request.stage {
            Stage::Confirm | Stage::ConfirmUpdate { .. } => return Err(self.not_steered()),
            Stage::Bind => return Ok(None),
            Stage::Create | Stage::Update { .. }
                if !self.can_gate() && self.policy.mode == Mode::Enforce =>
            {
                self.warnings.push(format!(
                    "the pod cannot wait for the registry, so it runs what the tag named when it was last read: {image}"
                ));
            }
            _ => {}
        }
        Ok(steer::set_image(self.request.pod, container, &image))
    }

    fn place(&self, demand: &Demand) -> Result<Vec<PatchOperation>, Refusal> {
        let (
            Request {
                pod,
                stage,
                node,
                now,
            },
            catalog,
        ) = (self.request, self.catalog);
        // A new pod may name a node that has not reported yet. Its affinity then keeps it to approved platforms.
        let is_new = matches!(stage, Stage::Create | Stage::Confirm);
        let node = node.filter(|node| node.kind.is_some() || !is_new);
        if let Some(node) = node {
            course::check_node(node, catalog, demand)?;
        }
        match stage {
            Stage::Create | Stage::Release => {
                let course = course::plan(pod, catalog, demand)?;
                Ok(steer::patch(pod, course, is_new, now))
            }
            _ if node.is_some() || course::is_confined(pod, catalog, demand) => Ok(Vec::new()),
            Stage::Update { old } | Stage::ConfirmUpdate { old }
                if claims::is_marked_late(pod, old) =>
            {
                Ok(Vec::new())
            }
            Stage::Update { .. } | Stage::Bind => Err(Refusal::ChangedWhilePending),
            Stage::Confirm | Stage::ConfirmUpdate { .. } => {
                // Where no steering would have helped, that is the better reason.
                course::plan(pod, catalog, demand)?;
                Err(self.not_steered())
            }
        }
    }

    /// The refusal of a pod that is about to be stored without what we would have given it.
    fn not_steered(&self) -> Refusal {
        match self.request.stage {
            Stage::ConfirmUpdate { old } if old.image_gate().is_some() => Refusal::GateRemoved,
            _ => Refusal::ChangedByAnotherWebhook,
        }
    }
}
