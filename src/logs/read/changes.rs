//! Learning from the kernel which logs have changed.

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

/// Folders are watched and not files, which come and go.
pub struct Changes {
    inotify: Inotify,
    paths: Vec<PathBuf>,
    /// The logs that each name in a watched folder is, or leads to.
    concerned: HashMap<(WatchDescriptor, OsString), Vec<usize>>,
}

impl Changes {
    pub fn watch(paths: Vec<PathBuf>) -> io::Result<Self> {
        let mut changes = Self { inotify: Inotify::init().map_err(explain)?, paths, concerned: HashMap::new() };
        changes.place_watches()?;
        Ok(changes)
    }

    /// Each log is watched from the nearest folder that exists.
    fn place_watches(&mut self) -> io::Result<()> {
        let mask = WatchMask::MODIFY | WatchMask::CREATE | WatchMask::MOVED_TO | WatchMask::MOVE_SELF;
        self.concerned.clear();
        for (number, path) in self.paths.iter().enumerate() {
            let mut step = path.as_path();
            while let (Some(folder), Some(name)) = (step.parent(), step.components().next_back()) {
                // An open log keeps a deleted folder's own watch silent, so its return is seen from above.
                let above = folder.ancestors().filter_map(|folder| folder.parent().zip(folder.file_name()));
                let watch = self.inotify.watches().add(folder, mask);
                match watch {
                    Err(error) if error.kind() == ErrorKind::StorageFull => return Err(explain(error)),
                    Err(_) => step = folder,
                    // It was made between the two attempts.
                    Ok(_) if step != path && self.inotify.watches().add(step, mask).is_ok() && step.is_dir() => {
                        step = path
                    }
                    Ok(watch) => {
                        self.concerned.entry((watch, name.as_os_str().into())).or_default().push(number);
                        let arrivals = WatchMask::CREATE | WatchMask::MOVED_TO | WatchMask::MASK_ADD;
                        for (parent, name) in above {
                            let Ok(watch) = self.inotify.watches().add(parent, arrivals) else { continue };
                            self.concerned.entry((watch, name.into())).or_default().push(number);
                        }
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Sleeps until there is a change. Returns false if nobody reads `output` any more.
    pub fn wait(&self, output: BorrowedFd) -> io::Result<bool> {
        let mut fds = [PollFd::new(self.inotify.as_fd(), PollFlags::POLLIN), PollFd::new(output, PollFlags::empty())];
        match poll(&mut fds, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => Ok(fds[1].any() != Some(true)),
            Err(errno) => Err(errno.into()),
        }
    }

    /// The numbers of the logs that have changed, without waiting.
    pub fn take(&mut self) -> io::Result<Vec<usize>> {
        let mut buffer = [0; 16 << 10];
        let events = match self.inotify.read_events(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Vec::new()),
            events => events?,
        };
        let mut changed = Vec::new();
        let mut have_folders_changed = false;
        for event in events {
            // Only an overflow, or the end of a watched folder, has no name.
            let Some(name) = event.name else {
                have_folders_changed = true;
                continue;
            };
            let unrotated = Path::new(name).file_stem().filter(|&stem| stem != name);
            for name in [name].into_iter().chain(unrotated) {
                for &number in self.concerned.get(&(event.wd.clone(), name.into())).into_iter().flatten() {
                    have_folders_changed |=
                        event.mask.contains(EventMask::ISDIR) || self.paths[number].file_name() != Some(name);
                    changed.push(number);
                }
            }
        }
        if have_folders_changed {
            self.place_watches()?;
            return Ok((0..self.paths.len()).collect());
        }
        Ok(changed)
    }
}

fn explain(error: io::Error) -> io::Error {
    let cause = crate::os::describe(&error);
    io::Error::other(format!(
        "cannot follow: {cause}; see the sysctls fs.inotify.max_user_instances and max_user_watches"
    ))
}
