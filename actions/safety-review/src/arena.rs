//! Serves a run's first allocations from the memory that the instance starts with. Rust's own
//! allocator begins by growing the memory, which costs the host two system calls on every run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

const BYTES: usize = 24 * 1024;

struct Arena {
    bytes: UnsafeCell<[u8; BYTES]>,
    used: Cell<usize>,
}

// An action has one thread.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena {
    bytes: UnsafeCell::new([0; BYTES]),
    used: Cell::new(0),
};

unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let first = self.bytes.get().cast::<u8>();
        let start = (first.addr() + self.used.get()).next_multiple_of(layout.align()) - first.addr();
        if layout.size() > BYTES.saturating_sub(start) {
            return unsafe { System.alloc(layout) };
        }
        self.used.set(start + layout.size());
        first.wrapping_add(start)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // The arena is never reused: an instance serves one run.
        if block.addr().wrapping_sub(self.bytes.get().addr()) >= BYTES {
            unsafe { System.dealloc(block, layout) }
        }
    }
}
