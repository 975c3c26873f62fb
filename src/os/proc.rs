//! Reading about processes in `/proc`.

use nix::libc;
use procfs_core::FromRead;
use procfs_core::process::{LimitValue, Limits, Stat, StatFlags, StatM};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

pub(super) fn numbered_entries(folder: &str) -> io::Result<Vec<i32>> {
    Ok(fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

pub(super) fn all_pids() -> Vec<i32> {
    numbered_entries("/proc").unwrap_or_default()
}

/// Whether `/proc` shows this process's own pid namespace. Everything here relies on that.
pub fn is_mounted() -> bool {
    fs::read_link("/proc/self").is_ok_and(|pid| pid == Path::new(&std::process::id().to_string()))
}

/// The inode of this process's pid namespace.
pub fn own_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |meta| std::os::unix::fs::MetadataExt::ino(&meta))
}

/// Names this boot and this pid namespace.
pub(super) fn world() -> Option<String> {
    Some(format!("{} {}", fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim(), own_namespace()))
}

pub(super) fn stat(pid: i32) -> Option<Stat> {
    read_line(pid, "stat")
}

/// The figure in `stat` leaves out what each CPU has yet to report, which can be most of a small process.
pub(super) fn resident_pages(pid: i32) -> Option<u64> {
    let of = |thread| read_line(thread, "statm").map(|memory: StatM| memory.resident).filter(|&pages| pages > 0);
    // A first thread that has ended has no memory, though the others run on.
    of(pid).or_else(|| numbered_entries(&format!("/proc/{pid}/task")).ok()?.into_iter().find_map(of))
}

fn read_line<T: FromRead>(pid: i32, name: &str) -> Option<T> {
    // One read gives the whole line; `fs::read` would add three system calls to each process of a status.
    let mut line = [0; 1024];
    let length = File::open(format!("/proc/{pid}/{name}")).ok()?.read(&mut line).ok()?;
    T::from_read(&line[..length]).ok()
}

pub(super) fn is_before_exec(pid: i32) -> bool {
    stat(pid).is_some_and(|stat| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0 && stat.state != 'Z')
}

/// The soft limit on file locks, which the kernel ignores and children inherit.
pub(super) fn tag(pid: i32) -> Option<u64> {
    // Every exit asks this of every orphan. The call is far quicker than the file, but may be refused for another user.
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it only fills in `limit`.
    if pid > 0 && unsafe { libc::prlimit(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) } == 0 {
        return Some(limit.rlim_cur).filter(|&tag| tag != libc::RLIM_INFINITY);
    }
    match Limits::from_file(format!("/proc/{pid}/limits")).ok()?.max_file_locks.soft_limit {
        LimitValue::Value(tag) => Some(tag),
        LimitValue::Unlimited => None,
    }
}

pub(super) fn timer_slack(pid: i32) -> Option<u64> {
    fs::read_to_string(format!("/proc/{pid}/timerslack_ns")).ok()?.trim().parse().ok()
}

pub(super) fn children(pid: i32, threads: i64) -> io::Result<Vec<i32>> {
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if !*KERNEL_LISTS_CHILDREN {
        let all = numbered_entries("/proc")?;
        return Ok(all.into_iter().filter(|&other| stat(other).is_some_and(|stat| stat.ppid == pid)).collect());
    }
    if threads == 1 {
        return children_of_thread(pid, pid);
    }
    let threads = numbered_entries(&format!("/proc/{pid}/task"))?;
    Ok(threads.into_iter().flat_map(|thread| children_of_thread(pid, thread).unwrap_or_default()).collect())
}

fn children_of_thread(pid: i32, thread: i32) -> io::Result<Vec<i32>> {
    // The kernel walks the list from its start for each read, so reads must be large.
    let (mut text, mut page) = (Vec::new(), [0; 4096]);
    let mut file = File::open(format!("/proc/{pid}/task/{thread}/children"))?;
    while let length @ 1.. = file.read(&mut page)? {
        text.extend_from_slice(&page[..length]);
    }
    Ok(String::from_utf8_lossy(&text).split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).collect())
}

/// A process whose first thread has ended looks like a zombie while its other threads run.
pub(super) fn has_ended(stat: &Stat) -> bool {
    stat.state == 'Z' && stat.num_threads <= 1
}

pub fn is_running(pid: u32) -> bool {
    stat(pid as i32).is_some_and(|stat| !has_ended(&stat))
}

/// The path that was passed to `exec`, with its symlinks.
pub fn executed_path() -> Option<std::path::PathBuf> {
    // SAFETY: the kernel put a terminated string there, which lasts as long as the process.
    let path = unsafe {
        let path = libc::getauxval(libc::AT_EXECFN) as *const libc::c_char;
        (!path.is_null()).then(|| std::ffi::CStr::from_ptr(path))?
    };
    path.to_str().ok().filter(|path| !path.starts_with("/proc/") && !path.starts_with("/dev/")).map(Into::into)
}
