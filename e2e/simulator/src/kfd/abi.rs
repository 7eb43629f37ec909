//! The arguments of the KFD ioctls that the simulator answers, laid out as in the kernel's interface.

#[repr(C)]
pub struct CreateQueue {
    pub ring: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    pub doorbell_offset: u64,
    pub ring_bytes: u32,
    pub gpu_id: u32,
    pub kind: u32,
    _percentage: u32,
    _priority: u32,
    pub queue_id: u32,
}

#[repr(C)]
pub struct ClockCounters {
    pub gpu: u64,
    pub cpu: u64,
    pub system: u64,
    pub system_frequency: u64,
}

#[repr(C)]
pub struct CreateEvent {
    pub page_offset: u64,
    pub trigger_data: u32,
    _kind: u32,
    pub auto_reset: u32,
    _node: u32,
    pub event_id: u32,
    pub slot: u32,
}

#[repr(C)]
pub struct WaitEvents {
    pub events: *mut AwaitedEvent,
    pub count: u32,
    pub wait_for_all: u32,
    pub timeout_ms: u32,
    pub timed_out: u32,
}

#[repr(C)]
pub struct AwaitedEvent {
    /// The event's age when the waiter last saw it, or 0 if the waiter does not keep count.
    pub age: u64,
    _exception: [u64; 4],
    pub event_id: u32,
}

#[repr(C)]
pub struct GetApertures {
    pub apertures: *mut Apertures,
    pub count: u32,
}

/// Each range is its first and last address.
#[repr(C)]
pub struct Apertures {
    pub lds: [u64; 2],
    pub scratch: [u64; 2],
    pub global: [u64; 2],
    pub gpu_id: u32,
}

#[repr(C)]
pub struct Allocate {
    pub address: u64,
    pub bytes: u64,
    pub handle: u64,
    /// In: the client's pages, for `USER_POINTER`. Out: where to map the allocation from.
    pub offset: u64,
    pub gpu_id: u32,
    pub flags: u32,
}

impl Allocate {
    pub const VRAM: u32 = 1;
    pub const USER_POINTER: u32 = 4;
}

#[repr(C)]
pub struct MapMemory {
    _handle: u64,
    _gpu_ids: u64,
    pub gpus: u32,
    pub done: u32,
}

#[repr(C)]
pub struct AvailableMemory {
    pub bytes: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct CuMask {
    pub queue_id: u32,
    pub bits: u32,
    pub words: *const u32,
}

#[repr(C)]
pub struct SharedRange {
    pub address: u64,
    pub bytes: u64,
}

#[repr(C)]
pub struct TileConfig {
    _tables: [u64; 2],
    pub table_lengths: [u32; 2],
    _gpu_id: u32,
    pub address_config: u32,
}
