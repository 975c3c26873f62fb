//! Finding a file's supervisor and talking to it.

use super::error::{Error, Result};
use crate::config::inert;
use crate::control::{Client, ClientError, Reply, Request, Trouble};
use crate::store::{Home, Place, spelled_absolute};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

pub struct Remote {
    config: PathBuf,
    place: Place,
}

impl Remote {
    pub fn find(file: &Path) -> Result<Self> {
        let config = spelled_absolute(file)?;
        Ok(Self { place: Home::find()?.place_of(&config), config })
    }

    pub fn keeper(&self) -> Result<u32> {
        self.place.keeper().ok_or_else(|| self.absent())
    }

    /// Returns the last reply.
    pub fn ask(&self, request: &Request) -> Result<Reply> {
        let mut client = self.connect(request)?;
        loop {
            match client.next_reply().map_err(|error| self.explain(error))? {
                Reply::Working => {}
                Reply::Progress(event) => eprintln!("{}", inert(&event.to_string())),
                Reply::Failed(troubles) => return Err(Error::failed(describe(&troubles))),
                reply => return Ok(reply),
            }
        }
    }

    pub fn carry_out(&self, request: &Request) -> Result {
        self.ask(request).map(|_| ExitCode::SUCCESS)
    }

    /// A keeper's supervisor may be starting, or being replaced.
    fn connect(&self, request: &Request) -> Result<Client> {
        let began = Instant::now();
        loop {
            match Client::ask(self.place.path(), request) {
                Err(ClientError::NotListening) if self.place.is_locked() => {
                    if began.elapsed() > Client::PATIENCE {
                        return Err(self.explain(ClientError::Silent));
                    }
                    std::thread::sleep(Duration::from_millis(2));
                }
                result => return result.map_err(|error| self.explain(error)),
            }
        }
    }

    fn absent(&self) -> Error {
        Error::no_supervisor(format!("no supervisor is running for {}", self.config.display()))
    }

    fn explain(&self, error: ClientError) -> Error {
        let who = self.place.keeper().map_or("the supervisor".into(), |pid| format!("the supervisor of pid {pid}"));
        match error {
            ClientError::NotListening => self.absent(),
            ClientError::Silent => Error::failed(format!(
                "{who} has not answered for {}s; it may be frozen or overloaded",
                Client::PATIENCE.as_secs()
            )),
            ClientError::HungUp if !self.place.is_locked() => self.absent(),
            ClientError::HungUp => {
                Error::failed(format!("{who} hung up before the outcome was known; see `procman status`"))
            }
            ClientError::Io(error) => Error::failed(format!("cannot talk to {who}: {}", crate::os::describe(&error))),
        }
    }
}

fn describe(troubles: &[Trouble]) -> String {
    let describe_one = |Trouble { message, output }: &Trouble| {
        let heading = (!output.is_empty()).then(|| "Its last output:".into());
        let lines = [message.clone()].into_iter().chain(heading).chain(output.iter().map(|line| format!("  | {line}")));
        lines.collect::<Vec<_>>().join("\n")
    };
    troubles.iter().map(describe_one).collect::<Vec<_>>().join("\n")
}
