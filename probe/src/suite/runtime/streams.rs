//! Streams and events.

use std::time::Instant;

use rocm_gpu::{
    Result,
    native::{Memory, Stream},
    require,
};

use super::helpers::{affine, data, same};
use crate::suite::harness::{Case, Context};

pub const CASES: &[Case] = &[
    Case::api(
        "api.stream-order",
        "Kernels on one stream run in order, and the stream is then idle",
        order,
    ),
    Case::api(
        "api.stream-wait",
        "Two streams take turns through events",
        wait,
    ),
    Case::api(
        "api.event-elapsed",
        "The time between two events is positive, and within the host's",
        elapsed,
    ),
];

fn order(
    Context {
        device, support, ..
    }: &Context,
) -> Result<()> {
    let mut expected = data("order");
    let (memory, stream) = (Memory::holding(*device, &expected)?, Stream::new(*device)?);
    (0..8).try_for_each(|step| affine(support, Some(&stream), &memory, &mut expected, step))?;
    stream.synchronize()?;
    stream.query()?;
    same("eight kernels", &memory.read()?, &expected)
}

fn wait(
    Context {
        device, support, ..
    }: &Context,
) -> Result<()> {
    let mut expected = data("wait");
    let memory = Memory::holding(*device, &expected)?;
    let streams = [Stream::new(*device)?, Stream::new(*device)?];
    let mut events = Vec::new();
    for (step, stream) in (0..6).zip(streams.iter().cycle()) {
        events
            .last()
            .map_or(Ok(()), |previous| stream.wait_for(previous))?;
        affine(support, Some(stream), &memory, &mut expected, step)?;
        events.push(stream.record()?);
    }
    streams[1].synchronize()?;
    same("six kernels on two streams", &memory.read()?, &expected)
}

fn elapsed(
    Context {
        device, support, ..
    }: &Context,
) -> Result<()> {
    let mut expected = data("elapsed");
    let (memory, stream) = (Memory::holding(*device, &expected)?, Stream::new(*device)?);
    let clock = Instant::now();
    let start = stream.record()?;
    (0..4).try_for_each(|step| affine(support, Some(&stream), &memory, &mut expected, step))?;
    let end = stream.record()?;
    end.synchronize()?;
    let (on_host, on_device) = (
        clock.elapsed().as_secs_f32() * 1e3,
        end.milliseconds_since(&start)?,
    );
    // The two clocks are only roughly in step. This finds a wrong unit or an unset timestamp.
    require!(
        on_device > 0.0 && on_device <= 2.0 * on_host + 1.0,
        "{on_device} ms passed in {on_host} ms of the host's"
    );
    same("the kernels before the event", &memory.read()?, &expected)
}
