//! The scripts that Node runs first, as files that any app can read, and the variables that lead to them.

use crate::os::table::Table;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

const HANDOVER: (&str, &str) = ("handover", include_str!("handover.cjs"));
const DRAIN: (&str, &str) = ("drain", include_str!("drain.cjs"));

pub struct Preloads {
    /// To try in order.
    folders: Vec<PathBuf>,
    drain_socket: String,
}

impl Preloads {
    /// Root's go where every user can read them, since any app of root's may drop its privileges.
    pub fn new(table: &Table, private_folder: &Path) -> Self {
        let uid = nix::unistd::geteuid();
        let own = if uid.is_root() { PathBuf::from("/run/procman") } else { private_folder.join("node") };
        let spare = ["/tmp", "/dev/shm"].map(|folder| PathBuf::from(format!("{folder}/procman-node-{uid}")));
        Self { folders: [own].into_iter().chain(spare).collect(), drain_socket: drain_socket_name(table) }
    }

    /// `NAME=value` for an app on a shared port. `options` is the `NODE_OPTIONS` that it has anyway.
    pub fn variables(&self, options: &[u8], hands_over: bool) -> io::Result<Vec<Vec<u8>>> {
        let mut all_options = b"NODE_OPTIONS=".to_vec();
        for script in [DRAIN].into_iter().chain(hands_over.then_some(HANDOVER)) {
            let path = self.path_of(script)?;
            write!(
                all_options,
                "--require \"{}\" ",
                path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"")
            )?;
        }
        let mut variables = vec![
            [&all_options, options].concat().trim_ascii_end().into(),
            format!("PROCMAN_DRAIN={}", self.drain_socket).into(),
        ];
        variables.extend(hands_over.then(|| "PROCMAN_HANDOVER=1".into()));
        Ok(variables)
    }

    /// It is checked at each launch, because folders get cleaned.
    fn path_of(&self, script: (&str, &str)) -> io::Result<PathBuf> {
        let mut attempts = self.folders.iter().map(|folder| write_script(folder, script));
        let first = attempts.next().expect("there are three folders");
        first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))
    }
}

/// The name holds a hash, so that each release of procman finds its own.
fn write_script(folder: &Path, (name, text): (&str, &str)) -> io::Result<PathBuf> {
    let _ = DirBuilder::new()
        .mode(0o700)
        .create(folder)
        .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)));
    let meta = fs::symlink_metadata(folder)?;
    if !meta.is_dir() || meta.uid() != nix::unistd::geteuid().as_raw() || meta.mode() & 0o022 != 0 {
        return Err(io::Error::other(format!("others can write to {}", folder.display())));
    }
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let path = folder.join(format!("{name}-{:08x}.cjs", hasher.finish() as u32));
    if !fs::metadata(&path).is_ok_and(|meta| meta.len() == text.len() as u64) {
        let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
        let write = fs::write(&draft, text).and_then(|()| fs::set_permissions(&draft, Permissions::from_mode(0o644)));
        write.and_then(|()| fs::rename(&draft, &path)).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    }
    Ok(path)
}

/// An abstract name, so that it needs no folder. `drain.cjs` pads it too.
fn drain_socket_name(table: &Table) -> String {
    format!("procman-{}", table.family())
}

pub fn listen_for_drain_links(table: &Table) -> io::Result<UnixListener> {
    // Some releases of Node pad a shorter name with NULs, and others do not.
    let listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!("{:-<107}", drain_socket_name(table)))?)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub fn tell_to_drain(mut link: &UnixStream) {
    // A process that has ended has nothing to drain.
    let _ = link.write(b"\n");
}
