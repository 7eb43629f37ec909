//! Why something asked of a GPU did not happen.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// A library or device is not there, so nothing was learnt.
    #[error("{0}")]
    Absent(String),
    /// A library is there and cannot be loaded.
    #[error("{0}")]
    Unloadable(String),
    /// Something other than the GPU or its toolchain was in the way, so nothing was learnt.
    #[error("{0}")]
    Environment(String),
    /// Memory, disk or threads ran out, so nothing was learnt.
    #[error("out of memory, space or threads: {0}")]
    Exhausted(String),
    #[error("stopped: the GPU is needed")]
    Stopped,
    #[error("{function} returned error {code}")]
    Call { function: String, code: i32 },
    /// A library failed, and said why.
    #[error("{0}")]
    Reported(String),
    /// The runtime will not load what the compiler made.
    #[error("the runtime rejects the code object: {function} returned error {code}")]
    CodeRejected { function: String, code: i32 },
    #[error("the library has no {0}")]
    MissingFunction(String),
    /// A call succeeded and gave a wrong answer.
    #[error("{0}")]
    Wrong(String),
    #[error("crashed: {0}")]
    Crashed(String),
    #[error("hung: no answer in {0} s")]
    Hung(u64),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether this says nothing about the GPU or its toolchain.
    pub fn is_inconclusive(&self) -> bool {
        matches!(
            self,
            Self::Absent(_)
                | Self::Unloadable(_)
                | Self::Environment(_)
                | Self::Exhausted(_)
                | Self::Stopped
        )
    }
}

/// Fails with [`Error::Wrong`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Wrong(format!($($message)+)));
        }
    };
}
