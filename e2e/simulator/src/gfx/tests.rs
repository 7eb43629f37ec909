//! Single instructions, with the answers that AMD's ISA guides give.

use super::program::decode;
use super::wave::{EXEC, Wave, Workgroup};
use crate::Error;
use crate::memory::Memory;

/// Runs lines on a wave whose even lanes are active, and which has 7 in every lane of v0.
fn run(generation: u32, lines: &[&str]) -> Result<Wave, Error> {
    let (memory, mut wave) = (Memory::new().unwrap(), Wave::new());
    let mut group = Workgroup::new(memory.view(), 16, false);
    wave.set_mask(EXEC, 0x5555_5555_5555_5555);
    wave.vectors[0].fill(7);
    lines
        .iter()
        .try_for_each(|line| decode(line, generation).expect(line)(&mut wave, &mut group))?;
    Ok(wave)
}

#[test]
fn what_is_not_known_is_refused() {
    for text in [
        "v_cubeid_f32 v0, v1, v2, v3",
        "v_add_f32_dpp v0, v1, v2 row_spin:1",
        "v_add_f32_e64 v0, v1, v2 novel:1",
        "v_mov_b32_e32 v0, src_pops_exiting_wave_id",
        "s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0",
        "s_trap 2",
        "buffer_load_dword v0, v1, s[0:3], 0 idxen",
    ] {
        assert!(decode(text, 9).is_none(), "{text}");
    }
}

#[test]
fn inactive_lanes_keep_their_values_and_set_no_flags() {
    let wave = run(9, &["v_add_co_u32_e64 v0, s[2:3], -1, v0"]).unwrap();
    assert_eq!(wave.vectors[0][..3], [6, 7, 6]);
    assert_eq!(wave.mask(2), wave.mask(EXEC));
}

#[test]
fn a_half_keeps_its_neighbour_from_gfx10_on() {
    let lines = ["v_mov_b32_e32 v1, 0xabcd3c00", "v_add_f16_e32 v1, 1.0, v1"];
    assert_eq!(
        [9, 10].map(|generation| run(generation, &lines).unwrap().vectors[1][0]),
        [0x4000, 0xabcd_4000]
    );
}

#[test]
fn both_halves_of_a_dual_instruction_read_the_old_values() {
    let wave = run(11, &["v_dual_mov_b32 v0, 1 :: v_dual_add_nc_u32 v1, 1, v0"]).unwrap();
    assert_eq!([wave.vectors[0][0], wave.vectors[1][0]], [1, 8]);
}

#[test]
fn a_stray_access_is_a_fault() {
    assert_eq!(
        run(9, &["global_store_dword v[0:1], v0, off"]).err(),
        Some(Error::Access("global", 7))
    );
    assert_eq!(
        run(11, &["scratch_load_b32 v1, v0, off"]).err(),
        Some(Error::Access("scratch", 7))
    );
}

/// The first `N` lanes of v1 after `line`, where all lanes are active, v0 holds each lane's number and v1 holds 99.
fn moved<const N: usize>(line: &str) -> [u32; N] {
    let setup = [
        "s_mov_b64 exec, -1",
        "v_mbcnt_lo_u32_b32 v0, -1, 0",
        "v_mbcnt_hi_u32_b32 v0, -1, v0",
        "v_mov_b32_e32 v1, 0x63",
        line,
    ];
    let wave = run(9, &setup).unwrap();
    std::array::from_fn(|lane| wave.vectors[1][lane])
}

#[test]
fn dpp_reads_another_lane_and_leaves_those_with_nothing_to_read() {
    let shift = "v_mov_b32_dpp v1, v0 row_shr:2 row_mask:0xf bank_mask:0xf";
    assert_eq!(moved(shift), [99, 99, 0, 1, 2]);
    assert_eq!(moved::<19>(shift)[15..], [13, 99, 99, 16]);
    assert_eq!(moved(&format!("{shift} bound_ctrl:1")), [0, 0, 0, 1, 2]);
    assert_eq!(
        moved("v_mov_b32_dpp v1, v0 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0x2"),
        [99, 99, 99, 99, 5, 4, 7, 6, 99]
    );
}

#[test]
fn a_swizzle_swaps_groups_of_lanes() {
    assert_eq!(
        moved("ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,2)"),
        [2, 3, 0, 1, 6]
    );
}

#[test]
fn a_literal_is_the_same_however_it_is_printed() {
    assert_eq!(moved("v_add_u32_e32 v1, lit(0x4), v0"), [4, 5]);
}

#[test]
fn a_truth_table_takes_its_first_source_as_the_highest_bit() {
    // 0x30 is `a & !b`.
    assert_eq!(
        moved("v_bitop3_b32 v1, v0, 1, 0 bitop3:0x30"),
        [0, 0, 2, 2, 4]
    );
}

#[test]
fn a_register_half_is_read_and_written_alone() {
    let lines = ["v_mov_b32_e32 v1, 0x50003", "v_add_nc_u16 v1.h, v1.h, v0.l"];
    assert_eq!(run(11, &lines).unwrap().vectors[1][0], 0xc_0003);
}

#[test]
fn what_lies_past_the_end_of_lds_or_a_buffer_reads_as_zero() {
    let lds = [
        "ds_write_b32 v0, v0 offset:9",
        "ds_read_b32 v0, v0 offset:9",
    ];
    let empty_buffer = [
        "s_mov_b32 s3, 0x20000",
        "buffer_store_dword v0, v0, s[0:3], 0 offen",
        "buffer_load_dword v0, v0, s[0:3], 0 offen",
    ];
    for lines in [&lds[..], &empty_buffer] {
        assert_eq!(run(9, lines).unwrap().vectors[0][..2], [0, 7]);
    }
}

#[test]
fn a_load_into_one_half_clears_the_other_where_registers_have_ecc() {
    let lines = ["ds_write_b16 v0, v0", "ds_read_u16_d16_hi v0, v0"];
    assert_eq!(
        [9, 10].map(|generation| run(generation, &lines).unwrap().vectors[0][0]),
        [0x7_0000, 0x7_0007]
    );
}

#[test]
fn an_8_bit_float_rounds_to_even_into_its_own_half_and_does_not_saturate() {
    // In OCP's E4M3, 17 lies between 16 and 18, and 500 is past the largest.
    let lines = [
        "v_mov_b32_e32 v1, 0x41880000",
        "v_mov_b32_e32 v2, 0x43fa0000",
        "v_cvt_pk_fp8_f32 v0, v1, v2 op_sel:[0,0,1]",
        "v_cvt_f32_fp8_sdwa v1, v0 src0_sel:BYTE_2",
    ];
    let wave = run(9, &lines).unwrap();
    assert_eq!(
        [wave.vectors[0][0], wave.vectors[1][0]],
        [0x7f58_0007, 16_f32.to_bits()]
    );
}

#[test]
fn a_target_has_only_its_own_id_registers() {
    for (register, generation) in [("HW_ID", 9), ("XCC_ID, 0, 4", 9), ("HW_ID1", 11)] {
        let text = format!("s_getreg_b32 s0, hwreg(HW_REG_{register})");
        assert!(decode(&text, generation).is_some(), "{text}");
        assert!(decode(&text, 20 - generation).is_none(), "{text}");
    }
}
