//! Compiled only to learn what the linker calls the functions that clock.rs replaces.

use std::time::{Instant, SystemTime};

#[unsafe(no_mangle)]
fn addresses() -> [*const (); 4] {
    [SystemTime::now as _, SystemTime::elapsed as _, Instant::now as _, Instant::elapsed as _]
}
