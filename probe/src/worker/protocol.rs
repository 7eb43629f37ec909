//! What a worker is told.

use std::{path::PathBuf, time::Duration};

use rocm_gpu::{Libraries, Provider, Target};
use serde::{Deserialize, Serialize};

use crate::suite::{
    harness::{Expected, Options},
    link::Route,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub libraries: Libraries,
    pub expected: Expected,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Writes a code object to `output`, or answers with the compiler's log.
    Compile {
        target: Target,
        source: String,
        output: PathBuf,
    },
    Identify,
    Open,
    Run {
        case: String,
        code: PathBuf,
        options: Options,
    },
    /// Answers with the bandwidth in MB/s.
    Link {
        route: Route,
        support: PathBuf,
        seed: u32,
    },
    LoadProvider {
        provider: Provider,
        support: PathBuf,
    },
    TimeGpu {
        n: u32,
    },
    TimeCpu {
        n: u32,
    },
    Rates {
        support: PathBuf,
        budget: Duration,
    },
    Readings,
}
