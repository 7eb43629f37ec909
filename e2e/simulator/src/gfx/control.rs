//! The instructions that end a basic block. When one runs, the program counter is already past it.

use super::syntax::Instruction;
use super::wave::{EXEC, State, Step, VCC, Wave, step};

pub fn decode(instruction: &Instruction) -> Option<Step> {
    let register = |index: usize| instruction.operands.get(index)?.scalar();
    let branch = |taken: fn(&Wave) -> bool| {
        let distance = 4 * i64::from(instruction.operands.first()?.immediate()? as i16);
        Some(step(move |wave| {
            wave.pc = wave
                .pc
                .wrapping_add_signed(if taken(wave) { distance } else { 0 });
        }))
    };
    let jump = |link: Option<usize>, target: Option<usize>| {
        step(move |wave| {
            let back = wave.pc;
            wave.pc = target.map_or(back, |target| wave.scalar(target, true));
            if let Some(link) = link {
                wave.set_scalar(link, true, back);
            }
        })
    };
    match instruction.name {
        "s_endpgm" => Some(step(|wave| wave.state = State::Ended)),
        "s_barrier" | "s_barrier_wait" => Some(step(|wave| wave.state = State::AtBarrier)),
        "s_branch" => branch(|_| true),
        "s_cbranch_scc0" => branch(|wave| !wave.scc),
        "s_cbranch_scc1" => branch(|wave| wave.scc),
        "s_cbranch_vccz" => branch(|wave| wave.mask(VCC) == 0),
        "s_cbranch_vccnz" => branch(|wave| wave.mask(VCC) != 0),
        "s_cbranch_execz" => branch(|wave| wave.mask(EXEC) == 0),
        "s_cbranch_execnz" => branch(|wave| wave.mask(EXEC) != 0),
        "s_getpc_b64" => Some(jump(Some(register(0)?), None)),
        "s_setpc_b64" => Some(jump(None, Some(register(0)?))),
        "s_swappc_b64" => Some(jump(Some(register(0)?), Some(register(1)?))),
        _ => None,
    }
}
