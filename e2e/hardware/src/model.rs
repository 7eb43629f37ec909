//! The boards that a profile can hold.

const GIB: u64 = 1 << 30;

/// One kind of board, as its driver describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model {
    pub gfx: &'static str,
    pub gfx_target_version: u32,
    /// ROCr trusts this over the target version, so the two must agree.
    pub device_id: u16,
    pub revision: u8,
    /// The name that libdrm gives it.
    pub marketing_name: &'static str,
    /// The name in the board's EEPROM. Consumer boards have none.
    pub product_name: Option<&'static str>,
    pub vbios: &'static str,
    pub compute_units: u32,
    pub shader_arrays: u32,
    /// Compute dies. A board with several can be partitioned.
    pub dies: u32,
    pub vram_bytes: u64,
    /// The local data share of one workgroup.
    pub lds_kib: u32,
    pub clock_mhz: u32,
    /// KFD's capability bits.
    pub capability: u32,
    pub mec_firmware: u32,
    pub sdma_firmware: u32,
    pub integrated: bool,
}

impl Model {
    /// The board that stands for a gfx target.
    pub fn for_gfx(gfx: &str) -> Option<Self> {
        MODELS.into_iter().find(|model| model.gfx == gfx)
    }

    /// Instinct boards have 64-lane waves, ECC and RAS counters.
    pub fn is_instinct(&self) -> bool {
        self.gfx_target_version < 100_000
    }
}

pub(crate) const MI210: Model = Model {
    gfx: "gfx90a",
    gfx_target_version: 90_010,
    device_id: 0x740f,
    revision: 0x02,
    marketing_name: "AMD Instinct MI210",
    product_name: Some("AMD Instinct MI210"),
    vbios: "113-D67301-063",
    compute_units: 104,
    shader_arrays: 8,
    dies: 1,
    vram_bytes: 64 * GIB - (16 << 20),
    lds_kib: 64,
    clock_mhz: 1700,
    capability: 0x2c77_a280,
    mec_firmware: 92,
    sdma_firmware: 9,
    integrated: false,
};

pub(crate) const MI300X: Model = Model {
    gfx: "gfx942",
    gfx_target_version: 90_402,
    device_id: 0x74a1,
    revision: 0x00,
    marketing_name: "AMD Instinct MI300X",
    product_name: Some("AMD Instinct MI300X OAM"),
    vbios: "113-M3000100-102",
    compute_units: 304,
    shader_arrays: 32,
    dies: 8,
    vram_bytes: 192 * GIB - (16 << 20),
    lds_kib: 64,
    clock_mhz: 2100,
    capability: 0xac77_a280,
    mec_firmware: 177,
    sdma_firmware: 24,
    integrated: false,
};

const MI355X: Model = Model {
    gfx: "gfx950",
    gfx_target_version: 90_500,
    device_id: 0x75a3,
    marketing_name: "AMD Instinct MI355X",
    product_name: Some("AMD Instinct MI355 OAM"),
    vbios: "113-M355-01-1K1-010C",
    compute_units: 256,
    vram_bytes: 288 * GIB - (16 << 20),
    lds_kib: 160,
    clock_mhz: 2400,
    mec_firmware: 30,
    sdma_firmware: 12,
    ..MI300X
};

const RX_6900_XT: Model = Model {
    gfx: "gfx1030",
    gfx_target_version: 100_300,
    device_id: 0x73bf,
    revision: 0xc0,
    marketing_name: "AMD Radeon RX 6900 XT",
    product_name: None,
    vbios: "113-D4120100-100",
    compute_units: 80,
    shader_arrays: 8,
    dies: 1,
    vram_bytes: 16 * GIB - (16 << 20),
    lds_kib: 64,
    clock_mhz: 2660,
    capability: 0x2807_a280,
    mec_firmware: 118,
    sdma_firmware: 83,
    integrated: false,
};

pub(crate) const RAPHAEL: Model = Model {
    gfx: "gfx1036",
    gfx_target_version: 100_306,
    device_id: 0x164e,
    revision: 0xc1,
    marketing_name: "AMD Radeon Graphics",
    vbios: "102-RAPHAEL-008",
    compute_units: 2,
    shader_arrays: 1,
    // KFD gives an integrated GPU half of the system's memory.
    vram_bytes: 31 * GIB,
    clock_mhz: 2200,
    mec_firmware: 21,
    sdma_firmware: 9,
    integrated: true,
    ..RX_6900_XT
};

const RX_7900_XTX: Model = Model {
    gfx: "gfx1100",
    gfx_target_version: 110_000,
    device_id: 0x744c,
    revision: 0xc8,
    marketing_name: "AMD Radeon RX 7900 XTX",
    vbios: "113-D7020100-102",
    compute_units: 96,
    shader_arrays: 12,
    vram_bytes: 24 * GIB - (16 << 20),
    clock_mhz: 2371,
    mec_firmware: 2250,
    sdma_firmware: 21,
    ..RX_6900_XT
};

pub(crate) const RX_7800_XT: Model = Model {
    gfx: "gfx1101",
    gfx_target_version: 110_001,
    device_id: 0x747e,
    marketing_name: "AMD Radeon RX 7800 XT",
    vbios: "113-D7120100-100",
    compute_units: 60,
    shader_arrays: 6,
    vram_bytes: 16 * GIB - (16 << 20),
    clock_mhz: 2124,
    ..RX_7900_XTX
};

const STRIX_HALO: Model = Model {
    gfx: "gfx1151",
    gfx_target_version: 110_501,
    device_id: 0x1586,
    marketing_name: "Radeon 8060S Graphics",
    vbios: "113-STRXLGEN-001",
    compute_units: 40,
    shader_arrays: 4,
    clock_mhz: 2900,
    capability: 0x2103_a280,
    mec_firmware: 32,
    sdma_firmware: 14,
    ..RAPHAEL
};

const RX_9070_XT: Model = Model {
    gfx: "gfx1201",
    gfx_target_version: 120_001,
    device_id: 0x7550,
    marketing_name: "AMD Radeon RX 9070 XT",
    vbios: "113-G2950200-101",
    compute_units: 64,
    clock_mhz: 2400,
    capability: 0x6873_a280,
    mec_firmware: 3290,
    sdma_firmware: 36_502,
    ..RX_6900_XT
};

/// Every board, one for each gfx target.
pub const MODELS: [Model; 9] = [
    MI210,
    MI300X,
    MI355X,
    RX_6900_XT,
    RAPHAEL,
    RX_7900_XTX,
    RX_7800_XT,
    STRIX_HALO,
    RX_9070_XT,
];
