//! The gate: whether a GPU is offered, allocated or started on. Every such question is answered here.

use std::collections::BTreeMap;

use rocm_contract::{
    group_ids,
    node::{ClosedGpus, Mode},
    verdict::{Ruling, Verdict},
};

use crate::{bad_links::BadLinks, effect::Refusal};

/// Why a GPU that may well be good is kept from new pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    OtherDriver,
    /// A pod holds it under a name that it is no longer offered by.
    OtherName,
    Leaked,
    StateUnconfirmed,
    /// The same, in audit mode too.
    CordonsUnknown,
    ReviewsStale,
    Retest,
    NewFirmware,
    ResultLost,
    /// It is this GPU's turn to be tested under a new toolchain.
    NewToolchain,
    /// The scheduler must not count on both ends of a bad link for one pod.
    BadLink,
}

impl Hold {
    fn message(self) -> &'static str {
        match self {
            Self::OtherDriver => "kept from new pods while another driver hands out the same GPUs",
            Self::OtherName => {
                "kept from new pods until the pod that holds it under another resource name, ID or API has ended"
            }
            Self::Leaked => "kept from new pods while a process of a pod that has ended holds it",
            Self::StateUnconfirmed => {
                "kept from new pods until the API server confirms what the agent had saved"
            }
            Self::CordonsUnknown => {
                "kept from new pods until the API server says whether it is cordoned"
            }
            Self::ReviewsStale => {
                "kept from new pods until reviews can be read again, since one may be a revocation"
            }
            Self::Retest => "kept from new pods until the test that a person asked for has run",
            Self::NewFirmware => "kept from new pods until it is tested on its new firmware",
            Self::ResultLost => {
                "kept from new pods until it is tested again, since its last result was lost in a restart"
            }
            Self::NewToolchain => "kept from new pods until a new toolchain is tested on it",
            Self::BadLink => {
                "kept from new pods while the GPU at the other end of its bad link is free, since no pod may have both"
            }
        }
    }

    /// Whether it doubts the GPU's evidence or review, as audit mode never does.
    pub fn is_a_doubt(self) -> bool {
        !matches!(
            self,
            Self::OtherDriver
                | Self::OtherName
                | Self::Leaked
                | Self::CordonsUnknown
                | Self::NewToolchain
                | Self::BadLink
        )
    }
}

/// What a GPU is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Offer,
    Allocate,
    /// The first start after Allocate, which may be an image pull later.
    FirstStart,
    Restart,
}

/// Where one GPU stands.
#[derive(Clone, Debug)]
pub struct Status {
    pub ruling: Ruling,
    /// Whether it has a fault or a failure that counts, as opposed to a lack of evidence or of a review.
    pub computes_wrongly: bool,
    pub cordon: Option<Ruling>,
    pub holds: Vec<Hold>,
}

/// Where every served GPU stands, by ID.
#[derive(Debug, Default)]
pub struct Gate {
    pub mode: Mode,
    pub gpus: BTreeMap<String, Status>,
    pub bad_links: BadLinks,
}

impl Gate {
    /// Why `gpu` may not be had for this `purpose`. Nothing stands against a GPU that is not served.
    pub fn objection(&self, gpu: &str, purpose: Purpose) -> Option<Ruling> {
        let status = self.gpus.get(gpu)?;
        // The job that has a cordoned GPU is left alone, through its restarts too.
        if status.cordon.is_some() && purpose != Purpose::Restart {
            return status.cordon.clone();
        }
        let enforces = self.mode == Mode::Enforce;
        let is_closed = match status.ruling.verdict {
            Verdict::Approved => false,
            Verdict::Unhealthy => true,
            _ if purpose == Purpose::Restart => enforces && status.computes_wrongly,
            _ => enforces,
        };
        if is_closed {
            return Some(status.ruling.clone());
        }
        let applies = |hold: &&Hold| match purpose {
            _ if hold.is_a_doubt() => enforces && purpose != Purpose::Restart,
            Purpose::Offer => true,
            // The GPU is a good one, and this pod is already bound.
            Purpose::Allocate => !matches!(hold, Hold::NewToolchain | Hold::BadLink),
            Purpose::FirstStart | Purpose::Restart => false,
        };
        let hold = status.holds.iter().find(applies)?;
        Some(Ruling::new(Verdict::Withheld, hold.message()))
    }

    pub fn is_broken(&self, gpu: &str) -> bool {
        self.gpus.get(gpu).is_none_or(|status| {
            status.computes_wrongly
                || status.cordon.is_some()
                || matches!(status.ruling.verdict, Verdict::Failed | Verdict::Unhealthy)
        })
    }

    /// Whether one container may have all of `gpus`, as far as the links between them go.
    pub fn check_links(&self, gpus: &[String]) -> Result<(), Refusal> {
        match self.bad_links.between(gpus).first() {
            Some(&[one, other]) if self.mode == Mode::Enforce => {
                Err(Refusal::BadLink(one.to_owned(), other.to_owned()))
            }
            _ => Ok(()),
        }
    }

    pub fn check(&self, gpu: &str, purpose: Purpose) -> Result<(), Refusal> {
        match self.objection(gpu, purpose) {
            None => Ok(()),
            Some(Ruling { verdict, message }) => Err(Refusal::Closed {
                gpu: gpu.to_owned(),
                verdict,
                message,
            }),
        }
    }
}

/// Groups the GPUs that are closed for the same reason.
pub fn closed_gpus(rulings: Vec<(String, Ruling)>) -> Vec<ClosedGpus> {
    let group = |(ruling, ids): (Ruling, _)| ClosedGpus {
        ids,
        reason: ruling.verdict,
        message: ruling.message,
    };
    group_ids(rulings).into_iter().map(group).collect()
}
