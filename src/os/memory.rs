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
    let page_size = page_size();
    let here = std::hint::black_box(&raw const page_size).addr();
    let end = (here - MARGIN) / page_size * page_size;
    // SAFETY: the range lies within this thread's stack and below every live frame.
    unsafe { discard(end - SPAN..end) };
}

/// Unmaps the pages of code and constants, which come back from the page cache as they
/// are used. Most of what has run by the end of a load, such as the parsers, never runs again.
pub fn unmap_idle_code() {
    unsafe extern "C" fn unmap(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the loader passes a valid description. Segments that cannot be written hold nothing
        // but the file's own bytes, so dropping their whole pages loses nothing.
        unsafe {
            let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            for segment in
                segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0)
            {
                let start = ((*object).dlpi_addr + segment.p_vaddr) as usize;
                let pages = start.next_multiple_of(page_size())..start + segment.p_filesz as usize;
                split_into_stripes(&pages);
                discard(pages);
            }
        }
        0
    }
    // SAFETY: the callback has the signature that is asked for, and uses no data.
    unsafe { libc::dl_iterate_phdr(Some(unmap), std::ptr::null_mut()) };
}

/// One fault can map a whole folio of the page cache, a megabyte or more, but never past the end of a
/// mapping. A flag that means nothing for a file's pages, on every second stripe, makes many mappings of one.
fn split_into_stripes(pages: &std::ops::Range<usize>) {
    const STRIPE: usize = 64 << 10;
    for start in (pages.start + STRIPE..pages.end.saturating_sub(STRIPE)).step_by(2 * STRIPE) {
        // SAFETY: it changes only what a core dump holds.
        unsafe { libc::madvise(start as *mut libc::c_void, STRIPE, libc::MADV_DONTDUMP) };
    }
}

fn page_size() -> usize {
    // SAFETY: it only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// # Safety
/// The range starts on a page, and nothing needs what was written to its whole pages.
unsafe fn discard(range: std::ops::Range<usize>) {
    let length = range.len() / page_size() * page_size();
    // SAFETY: as the caller promises.
    unsafe { libc::madvise(range.start as *mut libc::c_void, length, libc::MADV_DONTNEED) };
}
