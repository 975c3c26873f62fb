//! The `pid_file` of the `[procman]` table. Trouble with it is logged, and stops nothing.

use crate::os;
use std::io;
use std::path::Path;

/// By rename, so that a reader never sees it empty and a planted link is replaced, not followed.
pub fn write(pid: i32, path: Option<&Path>) {
    let Some(path) = path else { return };
    let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        io::Write::write_all(&mut std::fs::File::create_new(&draft)?, format!("{pid}\n").as_bytes())?;
        std::fs::rename(&draft, path)
    };
    let is_special = std::fs::metadata(path).is_ok_and(|meta| !meta.is_file());
    if let Err(error) = if is_special { Err(io::Error::other("it is not a regular file")) } else { write() } {
        let _ = std::fs::remove_file(&draft);
        log::error!("cannot write the pid_file {}: {}", path.display(), os::describe(&error));
    }
}

pub fn remove(path: Option<&Path>) {
    if let Some(path) = path.filter(|path| path.is_file()) {
        let _ = std::fs::remove_file(path);
    }
}
