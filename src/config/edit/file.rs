//! Replacing a file's content in one step.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Through any symlink, and keeping the owner, the mode and a byte-order mark.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let Ok(path) = path.canonicalize() else { return File::create_new(path)?.write_all(text.as_bytes()) };
    // Opened for writing, since a rename would not respect a read-only file.
    let old = File::options().read(true).append(true).open(&path)?;
    let (meta, mut opening) = (old.metadata()?, [0; 3]);
    let has_mark = old.read_exact_at(&mut opening, 0).is_ok() && opening == BYTE_ORDER_MARK;
    let draft = path.with_file_name(format!(".procman-{:x}.tmp", fastrand::u64(..)));
    let write = || {
        // Private from the first, because the file may hold secrets.
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        // Only root can give a file away, but a member of its group can keep that.
        let _ = fchown(&file, Some(meta.uid()), Some(meta.gid())).or_else(|_| fchown(&file, None, Some(meta.gid())));
        file.set_permissions(meta.permissions())?;
        file.write_all(&[if has_mark { BYTE_ORDER_MARK } else { b"" }, text.as_bytes()].concat())?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}
