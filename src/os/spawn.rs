//! Making a child of the keeper, at a cost that does not grow with the number of children.
//!
//! The child borrows the supervisor's memory and descriptor table until `exec`, so neither is
//! copied. Its own descriptors wait in a lane of low numbers, and it unshares only those.

use super::credentials::{Credentials, set_thread_groups};
use super::kinship::{self, Marks};
use super::table::{Phase, Record, Table};
use super::{seccomp, signals};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc::{self, c_int, c_void};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Condvar, Mutex};

/// The most descriptors that a child can be given, and one for the listener of its filter to return by.
const LANE_WIDTH: usize = 6;
/// How many children can be in the making at once.
pub const LANES: usize = 8;
const CHILD_STACK: usize = 64 << 10;

pub struct Program<'a> {
    pub argv: &'a [&'a CStr],
    /// As `PATH` is written.
    pub search_path: &'a [u8],
    pub env: &'a [&'a CStr],
    pub cwd: &'a CStr,
    pub credentials: Option<Credentials<'a>>,
    pub umask: Option<u32>,
    pub limits: &'a [(Resource, u64)],
    /// They become 0, 1, 2 and so on.
    pub descriptors: &'a [BorrowedFd<'a>],
    pub capturing: Capturing,
    /// Adds `LISTEN_PID`, which only the child knows in time.
    pub has_listen_pid: bool,
}

/// Which of the child's calls come to procman.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Capturing {
    #[default]
    No,
    /// `bind` and `listen`.
    IfPossible,
    Required,
    /// `connect`, if possible.
    Connections,
}

pub struct Spawned {
    pub pid: i32,
    /// The listener for its captured calls, or why there is none.
    pub capture: Option<Result<OwnedFd, Errno>>,
}

impl Program<'_> {
    /// Where the program is sought, in order: on the search path, then in `cwd`. A path has one, empty, folder.
    pub fn folders(&self) -> impl Iterator<Item = &[u8]> {
        let is_bare = !self.argv[0].to_bytes().contains(&b'/');
        let on_path = self.search_path.split(|&byte| byte == b':').filter(move |folder| is_bare && !folder.is_empty());
        on_path.chain([if is_bare { b".".as_slice() } else { b"" }])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Clone,
    Descriptors,
    /// By its place in [`Program::limits`].
    Limit(usize),
    Capture,
    Credentials,
    Folder,
    Exec,
}

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub step: Step,
    pub errno: Errno,
}

struct Lane {
    slots: Vec<OwnedFd>,
    stack: Box<[MaybeUninit<u8>]>,
    /// The addresses that `execve` takes.
    pointers: Vec<usize>,
}

pub struct Spawner {
    table: &'static Table,
    null: File,
    free_lanes: Mutex<Vec<Lane>>,
    lane_freed: Condvar,
    /// The first descriptor above the lanes, or `None` where a child has to copy the whole table.
    unshare_from: Option<RawFd>,
}

impl Spawner {
    /// Call it before opening much else, so that the lanes get low numbers.
    pub fn new(table: &'static Table) -> io::Result<Self> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        // The numbers that a child is given stay out of the lanes, so that no `dup2` overwrites a later source.
        let slots = std::iter::repeat_with(|| null.as_fd().try_clone_to_owned());
        let low_numbers: Vec<_> = slots.take(LANE_WIDTH).collect::<io::Result<_>>()?;
        let lane = || {
            Ok(Lane {
                slots: slots.take(LANE_WIDTH).collect::<io::Result<_>>()?,
                stack: Box::new_uninit_slice(CHILD_STACK),
                pointers: Vec::new(),
            })
        };
        let lanes: Vec<Lane> = std::iter::repeat_with(lane).take(LANES).collect::<io::Result<_>>()?;
        drop(low_numbers);
        let highest = lanes.iter().flat_map(|lane| &lane.slots).map(AsRawFd::as_raw_fd).max();
        let unshare_from = highest.map(|fd| fd + 1).filter(|_| can_unshare_a_part());
        Ok(Self { table, null, free_lanes: Mutex::new(lanes), lane_freed: Condvar::new(), unshare_from })
    }

    pub fn null(&self) -> BorrowedFd<'_> {
        self.null.as_fd()
    }

    /// Starts `program` on a record whose phase is `Gone`. After a failure the phase is `Gone` again.
    pub fn spawn(&self, record: &Record, program: &Program) -> Result<Spawned, Failure> {
        let free_lanes = self.free_lanes.lock().unwrap();
        let mut lane =
            self.lane_freed.wait_while(free_lanes, |lanes| lanes.is_empty()).unwrap().pop().expect("waited for one");
        let result = self.spawn_in(&mut lane, record, program);
        for slot in &mut lane.slots[..program.descriptors.len() + usize::from(program.capturing != Capturing::No)] {
            stage(self.null.as_fd(), slot).expect("both descriptors are open");
        }
        self.free_lanes.lock().unwrap().push(lane);
        self.lane_freed.notify_one();
        while result.is_err() && self.table.keeper_is_alive() {
            let rings = record.bell.rings();
            if record.phase() == Phase::Gone {
                break;
            }
            record.bell.wait(rings, Some(std::time::Duration::from_secs(1)));
        }
        result
    }

    fn spawn_in(&self, lane: &mut Lane, record: &Record, program: &Program) -> Result<Spawned, Failure> {
        let pair = || socketpair(AddressFamily::Unix, SockType::Datagram, None, SockFlag::SOCK_CLOEXEC);
        let way_back = (program.capturing != Capturing::No).then(pair).transpose();
        let way_back = way_back.map_err(|errno| Failure { step: Step::Descriptors, errno })?;
        let childs_end = way_back.as_ref().map(|(_, end)| end.as_fd());
        for (fd, slot) in program.descriptors.iter().copied().chain(childs_end).zip(&mut lane.slots) {
            stage(fd, slot).map_err(|errno| Failure { step: Step::Descriptors, errno })?;
        }
        lane.pointers.clear();
        lane.pointers.push(c"/bin/sh".as_ptr().expose_provenance());
        for strings in [program.argv, program.env] {
            lane.pointers.extend(strings.iter().map(|string| string.as_ptr().expose_provenance()).chain([0]));
        }
        // Room for `LISTEN_PID`.
        lane.pointers.push(0);
        let (argv, env) = lane.pointers.split_at_mut(program.argv.len() + 2);
        let mut child = Child {
            program,
            argv,
            env,
            staged: &lane.slots[..program.descriptors.len()],
            way_back: lane.slots[program.descriptors.len()].as_raw_fd(),
            capture_failure: None,
            unshare_from: self.unshare_from,
            marks: kinship::new_tree(self.table, record),
            nofile: self.table.header.original_nofile.load(SeqCst),
            failure: None,
        };
        let share_files = if self.unshare_from.is_some() { libc::CLONE_FILES } else { 0 };
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PARENT | libc::CLONE_PARENT_SETTID | share_files;
        let stack_top = lane.stack.as_mut_ptr_range().end.map_addr(|address| address & !15);
        record.begin_launch();
        // SAFETY: this thread sleeps until the child has called `exec` or exited, so the child has
        // `child` and the lane's stack to itself. Handled signals are blocked, and `run` neither
        // allocates nor locks.
        let pid = unsafe {
            libc::clone(run, stack_top.cast(), flags | libc::SIGCHLD, (&raw mut child).cast(), record.pid.as_ptr())
        };
        if pid < 0 {
            let errno = Errno::last();
            record.set_phase(Phase::Gone);
            return Err(Failure { step: Step::Clone, errno });
        }
        let capture = way_back.map(|(end, _)| {
            seccomp::receive_listener(end.as_fd()).ok_or(child.capture_failure.unwrap_or(Errno::EMFILE))
        });
        child.failure.map_or(Ok(Spawned { pid, capture }), Err)
    }
}

fn stage(fd: BorrowedFd, slot: &mut OwnedFd) -> nix::Result<()> {
    nix::unistd::dup3(fd, slot, OFlag::O_CLOEXEC)
}

/// Gives this thread a table of its own, with only the descriptors below `first`.
fn unshare_below(first: RawFd) -> nix::Result<()> {
    // SAFETY: nothing closes in the shared table, and callers use no higher descriptor afterwards.
    let result = unsafe { libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) };
    Errno::result(result).map(drop)
}

/// A container may forbid the call. And older kernels copy the marks on full blocks of 64 descriptors that they
/// leave out, so that an app would find those numbers taken. Distributions backport the fix, so it has to be tried.
fn can_unshare_a_part() -> bool {
    const BLOCK: RawFd = 64;
    let duplicate = || fcntl(io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(BLOCK));
    // SAFETY: the descriptor is new.
    let filling = std::iter::from_fn(|| duplicate().ok().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
    let _second_block: Vec<_> = filling.take_while(|fd| fd.as_raw_fd() < 2 * BLOCK).collect();
    let attempt = || unshare_below(BLOCK).and_then(|()| duplicate()) == Ok(BLOCK);
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, attempt).is_ok_and(|thread| thread.join().unwrap_or(false))
    })
}

struct Child<'a> {
    program: &'a Program<'a>,
    /// With `/bin/sh` in front, for a script that has no `#!` line.
    argv: &'a mut [usize],
    env: &'a mut [usize],
    staged: &'a [OwnedFd],
    way_back: RawFd,
    capture_failure: Option<Errno>,
    unshare_from: Option<RawFd>,
    marks: Marks,
    nofile: u64,
    failure: Option<Failure>,
}

extern "C" fn run(child: *mut c_void) -> c_int {
    // SAFETY: `spawn_in` passes its `Child`, and does not touch it meanwhile.
    let child = unsafe { &mut *child.cast::<Child>() };
    child.failure = Some(child.prepare().err().unwrap_or_else(|| Failure { step: Step::Exec, errno: child.exec() }));
    127
}

impl Child<'_> {
    fn prepare(&mut self) -> Result<(), Failure> {
        let at = |step| move |errno| Failure { step, errno };
        // A lowered hard limit refuses the tag; the session then identifies the tree alone.
        let _ = set_soft_limit(Resource::RLIMIT_LOCKS, self.marks.tag);
        let _ = nix::sys::prctl::set_timerslack(self.marks.timer_slack);
        nix::unistd::setsid().map_err(at(Step::Clone))?;
        self.take_descriptors().map_err(at(Step::Descriptors))?;
        // While it is still root, the filter does not cost the app its setuid helpers.
        if self.program.capturing != Capturing::No {
            let is_client = self.program.capturing == Capturing::Connections;
            let filter: &[_] = if is_client { &seccomp::CLIENT_FILTER } else { &seccomp::SERVER_FILTER };
            self.capture_failure = seccomp::install(filter, self.way_back).err();
        }
        if let Some(errno) = self.capture_failure.filter(|_| self.program.capturing == Capturing::Required) {
            return Err(Failure { step: Step::Capture, errno });
        }
        set_soft_limit(Resource::RLIMIT_NOFILE, self.nofile).map_err(at(Step::Descriptors))?;
        for (place, &(resource, value)) in self.program.limits.iter().enumerate() {
            set_soft_limit(resource, value).map_err(at(Step::Limit(place)))?;
        }
        if let Some(credentials) = self.program.credentials {
            become_user(credentials).map_err(at(Step::Credentials))?;
        }
        if let Some(mask) = self.program.umask {
            nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(mask));
        }
        nix::unistd::chdir(self.program.cwd).map_err(at(Step::Folder))?;
        signals::HANDLED.into_iter().for_each(|signal| signals::reset(signal as i32));
        SigSet::empty().thread_set_mask().map_err(at(Step::Exec))
    }

    fn take_descriptors(&self) -> nix::Result<()> {
        if let Some(first) = self.unshare_from {
            unshare_below(first)?;
        }
        for (number, slot) in (0..).zip(self.staged) {
            // SAFETY: the table is the child's own by now.
            Errno::result(unsafe { libc::dup2(slot.as_raw_fd(), number) })?;
        }
        Ok(())
    }

    /// Searches as `execvp` does, and returns the most telling error.
    fn exec(&mut self) -> Errno {
        let mut listen_pid = [0_u8; 32];
        if self.program.has_listen_pid
            && io::Write::write_fmt(&mut listen_pid.as_mut_slice(), format_args!("LISTEN_PID={}", std::process::id()))
                .is_ok()
        {
            self.env[self.program.env.len()] = listen_pid.as_ptr().expose_provenance();
        }
        let mut telling = Errno::ENOENT;
        let mut buffer = [0; libc::PATH_MAX as usize];
        for folder in self.program.folders() {
            let separator: &[u8] = if folder.is_empty() { b"" } else { b"/" };
            let mut rest = buffer.as_mut_slice();
            let parts = [folder, separator, self.program.argv[0].to_bytes_with_nul()];
            let fits = parts.iter().all(|part| io::Write::write_all(&mut rest, part).is_ok());
            let Some(path) = CStr::from_bytes_until_nul(&buffer).ok().filter(|_| fits) else { continue };
            // SAFETY: both arrays end in null, and point to strings that the parent keeps alive.
            unsafe { libc::execve(path.as_ptr(), self.argv[1..].as_ptr().cast(), self.env.as_ptr().cast()) };
            match Errno::last() {
                Errno::ENOENT | Errno::ENOTDIR => {}
                // A folder on PATH that this user may not enter says nothing about the program.
                Errno::EACCES if !folder.is_empty() && nix::sys::stat::stat(path).is_err() => {}
                Errno::EACCES => telling = Errno::EACCES,
                Errno::ENOEXEC => {
                    self.argv[1] = path.as_ptr().expose_provenance();
                    // SAFETY: as above.
                    unsafe { libc::execve(c"/bin/sh".as_ptr(), self.argv.as_ptr().cast(), self.env.as_ptr().cast()) };
                    return Errno::ENOEXEC;
                }
                other => return other,
            }
        }
        telling
    }
}

fn set_soft_limit(resource: Resource, value: u64) -> nix::Result<()> {
    let (_, hard) = getrlimit(resource)?;
    setrlimit(resource, value, hard.max(value))
}

/// By system calls, since libc's wrappers would change every thread of the supervisor.
fn become_user(Credentials { uid, gid, groups }: Credentials) -> nix::Result<()> {
    if nix::unistd::geteuid().is_root() {
        set_thread_groups(groups)?;
    }
    // SAFETY: the calls take no pointers.
    unsafe {
        Errno::result(libc::syscall(libc::SYS_setresgid, gid, gid, gid))?;
        Errno::result(libc::syscall(libc::SYS_setresuid, uid, uid, uid)).map(drop)
    }
}
