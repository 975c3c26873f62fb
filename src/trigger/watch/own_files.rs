//! The files that procman writes or is configured by. If logs counted, every restart would cause the next.

use crate::plan::App;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Default)]
pub struct OwnFiles {
    paths: HashSet<PathBuf>,
    /// A log that a reload has replaced may still get its last lines.
    former: HashSet<PathBuf>,
}

impl OwnFiles {
    pub fn update(&mut self, apps: &[Arc<App>], others: &[PathBuf]) {
        let mut spelled: HashSet<PathBuf> = others.iter().flat_map(|path| [path.clone(), any_draft(path)]).collect();
        for app in apps {
            for log in app.logs.stdout.iter().chain(&app.logs.stderr) {
                let count = if log.is_per_instance() { app.instances } else { 1 };
                spelled.extend((0..count).map(|index| log.render(app.identity(index)).into()));
            }
        }
        // As in `procman > out.log`.
        spelled.extend(["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().flat_map(std::fs::read_link));
        let paths = spelled.into_iter().flat_map(|path| [in_real_folder(&path), real(&path), path]).collect();
        if paths != self.paths {
            self.former = std::mem::replace(&mut self.paths, paths);
        }
    }

    pub fn contains(&self, path: &Path) -> bool {
        let is_known = |path: &Path| self.paths.contains(path) || self.former.contains(path);
        let is_random =
            |extension: &OsStr| extension.len() >= 8 && extension.as_bytes().iter().all(u8::is_ascii_hexdigit);
        is_known(path)
            || (path.extension().is_some_and(is_random) && is_known(&any_draft(path)))
            || before_rotation(path).is_some_and(|log| is_known(&log))
    }
}

/// The pid file is first written under a random extension.
fn any_draft(path: &Path) -> PathBuf {
    path.with_extension("*")
}

/// `web.log` for `web.log.3`, and for logrotate's `web.log.3.gz`.
fn before_rotation(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let (log, number) = name.trim_suffix(".gz").rsplit_once('.')?;
    number.parse::<u32>().ok().map(|_| path.with_file_name(log))
}

/// Resolves symlinks as far as the path exists.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| in_real_folder(path))
}

fn in_real_folder(path: &Path) -> PathBuf {
    path.parent().zip(path.file_name()).map_or_else(|| path.into(), |(folder, name)| real(folder).join(name))
}
