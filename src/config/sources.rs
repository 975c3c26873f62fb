//! Reading files, within limits, and keeping what was read.

use super::findings::{Fault, fault};
use nix::libc::{O_NOCTTY, O_NONBLOCK};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// For the file and its includes together, and for each env file.
pub const MAX_BYTES: u64 = 16_000_000;

/// The file and its includes as they were read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    /// The main file comes first.
    pub(super) files: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// Absolute, with symlinks as they were spelled.
    pub path: PathBuf,
    /// What messages call it: `path`, unless that was made from a variable's value.
    pub name: String,
    pub text: Arc<str>,
}

impl Sources {
    /// As if the file at `path` held `text`.
    pub fn of_text(path: &Path, text: &str) -> Self {
        Self { files: vec![Source { path: path.into(), name: path.display().to_string(), text: text.into() }] }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|source| source.path.as_path())
    }
}

pub fn read_text(path: &Path, max_bytes: u64) -> io::Result<Arc<str>> {
    if path == Path::new("/dev/null") {
        return Ok("".into());
    }
    // Looked at first, since merely opening a device can have effects.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let too_large = || io::Error::new(ErrorKind::FileTooLarge, "it passes the limit of 16 MB of configuration");
    if metadata.len() > max_bytes {
        return Err(too_large());
    }
    // The flags and the second limit are for a file that was swapped or grew in between.
    let file = File::options().read(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(path)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(too_large());
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        io::Error::new(ErrorKind::InvalidData, format!("line {line} is not UTF-8"))
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Explains why [`read_text`] failed on `what`.
pub fn unreadable(what: &str, error: &io::Error) -> Fault {
    let (reason, fix) = match error.kind() {
        ErrorKind::NotFound => ("it does not exist".into(), "create it, or correct the path"),
        ErrorKind::PermissionDenied => ("permission denied".into(), "check its owner and mode, and its folders' too"),
        ErrorKind::InvalidData => (error.to_string(), "save it as UTF-8"),
        ErrorKind::FileTooLarge => (error.to_string(), "check that this is the right file, or make it smaller"),
        _ => (error.to_string(), "give the path of a plain text file"),
    };
    fault(format!("cannot read {what}: {reason}"), fix)
}
