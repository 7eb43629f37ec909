//! Decodes instructions into cached basic blocks.

use std::collections::HashMap;

use super::disassembler::Disassembler;
use super::dpp::Dpp;
use super::syntax::Instruction;
use super::wave::{Step, Wave, Workgroup};
use super::{access, control, fp8, lanes, matrix, place, scalar, vector};
use crate::Error;
use crate::kfd::Gpu;
use crate::memory::View;

/// Instructions that only wait, prefetch, or keep caches in step. Memory here is coherent and has no latency.
const NO_EFFECT: [&str; 18] = [
    "s_wait",
    "s_nop",
    "v_nop",
    "s_sleep",
    "s_setprio",
    "s_delay_alu",
    "s_clause",
    "s_inst_prefetch",
    "s_set_inst_prefetch",
    "s_barrier_signal -1",
    "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)",
    "s_setreg_b32 hwreg(HW_REG_FLAT_SCR",
    "s_dcache_",
    "buffer_gl",
    "buffer_wb",
    "buffer_inv",
    "global_wb",
    "global_inv",
];

struct Block {
    steps: Vec<Step>,
    end: u64,
}

pub struct Program {
    gpu: &'static Gpu,
    disassembler: Option<Disassembler>,
    blocks: HashMap<u64, Block>,
}

impl Program {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            disassembler: None,
            blocks: HashMap::new(),
        }
    }

    pub fn forget(&mut self) {
        self.blocks.clear();
    }

    /// Runs a wave up to its next jump, barrier or end.
    pub fn run_block(&mut self, wave: &mut Wave, group: &mut Workgroup) -> Result<(), Error> {
        let Some(block) = self.blocks.get(&wave.pc) else {
            let block = self.decode_block(&mut group.memory, wave.pc)?;
            self.blocks.insert(wave.pc, block);
            return Ok(());
        };
        wave.pc = block.end;
        block.steps.iter().try_for_each(|step| step(wave, group))
    }

    fn decode_block(&mut self, memory: &mut View, start: u64) -> Result<Block, Error> {
        let disassembler = match &mut self.disassembler {
            Some(disassembler) => disassembler,
            none => none.insert(Disassembler::new(self.gpu.model.gfx)?),
        };
        let mut block = Block {
            steps: Vec::new(),
            end: start,
        };
        loop {
            let (text, length) = disassembler.instruction(memory, block.end)?;
            block.end += length;
            if NO_EFFECT.iter().any(|prefix| text.starts_with(prefix)) {
                continue;
            }
            if let Some(last) = control::decode(&Instruction::parse(&text)) {
                block.steps.push(last);
                return Ok(block);
            }
            block
                .steps
                .push(decode(&text, self.gpu.generation()).ok_or(Error::Instruction(text))?);
        }
    }
}

/// Decodes any instruction that does not end a block.
pub fn decode(text: &str, generation: u32) -> Option<Step> {
    if let Some((first, second)) = text.split_once(" :: ") {
        return vector::decode_dual(
            Instruction::parse(first),
            Instruction::parse(second),
            generation,
        );
    }
    if text.starts_with("s_getreg_b32") {
        return place::decode_read(text, generation);
    }
    let mut instruction = Instruction::parse(text);
    let step = match instruction.name.split('_').collect::<Vec<_>>()[..] {
        ["s", "load", ..] => access::decode_scalar_load(&mut instruction),
        ["s", ..] => scalar::decode(&instruction),
        ["v", "mfma" | "wmma", ..] => matrix::decode(&mut instruction, generation),
        [
            "v",
            "readlane" | "readfirstlane" | "writelane" | "permlane16" | "permlanex16",
            ..,
        ]
        | ["ds", "bpermute" | "permute" | "swizzle", ..] => lanes::decode(&mut instruction),
        ["v", "cvt", .., "fp8" | "bf8"] | ["v", "cvt", "pk", "fp8" | "bf8", _] => {
            fp8::decode_conversion(&mut instruction)
        }
        ["v", "cmpx", ..] if instruction.is_dpp => None,
        ["v", ..] if instruction.is_dpp => {
            let dpp = Dpp::take(&mut instruction)?;
            vector::decode(&mut instruction, generation).map(|operation| dpp.around(operation))
        }
        ["v", ..] => vector::decode(&mut instruction, generation),
        _ => access::decode(&mut instruction, generation),
    };
    step.filter(|_| instruction.is_understood())
}
