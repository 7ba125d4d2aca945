//! Linked into every Rust action as an object file. On this target std's clocks panic, so the linker sends
//! their callers here. It drops what nobody calls, and with it the import.

use std::time::{Duration, Instant, SystemTime, SystemTimeError, UNIX_EPOCH};

#[repr(C)]
#[derive(Default)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

#[link(wasm_import_module = "wasi:clocks/wall-clock@0.2.0")]
unsafe extern "C" {
    #[link_name = "now"]
    fn wall_clock(time: &mut Datetime);
}

#[unsafe(export_name = concat!("__wrap_", env!("SystemTime_now")))]
fn system_now() -> SystemTime {
    let mut time = Datetime::default();
    unsafe { wall_clock(&mut time) };
    UNIX_EPOCH + Duration::new(time.seconds, time.nanoseconds)
}

// Inside std, `elapsed` has `now` compiled into it.
#[unsafe(export_name = concat!("__wrap_", env!("SystemTime_elapsed")))]
fn system_elapsed(earlier: &SystemTime) -> Result<Duration, SystemTimeError> {
    system_now().duration_since(*earlier)
}

/// No time passes during a run. It is far from zero, so that a duration can be taken from it.
#[unsafe(export_name = concat!("__wrap_", env!("Instant_now")))]
fn instant_now() -> Instant {
    // An Instant has no constructor. On this target it is a Duration, for which zero is valid.
    let zero: Instant = unsafe { std::mem::zeroed() };
    zero + Duration::from_secs(1 << 32)
}

#[unsafe(export_name = concat!("__wrap_", env!("Instant_elapsed")))]
fn instant_elapsed(earlier: &Instant) -> Duration {
    instant_now().duration_since(*earlier)
}
