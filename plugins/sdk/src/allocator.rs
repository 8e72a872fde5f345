//! The global allocator of a plugin, unless the `allocator` feature is off.
//!
//! The host makes one allocation for each string and list of a request, which in a large one is most
//! of a call's time. An instance answers once, so those are bumped off a region and never freed.
//! The plugin's own code gets what is left of the region and then the ordinary allocator, so it may
//! allocate and free as much as it likes.
//!
//! Growing the memory costs the host system calls, so the region begins in a page that is there already.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    arch::wasm32::memory_grow,
    ops::Range,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

const PAGE: usize = 64 << 10;

static mut FIRST_PAGE: [u8; PAGE] = [0; PAGE];

// An instance has one thread, so these are plain loads and stores.
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// Where the grown part of the region begins. It is 0 while there is none.
static START: AtomicUsize = AtomicUsize::new(0);
static NEXT: AtomicUsize = AtomicUsize::new(0);
static END: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: RequestAllocator = RequestAllocator;

struct RequestAllocator;

/// Keeps the region from growing any more. Call it once the request has arrived.
pub fn close_region() {
    IS_CLOSED.store(true, Relaxed);
}

#[inline(always)]
fn bump(layout: Layout) -> Option<*mut u8> {
    let start = NEXT.load(Relaxed).checked_add(layout.align() - 1)? & !(layout.align() - 1);
    let next = start.checked_add(layout.size()).filter(|next| *next <= END.load(Relaxed))?;
    NEXT.store(next, Relaxed);
    Some(start as *mut u8)
}

#[cold]
fn grow_and_bump(layout: Layout) -> Option<*mut u8> {
    if END.load(Relaxed) == 0 {
        NEXT.store(first_page().start, Relaxed);
        END.store(first_page().end, Relaxed);
        return bump(layout).or_else(|| grow_and_bump(layout));
    }
    if IS_CLOSED.load(Relaxed) {
        return None;
    }
    let held = grown_part().len();
    let pages = layout.size().checked_add(layout.align())?.max(held / 4).div_ceil(PAGE);
    let added = memory_grow(0, pages).checked_mul(PAGE)?;
    if held == 0 {
        START.store(added, Relaxed);
        NEXT.store(added, Relaxed);
    } else if added != END.load(Relaxed) {
        // Something else has grown the memory, and the region must stay in one piece.
        close_region();
        return None;
    }
    END.store(added.checked_add(pages * PAGE)?, Relaxed);
    bump(layout)
}

#[inline(always)]
fn is_in_region(pointer: *mut u8) -> bool {
    first_page().contains(&(pointer as usize)) || grown_part().contains(&(pointer as usize))
}

#[inline(always)]
fn first_page() -> Range<usize> {
    let start = &raw mut FIRST_PAGE as usize;
    start..start + PAGE
}

#[inline(always)]
fn grown_part() -> Range<usize> {
    match START.load(Relaxed) {
        0 => 0..0,
        start => start..END.load(Relaxed),
    }
}

// SAFETY: the region is memory that only this module has, and each part of it is handed out
// once. Every other pointer comes from, and goes back to, `System`.
unsafe impl GlobalAlloc for RequestAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let bumped = bump(layout).or_else(|| grow_and_bump(layout));
        bumped.unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if !is_in_region(pointer) {
            unsafe { System.dealloc(pointer, layout) }
        }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !is_in_region(pointer) {
            return unsafe { System.realloc(pointer, layout, size) };
        }
        let moved = unsafe { self.alloc(Layout::from_size_align_unchecked(size, layout.align())) };
        if !moved.is_null() {
            unsafe { moved.copy_from_nonoverlapping(pointer, layout.size().min(size)) };
        }
        moved
    }
}
