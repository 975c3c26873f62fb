//! Threads that cost little, for there may be thousands.
//!
//! One from `std` also gets a signal stack and half a dozen allocations, some of which stay in its own cache for good.

use super::memory::SMALL_STACK;
use nix::errno::Errno;
use nix::libc;
use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;

/// The work on its way to the new thread's stack, whose first pages are paid for anyway.
struct Parcel<F> {
    work: F,
    /// glibc would keep a smaller parcel for the thread that frees it.
    _padding: MaybeUninit<[u8; 1 << 10]>,
}

/// A detached thread with a [`SMALL_STACK`]. A panic in it aborts.
pub fn spawn_small<F: FnOnce() + Send + 'static>(work: F) -> io::Result<()> {
    extern "C" fn enter<F: FnOnce()>(parcel: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box that was made below, and only this thread has it.
        let work = unsafe { Box::from_raw(parcel.cast::<Parcel<F>>()) }.work;
        work();
        std::ptr::null_mut()
    }
    let parcel = Box::into_raw(Box::new(Parcel { work, _padding: MaybeUninit::uninit() }));
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the attributes are initialised before use. The parcel passes to the thread, or is freed if there is none.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), SMALL_STACK);
        libc::pthread_attr_setdetachstate(attributes.as_mut_ptr(), libc::PTHREAD_CREATE_DETACHED);
        let error = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), enter::<F>, parcel.cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if error != 0 {
            drop(Box::from_raw(parcel));
            return Err(Errno::from_raw(error).into());
        }
    }
    Ok(())
}

/// As `ps -L` shows it. The kernel keeps 15 bytes.
#[inline(never)]
pub fn set_own_name(name: std::fmt::Arguments) {
    let mut bytes = [0; 16];
    let _ = io::Write::write_fmt(&mut &mut bytes[..15], name);
    let _ = std::ffi::CStr::from_bytes_until_nul(&bytes).map(nix::sys::prctl::set_name);
}

/// Gives this thread a third of the weight that the process's first thread has with the scheduler. There is no way back.
pub fn give_way() {
    // SAFETY: the calls take no pointers. On Linux they concern one thread, and 0 is the caller.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, libc::getpriority(libc::PRIO_PROCESS, std::process::id()) + 5) };
}
