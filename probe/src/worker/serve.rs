//! The worker's side.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    rc::Rc,
    sync::mpsc,
    thread,
};

use rocm_gpu::{
    Error, Gpu, Provider, Readings, Result, Target, code_object,
    native::{Compiler, NativeGpu, hsa::Hsa},
};
use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};
use serde::Serialize;
use serde_json::Value;

use super::protocol::{Config, Request};
use crate::{
    crossover,
    suite::{self, harness::Kept},
};

pub fn serve() -> io::Result<()> {
    // Standard output came as the GPU's lock, which is held to the end. What libraries print there joins the log.
    let _lock = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    // Crashes are expected, and a core file of a GPU process can fill a node's disk.
    setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    )?;
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let lines = read_until_parent_leaves(socket.try_clone()?)?;
    let mut state = State {
        config: serde_json::from_str(&lines.recv().map_err(io::Error::other)?)?,
        gpu: None,
        compiler: None,
        kept: Rc::default(),
    };
    for line in lines {
        let answer = state.answer(serde_json::from_str(&line)?);
        socket.write_all(format!("{}\n", serde_json::to_string(&answer)?).as_bytes())?;
    }
    Ok(())
}

// A thread of its own notices the parent's death even while the main one is stuck inside a driver.
fn read_until_parent_leaves(socket: UnixStream) -> io::Result<mpsc::Receiver<String>> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let _ = BufReader::new(socket)
            .lines()
            .map_while(io::Result::ok)
            .try_for_each(|line| sender.send(line));
        // Not `exit`, which would run the libraries' destructors and may wait for a hung GPU.
        let _ = kill_process(getpid(), Signal::KILL);
    })?;
    Ok(receiver)
}

struct State {
    config: Config,
    gpu: Option<Box<dyn Gpu>>,
    compiler: Option<&'static Compiler>,
    kept: Rc<Kept>,
}

impl State {
    fn answer(&mut self, request: Request) -> Result<Value> {
        match request {
            Request::Compile {
                target,
                source,
                output,
            } => json(self.compile(&target, &source, &output)?),
            Request::Identify => json(self.gpu()?.identity()?),
            Request::Open => json(self.gpu()?.open()?),
            Request::Run {
                case,
                code,
                options,
            } => {
                let case = suite::named(&case)
                    .ok_or(Error::Environment(format!("there is no case {case}")))?;
                let Config {
                    libraries,
                    expected,
                } = &self.config.clone();
                let kept = Rc::clone(&self.kept);
                json(suite::run::case(
                    self.gpu()?,
                    case,
                    &code,
                    libraries,
                    expected,
                    options,
                    &kept,
                )?)
            }
            Request::Link {
                route,
                support,
                seed,
            } => {
                let gpu = NativeGpu::behind(self.gpu()?)
                    .ok_or_else(|| Error::Environment("only HIP tests links".into()))?;
                json(suite::link::carry(gpu.device, &support, route, seed)?)
            }
            Request::LoadProvider { provider, support } => {
                json(self.load_provider(provider, &support)?)
            }
            Request::TimeGpu { n } => json(crossover::time_gpu(self.gpu()?, n)?),
            Request::TimeCpu { n } => json(crossover::time_cpu(n)?),
            Request::Rates { support, budget } => {
                json(crossover::measure_rates(self.gpu()?, &support, budget)?)
            }
            Request::Readings => json(self.readings()?),
        }
    }

    fn gpu(&mut self) -> Result<&mut dyn Gpu> {
        let gpu = self.gpu.take().map_or_else(|| find_gpu(&self.config), Ok)?;
        Ok(&mut **self.gpu.insert(gpu))
    }

    fn load_provider(&mut self, provider: Provider, support: &Path) -> Result<()> {
        let gpu = self.gpu()?;
        let target = gpu.identity()?.target;
        let own_kernel = suite::run::code(
            &suite::CROSSOVER,
            &target,
            support,
            "support_gemm".into(),
            [16, 16, 1],
        );
        gpu.load_provider(provider, own_kernel)
    }

    fn readings(&mut self) -> Result<Readings> {
        match &self.config.expected.sysfs {
            Some(sysfs) => Ok(sysfs.readings()),
            None => Ok(self.gpu()?.readings()),
        }
    }

    fn compile(&mut self, target: &Target, source: &str, output: &Path) -> Result<Option<String>> {
        let compiler = self
            .compiler
            .map_or_else(|| Compiler::load(&self.config.libraries), Ok)?;
        self.compiler = Some(compiler);
        let answer = compiler.compile(source, target)?;
        self.config.libraries.check_loaded()?;
        let code = match answer {
            Ok(code) => code,
            Err(log) => return Ok(Some(log)),
        };
        code_object::check(&code, target)?;
        fs::write(output, code)
            .map_err(|error| Error::Exhausted(format!("cannot save compiled code: {error}")))?;
        Ok(None)
    }
}

fn find_gpu(config: &Config) -> Result<Box<dyn Gpu>> {
    if let Some(expected) = &config.expected.sysfs {
        // ROCr is asked first, because HIP puts work on each device that it sees.
        let agents = Hsa::load(&config.libraries)
            .and_then(Hsa::gpus)
            .map_err(|error| Error::Environment(format!("ROCr cannot open the GPU: {error}")))?;
        expected.confirm(&agents)?;
        for (at, peer) in config.expected.peers.iter().enumerate() {
            peer.confirm(agents.get(at + 1..).unwrap_or_default())?;
        }
    }
    rocm_gpu::find(&config.libraries)
}

fn json(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).map_err(|error| Error::Wrong(error.to_string()))
}
