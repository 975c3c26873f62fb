//! Looking into an app's process: its descriptors and its memory.

use super::bell::Bell;
use super::credentials::Credentials;
use super::proc;
use super::table::Table;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

/// Root without `CAP_SYS_PTRACE`, as in a container, can look into a process only with its owner's rights.
fn as_owner<T>(pid: i32, look: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match look() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied && nix::unistd::geteuid().is_root() => {
            let owner = fs::metadata(format!("/proc/{pid}"))?;
            Credentials { uid: owner.uid(), gid: owner.gid(), groups: &[] }.assume(look)
        }
        result => result,
    }
}

/// `None` for a descriptor that is closed or is no socket.
fn read_socket_link(pid: i32, fd: RawFd) -> io::Result<Option<u64>> {
    match fs::read_link(format!("/proc/{pid}/fd/{fd}")) {
        Ok(link) => Ok(link.to_str().and_then(|link| link.strip_circumfix("socket:[", ']')?.parse().ok())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn socket_inode(pid: i32, fd: RawFd) -> Option<u64> {
    as_owner(pid, || read_socket_link(pid, fd)).ok()?
}

/// A descriptor of the process for a socket whose inode is wanted. An error means that it cannot be known.
pub fn find_socket(pid: i32, is_wanted: impl Fn(u64) -> bool) -> io::Result<Option<RawFd>> {
    let search = || {
        for fd in proc::numbered_entries(&format!("/proc/{pid}/fd"))? {
            if read_socket_link(pid, fd)?.is_some_and(&is_wanted) {
                return Ok(Some(fd));
            }
        }
        Ok(None)
    };
    as_owner(pid, search).or_else(|error| if proc::is_running(pid as u32) { Err(error) } else { Ok(None) })
}

/// The name and pid of any process on the machine that has this socket.
pub fn holder_of(inode: u64) -> Option<(String, i32)> {
    let holds = |&pid: &i32| matches!(find_socket(pid, |other| other == inode), Ok(Some(_)));
    let pid = proc::all_pids().into_iter().find(holds)?;
    // Not `comm`, which programs such as Node change to the name of a thread.
    let command = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let program = String::from_utf8_lossy(command.split(|byte| b"\0 ".contains(byte)).next()?);
    Some((program.rsplit('/').next()?.trim_end_matches(':').into(), pid))
}

pub fn is_tcp_socket(pid: i32, fd: RawFd) -> bool {
    let path = CString::new(format!("/proc/{pid}/fd/{fd}")).expect("digits hold no NUL");
    let read = || {
        let mut name = [0_u8; 32];
        // SAFETY: both strings are terminated, and the buffer has the size that is passed.
        let length = unsafe {
            libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len())
        };
        if length < 0 { Err(io::Error::last_os_error()) } else { Ok(name) }
    };
    as_owner(pid, read).is_ok_and(|name| name.starts_with(b"TCP") || name.starts_with(b"MPTCP"))
}

fn field(pid: i32, file: &str, name: &str) -> Option<String> {
    let text = as_owner(pid, || fs::read(format!("/proc/{pid}/{file}"))).ok()?;
    String::from_utf8_lossy(&text).lines().find_map(|line| Some(line.strip_prefix(name)?.trim().into()))
}

pub fn descriptor_flags(pid: i32, fd: RawFd) -> Option<OFlag> {
    i32::from_str_radix(&field(pid, &format!("fdinfo/{fd}"), "flags:")?, 8).ok().map(OFlag::from_bits_retain)
}

/// The resident size, with each shared page divided among those who share it.
pub(super) fn proportional_bytes(pid: i32) -> Option<u64> {
    Some(field(pid, "smaps_rollup", "Pss:")?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

pub fn cannot_gain_privileges(pid: i32) -> bool {
    field(pid, "status", "NoNewPrivs:").is_some_and(|value| value == "1")
}

/// Under Yama, as on Ubuntu, only an ancestor may open a process's memory or copy its descriptors, and the
/// supervisor is the apps' sibling. So the keeper does it, into the descriptor table that the two share.
#[repr(C)]
pub struct Errand {
    /// The thread that is asked about, until the keeper has answered.
    thread: AtomicI32,
    /// First the thread's descriptor or [`MEMORY`]. Then the keeper's, or an error number below zero.
    descriptor: AtomicI32,
    answered: Bell,
}

const MEMORY: RawFd = -1;

pub fn open_memory(table: &Table, thread: i32) -> io::Result<File> {
    ask_keeper(table, thread, MEMORY).map(File::from)
}

/// A copy of a thread's descriptor, where the system allows one.
pub fn copy_descriptor(table: &Table, thread: i32, fd: RawFd) -> io::Result<OwnedFd> {
    ask_keeper(table, thread, fd)
}

/// For one thread of the supervisor.
fn ask_keeper(table: &Table, thread: i32, wanted: RawFd) -> io::Result<OwnedFd> {
    let errand = &table.header.errand;
    errand.descriptor.store(wanted, SeqCst);
    errand.thread.store(thread, SeqCst);
    table.wake_keeper();
    loop {
        let rings = errand.answered.rings();
        match (errand.thread.load(SeqCst), errand.descriptor.load(SeqCst)) {
            // SAFETY: the keeper has opened it for this call alone.
            (0, fd @ 0..) => return Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
            (0, error) => return Err(io::Error::from_raw_os_error(-error)),
            _ if !table.keeper_is_alive() => return Err(ErrorKind::NotFound.into()),
            _ => errand.answered.wait(rings, Some(Duration::from_secs(1))),
        }
    }
}

/// For the keeper.
pub fn run_errand(table: &Table) {
    let errand = &table.header.errand;
    let thread @ 1.. = errand.thread.load(SeqCst) else { return };
    let opened = match errand.descriptor.load(SeqCst) {
        MEMORY => as_owner(thread, || File::open(format!("/proc/{thread}/mem"))).map(File::into_raw_fd),
        fd => take_copy(thread, fd),
    };
    errand.descriptor.store(opened.unwrap_or_else(|error| -error.raw_os_error().unwrap_or(libc::EIO)), SeqCst);
    errand.thread.store(0, SeqCst);
    errand.answered.ring();
}

fn take_copy(thread: i32, fd: RawFd) -> io::Result<RawFd> {
    let process = field(thread, "status", "Tgid:").and_then(|pid| pid.parse().ok());
    let pidfd = process.and_then(super::tree::open_pidfd).ok_or(Errno::ESRCH)?;
    // SAFETY: the call takes no pointer.
    Ok(Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_getfd, pidfd.as_raw_fd(), fd, 0) })? as RawFd)
}
