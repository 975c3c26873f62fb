//! Finding a file's supervisor and talking to it.

use super::error::{Error, Result};
use super::leftovers;
use super::progress::{Display, Progress};
use crate::config::{self, Mode};
use crate::control::{Client, ClientError, Reply, Request, Trouble};
use crate::reconcile::Fleet;
use crate::report::{Definition, Status};
use crate::store::{Home, Place, spelled_absolute};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// The file that `-c`, the environment or the default names.
pub struct FileChoice {
    pub path: PathBuf,
    is_named: bool,
}

impl FileChoice {
    pub fn new(argument: Option<PathBuf>) -> Self {
        let named =
            argument.or_else(|| std::env::var_os("PROCMAN_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from));
        Self { is_named: named.is_some(), path: named.unwrap_or("apps.toml".into()) }
    }
}

/// With no file in sight, a command may guess the supervisor only if it changes nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    Change,
}

#[derive(Clone)]
pub struct Remote {
    config: PathBuf,
    place: Place,
}

impl Remote {
    pub fn of_file(file: &Path) -> Result<Self> {
        let config = spelled_absolute(file)?;
        Ok(Self { place: Home::find()?.place_of(&config), config })
    }

    /// The file's own, or with no file in sight, every supervisor of this user.
    pub fn candidates(file: &FileChoice) -> Result<(Vec<Self>, bool)> {
        let own = Self::of_file(&file.path)?;
        if file.is_named || own.config.exists() || own.is_running() {
            return Ok((vec![own], true));
        }
        let running = Home::find()?.occupied_places();
        let mut all: Vec<Self> = running.filter_map(|place| Some(Self { config: place.config()?, place })).collect();
        all.sort_by(|a, b| a.config.cmp(&b.config));
        if all.is_empty() {
            return Err(Error::no_supervisor(
                "no supervisor is running, and there is no apps.toml here\nBegin with `procman start SCRIPT`, or name a file with -c FILE.",
            ));
        }
        Ok((all, false))
    }

    pub fn find(file: &FileChoice, purpose: Purpose) -> Result<Self> {
        let (mut all, is_in_sight) = Self::candidates(file)?;
        if is_in_sight || (purpose == Purpose::Read && all.len() == 1) {
            return Ok(all.remove(0));
        }
        let choices =
            all.iter().map(|remote| format!("\n  -c {}", shell_words::quote(&remote.config.to_string_lossy())));
        Err(Error::failed(format!(
            "there is no apps.toml here; say which supervisor you mean:{}",
            choices.collect::<String>()
        )))
    }

    pub fn config(&self) -> &Path {
        &self.config
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn is_running(&self) -> bool {
        self.place.is_locked()
    }

    pub fn keeper(&self) -> Result<u32> {
        let unseen = || {
            Error::failed("the supervisor runs in another pid namespace, where its pid means another process than here")
        };
        self.place.keeper().ok_or_else(|| if self.is_running() { unseen() } else { self.absent() })
    }

    /// Returns the last reply.
    pub fn ask(&self, request: &Request, progress: Progress) -> Result<Reply> {
        let began = Instant::now();
        loop {
            match self.ask_once(request, progress) {
                // The supervisor was being replaced.
                Err(error) if error.is_hang_up() && request.only_reads() && began.elapsed() < Client::PATIENCE => {}
                outcome => return outcome,
            }
        }
    }

    fn ask_once(&self, request: &Request, progress: Progress) -> Result<Reply> {
        let mut client = self.connect(request)?;
        let display = Display::new(progress);
        loop {
            match client.next_reply().map_err(|error| self.explain(error))? {
                Reply::Working => {}
                Reply::Queued => display.show_queued(),
                Reply::Progress(event) => display.show(&event),
                Reply::Failed(troubles) => return Err(Error::failed(describe(&troubles))),
                reply => return Ok(reply),
            }
        }
    }

    pub fn ask_quietly(&self, request: &Request) -> Result<Reply> {
        self.ask(request, Progress::Quiet)
    }

    /// On a terminal it ends with the state of `targets`.
    pub fn carry_out(&self, request: &Request, targets: &[String]) -> Result {
        self.ask(request, Progress::Shown)?;
        self.show_outcome(targets)?;
        Ok(ExitCode::SUCCESS)
    }

    pub fn show_outcome(&self, targets: &[String]) -> Result<()> {
        if io::stdout().is_terminal() { super::status::print_brief(&self.status(targets)?) } else { Ok(()) }
    }

    pub fn status(&self, targets: &[String]) -> Result<Status> {
        match self.ask_quietly(&Request::Status { targets: targets.into() })? {
            Reply::Status(status) => Ok(status),
            _ => Err(Error::unexpected_reply()),
        }
    }

    /// From the supervisor, or with none, from the file.
    pub fn definitions(&self, targets: &[String]) -> Result<Vec<Definition>> {
        if !self.is_running() {
            return self.definitions_in_file(targets);
        }
        match self.ask_quietly(&Request::Definitions { targets: targets.into() })? {
            Reply::Definitions(definitions) => Ok(definitions),
            _ => Err(Error::unexpected_reply()),
        }
    }

    /// Of the default logs, unless the supervisor keeps none.
    pub fn log_folder(&self) -> Result<Option<PathBuf>> {
        match self.is_running().then(|| self.ask_quietly(&Request::LogFolder)).transpose()? {
            None => Ok(Some(self.place.logs())),
            Some(Reply::LogFolder(folder)) => Ok(folder),
            Some(_) => Err(Error::unexpected_reply()),
        }
    }

    /// Empty if a target names nothing. It fails only on a stuck supervisor, which need not be asked again.
    pub fn look_up(&self, targets: &[String]) -> Result<Vec<Definition>> {
        self.definitions(targets).or_else(|error| if error.is_silent() { Err(error) } else { Ok(Vec::new()) })
    }

    pub fn definitions_in_file(&self, targets: &[String]) -> Result<Vec<Definition>> {
        let mut fleet = Fleet::default();
        fleet.apply(&config::load(&self.config, Mode::Run)?.plan, false);
        fleet.definitions(targets).map_err(Error::failed)
    }

    /// For a request that takes one app, or one instance.
    pub fn definition(&self, target: &str) -> Result<Definition> {
        match <[Definition; 1]>::try_from(self.definitions(&[target.into()])?) {
            Ok([only]) => Ok(only),
            Err(several) => Err(Error::failed(format!("`{target}` stands for {} apps; name one", several.len()))),
        }
    }

    pub fn shut_down(&self) -> Result {
        if !self.is_running() {
            return if self.place.leftovers().is_empty() { Err(self.absent()) } else { leftovers::end(self) };
        }
        self.outlast(self.ask(&Request::Shutdown, Progress::Shown))
    }

    pub fn upgrade(&self) -> Result {
        let upgrades = || match self.ask_quietly(&Request::Upgrades)? {
            Reply::Upgrades { count, version } => Ok((count, version)),
            _ => Err(Error::unexpected_reply()),
        };
        let (before, old) = upgrades()?;
        // The supervisor may be gone before its answer is out.
        self.ask(&Request::Upgrade, Progress::Shown)
            .map(drop)
            .or_else(|error| if error.is_hang_up() { Ok(()) } else { Err(error) })?;
        let (after, new) = upgrades()?;
        if after == before {
            return Err(Error::failed("the new program could not be started, so the old one carries on"));
        }
        eprintln!("upgraded from procman {old} to {new}; no app was restarted");
        Ok(ExitCode::SUCCESS)
    }

    /// After a request that ends the supervisor, which may not get to say that it is done.
    pub fn outlast(&self, reply: Result<Reply>) -> Result {
        let began = Instant::now();
        if reply.is_err() && self.is_running() && !reply.as_ref().is_err_and(Error::is_hang_up) {
            return reply.map(|_| ExitCode::FAILURE);
        }
        while self.is_running() {
            if began.elapsed() > Client::PATIENCE * 3 {
                return Err(self.explain(ClientError::Silent));
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// A keeper's supervisor may be starting, or being replaced.
    fn connect(&self, request: &Request) -> Result<Client> {
        let began = Instant::now();
        loop {
            match Client::ask(self.place.path(), request) {
                Err(ClientError::NotListening) if self.is_running() => {
                    if began.elapsed() > Client::PATIENCE {
                        return Err(self.explain(ClientError::Silent));
                    }
                    self.place.ask_for_repair();
                    std::thread::sleep(Duration::from_millis(1));
                }
                result => return result.map_err(|error| self.explain(error)),
            }
        }
    }

    fn absent(&self) -> Error {
        let history = if self.place.events().exists() { " `procman events` tells how the last one ended." } else { "" };
        let rest = match leftovers::describe(self) {
            Some(fact) => format!(": {fact}\n`procman start` replaces them, and `procman shutdown` ends them."),
            None => format!("\n`procman start` starts one.{history}"),
        };
        Error::no_supervisor(format!("no supervisor is running for {}{rest}", self.config.display()))
    }

    fn explain(&self, error: ClientError) -> Error {
        let who = self.place.keeper().map_or("the supervisor".into(), |pid| format!("the supervisor of pid {pid}"));
        match error {
            ClientError::NotListening => self.absent(),
            ClientError::Silent => Error::silent(format!(
                "{who} has not answered for {}s; it may be overloaded, frozen, or stopped by Ctrl-Z",
                Client::PATIENCE.as_secs()
            )),
            ClientError::HungUp if !self.is_running() => self.absent(),
            ClientError::HungUp => {
                Error::hang_up(format!("{who} hung up before the outcome was known; see `procman status`"))
            }
            ClientError::Io(error) => Error::failed(format!("cannot talk to {who}: {}", crate::os::describe(&error))),
        }
    }
}

fn describe(troubles: &[Trouble]) -> String {
    let describe_one = |Trouble { message, output }: &Trouble| {
        let heading = (!output.is_empty()).then(|| "Its last output:".into());
        let lines =
            [message.clone()].into_iter().chain(heading).chain(output.iter().map(|line| super::details::quote(line)));
        lines.collect::<Vec<_>>().join("\n")
    };
    troubles.iter().map(describe_one).collect::<Vec<_>>().join("\n")
}
