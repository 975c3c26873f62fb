//! Giving memory back, so that a supervisor at rest holds only what it needs.

use nix::libc;

/// Threads allocate little and seldom, so one arena serves all; each further one would hold pages of its own.
pub fn use_one_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets an option of the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Fixed, so that large buffers keep going back to the system when freed.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The stack of a thread that calls [`trim_stack`].
pub const SMALL_STACK: usize = 256 << 10;

/// Frees the pages that deeper calls have touched. The thread has a [`SMALL_STACK`], and is near its top.
#[inline(never)]
pub fn trim_stack() {
    // Leaves room for this frame, the red zone and the call below.
    const MARGIN: usize = 384;
    const SPAN: usize = SMALL_STACK / 2;
    // SAFETY: it only reads a setting.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let here = std::hint::black_box(&raw const page_size).addr();
    let end = (here - MARGIN) / page_size * page_size;
    // SAFETY: the range lies within this thread's stack and below every live frame.
    unsafe { libc::madvise((end - SPAN) as *mut libc::c_void, SPAN, libc::MADV_DONTNEED) };
}
