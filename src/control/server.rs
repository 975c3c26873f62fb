//! The supervisor's end. Each client has a thread of its own, so none can hold up the rest.

use super::{Reply, Request, with_address};
use nix::sys::socket::{getsockopt, sockopt};
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const MAX_REQUEST: u64 = 1 << 20;
const MAX_CLIENTS: usize = 256;
/// For a request to arrive, and for a client to take a reply.
const CLIENT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Answer(Arc<UnixStream>);

impl Answer {
    /// It fails when the client has gone or stalled.
    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        (&*self.0).write_all(&line)
    }

    pub fn check_connected(&mut self) -> io::Result<()> {
        (&*self.0).write(&[]).map(drop)
    }
}

/// It accepts clients until it is dropped.
pub struct Server(Arc<UnixListener>);

impl Server {
    pub fn has_socket(folder: &Path) -> bool {
        folder.join(super::SOCKET_NAME).exists()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = socket2::SockRef::from(&*self.0).shutdown(std::net::Shutdown::Both);
    }
}

/// The caller holds the lock of `folder`, so any socket there is a dead one.
pub fn serve<F>(folder: &Path, handle: F) -> io::Result<Server>
where
    F: Fn(Request, &mut Answer) -> io::Result<()> + Send + Sync + 'static,
{
    let listener = with_address(folder, |address| {
        let _ = fs::remove_file(address);
        let listener = UnixListener::bind(address)?;
        fs::set_permissions(address, fs::Permissions::from_mode(0o600))?;
        Ok(listener)
    })?;
    let (handle, listener) = (Arc::new(handle), Arc::new(listener));
    let server = Server(listener.clone());
    let accept = move || {
        for stream in listener.incoming() {
            if stream.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
                return;
            }
            let Ok(stream) = stream else {
                // Out of descriptors: the client stays queued until there is one.
                std::thread::sleep(Duration::from_millis(100));
                continue;
            };
            if Arc::strong_count(&handle) <= MAX_CLIENTS && is_owner(&stream) {
                let (handle, stream) = (handle.clone(), Arc::new(stream));
                let talk = move || converse(stream.clone(), &*handle);
                // With no thread to be had, a command must still get through, to free some.
                let _ =
                    std::thread::Builder::new().name("client".into()).spawn(talk.clone()).map(drop).or_else(|_| talk());
            }
        }
    };
    std::thread::Builder::new().name("control".into()).spawn(accept).map(|_| server)
}

fn is_owner(stream: &UnixStream) -> bool {
    getsockopt(stream, sockopt::PeerCredentials)
        .is_ok_and(|peer| [0, nix::unistd::geteuid().as_raw()].contains(&peer.uid()))
}

fn converse(stream: Arc<UnixStream>, handle: &impl Fn(Request, &mut Answer) -> io::Result<()>) -> io::Result<()> {
    stream.set_read_timeout(Some(CLIENT_PATIENCE))?;
    stream.set_write_timeout(Some(CLIENT_PATIENCE))?;
    let mut line = Vec::new();
    BufReader::new((&*stream).take(MAX_REQUEST)).read_until(b'\n', &mut line)?;
    let mut answer = Answer(stream);
    match serde_json::from_slice(&line) {
        Ok(request) => handle(request, &mut answer),
        Err(error) => answer
            .send(&Reply::failed(format!("the supervisor cannot read the request ({error}); is it an older procman?"))),
    }
}
