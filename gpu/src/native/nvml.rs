//! NVIDIA's management library, for what sysfs tells of an AMD GPU.

use std::ffi::{CString, c_char};

use super::table::{Handle, output, table, text_in};
use crate::{
    error::Result,
    interface::{Limit, Readings},
    libraries::{Libraries, Library},
};

table! {
    Nvml, out_of_memory = [0, 20];
    init() = ["", "nvmlInit_v2"];
    driver_version(text: *mut u8, length: u32) = ["", "nvmlSystemGetDriverVersion"];
    device(bus_id: *const c_char, device: *mut Handle) = ["", "nvmlDeviceGetHandleByPciBusId_v2"];
    power(device: Handle, milliwatts: *mut u32) = ["", "nvmlDeviceGetPowerUsage"];
    temperature(device: Handle, sensor: i32, celsius: *mut u32) = ["", "nvmlDeviceGetTemperature"];
    clock(device: Handle, domain: i32, megahertz: *mut u32) = ["", "nvmlDeviceGetClockInfo"];
    throttle_reasons(device: Handle, reasons: *mut u64) = ["", "nvmlDeviceGetCurrentClocksThrottleReasons"];
}

const SM_CLOCK: i32 = 1;
/// Each limit's bits among the reasons: the driver's and the hardware's.
const LIMITS: [(Limit, u64); 2] = [
    (Limit::Power, 0x04 | 0x80),
    (Limit::Temperature, 0x20 | 0x40),
];

pub fn read(libraries: &Libraries, bus_id: &str) -> Result<Readings> {
    let nvml = Nvml::bind(libraries.load(Library::Management)?, false);
    let bus_id = CString::new(bus_id).unwrap_or_default();
    let mut driver = [0; 81];
    // SAFETY: each pointer names a local of the size that the call writes.
    unsafe {
        nvml.init()?;
        nvml.driver_version(driver.as_mut_ptr(), 80)?;
        let device = output(|out| nvml.device(bus_id.as_ptr(), out))?;
        let reasons = output(|out| nvml.throttle_reasons(device, out)).unwrap_or(0);
        let limits = LIMITS.into_iter().filter(|(_, bits)| reasons & bits != 0);
        Ok(Readings {
            clock_mhz: output(|out| nvml.clock(device, SM_CLOCK, out)).ok(),
            throttled_by: limits.map(|(limit, _)| limit).collect(),
            driver: Some(text_in(&driver)),
            power_watts: output(|out| nvml.power(device, out))
                .ok()
                .map(|milliwatts| f64::from(milliwatts) / 1e3),
            temperature_celsius: output(|out| nvml.temperature(device, 0, out))
                .ok()
                .map(f64::from),
        })
    }
}
