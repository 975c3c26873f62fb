//! A command's end.

use super::{Reply, Request, with_address};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

pub struct Client(BufReader<UnixStream>);

#[derive(Debug)]
pub enum ClientError {
    NotListening,
    /// It said nothing for [`Client::PATIENCE`].
    Silent,
    /// It closed the connection before the outcome was known.
    HungUp,
    Io(io::Error),
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Self::NotListening,
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Silent,
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Self::HungUp,
            _ => Self::Io(error),
        }
    }
}

impl Client {
    /// A supervisor that is working says so every second.
    pub const PATIENCE: Duration = Duration::from_secs(4);

    pub fn ask(folder: &Path, request: &Request) -> Result<Self, ClientError> {
        let mut stream = with_address(folder, |address| {
            // The timeout is set first, because connecting blocks once a frozen supervisor's queue is full.
            let stream = UnixStream::from(socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?);
            stream.set_write_timeout(Some(Self::PATIENCE))?;
            stream.set_read_timeout(Some(Self::PATIENCE))?;
            connect(stream.as_raw_fd(), &UnixAddr::new(address)?)?;
            Ok(stream)
        })?;
        let line = serde_json::to_string(request).map_err(io::Error::from)? + "\n";
        stream.write_all(line.as_bytes())?;
        Ok(Self(BufReader::with_capacity(64 << 10, stream)))
    }

    pub fn next_reply(&mut self) -> Result<Reply, ClientError> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        if !line.ends_with('\n') {
            return Err(ClientError::HungUp);
        }
        Ok(serde_json::from_str(&line).map_err(io::Error::from)?)
    }
}
