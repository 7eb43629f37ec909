//! The steps of pods, each of which checks the agent's answer against the account.

use std::collections::BTreeSet;

use rocm_agent_core::{KfdProcess, Refusal, Request, offers::DeviceId};

use super::{
    steps::Step,
    world::{Pod, World},
};
use crate::fixtures::device;

impl World {
    /// The kubelet may ask for a device that it has not yet heard is closed. From then on each stands for a pod.
    pub fn allocate(&mut self, numbers: &[usize]) {
        let named = |number: &usize| {
            let name = &self.gpus[*number].id;
            match self.node.settings.offering.replicas {
                1 => device(name),
                _ => device(&format!("{name}-slice-0")),
            }
        };
        let wanted: Vec<DeviceId> = numbers.iter().map(named).collect();
        if wanted
            .iter()
            .any(|one| self.node.usage.allocated.contains(one))
        {
            return;
        }
        let crosses_link = numbers.len() > 1;
        match self.node.ask(Request::Allocate(wanted.clone())) {
            Ok(_) => assert!(
                !(crosses_link && self.account.link_is_bad()),
                "one pod has both ends of a bad link"
            ),
            Err(Refusal::BadLink(..)) => {
                assert!(
                    crosses_link && self.account.link_has_failed,
                    "a pod failed for nothing"
                );
                self.was_refused_for_link = true;
                return;
            }
            Err(_) => return,
        }
        for (&number, device) in numbers.iter().zip(wanted) {
            let broken = self.account.broken_by_opening(number);
            assert_eq!(broken, BTreeSet::new(), "allocated");
            self.node.usage.allocated.insert(device.clone());
            let pod = Pod {
                device,
                has_started: false,
                is_active: true,
            };
            let earlier = self.pods.insert(number, pod);
            assert!(earlier.is_none(), "one GPU has two holders");
        }
    }

    pub fn start_container(&mut self, number: usize) {
        let Some(pod) = self.pods.get_mut(&number) else {
            return;
        };
        let answer = self.node.ask(Request::Start(vec![pod.device.clone()]));
        let mut broken = self.account.broken_by_opening(number);
        broken.retain(|promise| promise.stops_restart() || !pod.has_started);
        let was_bad = self.account.chips[number / 2].was_bad;
        match &answer {
            Ok(_) => assert_eq!(broken, BTreeSet::new(), "a container started"),
            Err(refusal) => assert!(
                was_bad || !pod.has_started,
                "a restart was refused: {refusal}"
            ),
        }
        pod.is_active = answer.is_ok();
        pod.has_started |= answer.is_ok();
    }

    pub fn end_pod(&mut self, number: usize, leaks: bool) {
        let Some(pod) = self.pods.remove(&number) else {
            return;
        };
        self.node.usage.allocated.remove(&pod.device);
        if leaks && pod.is_active {
            self.leaks.insert(number);
            self.node.usage.processes.push(KfdProcess {
                kfd_id: self.gpus[number].kfd_id.unwrap(),
                is_from_pod: true,
            });
            // The agent has looked twice once the allocation's grace is over.
            self.take(Step::Wait(10));
            self.take(Step::Wait(10));
            if !self.is_absent(number / 2) {
                assert!(
                    self.node.objection(&self.gpus[number].id).is_some(),
                    "a leaked GPU is offered"
                );
            }
        }
    }

    pub fn end_leaks(&mut self) {
        self.leaks.clear();
        self.node.usage.processes.clear();
    }
}
