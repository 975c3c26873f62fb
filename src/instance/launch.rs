//! From an app's definition to a process, and from a failed step to words.

use crate::os::spawn::{Capturing, Failure, Program, Spawned, Spawner, Step};
use crate::os::table::Record;
use crate::plan::{Account, App, KEPT_VARIABLES, Template};
use nix::errno::Errno;
use std::ffi::{CStr, CString, OsStr};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Variables that speak of procman's own descriptors and parent, which would mislead an app.
const NOT_INHERITED: [&str; 19] = [
    "NODE_CHANNEL_FD",
    "NODE_CHANNEL_SERIALIZATION_MODE",
    "NODE_UNIQUE_ID",
    "PROCMAN_HANDOVER",
    "LISTEN_FDS",
    "LISTEN_FDNAMES",
    "LISTEN_PID",
    "LISTEN_PIDFDID",
    "NOTIFY_SOCKET",
    crate::os::succession::RESUME_VARIABLE,
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "MANAGERPID",
    "MAINPID",
    "SYSTEMD_EXEC_PID",
    "MEMORY_PRESSURE_WATCH",
    "MEMORY_PRESSURE_WRITE",
];

/// procman's environment, as `NAME=value`.
static INHERITED: LazyLock<Vec<CString>> = LazyLock::new(|| {
    let variables = std::env::vars_os().filter(|(name, _)| NOT_INHERITED.iter().all(|own| name != own));
    let variables = variables.map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
    variables.filter_map(|variable| CString::new(variable).ok()).collect()
});

fn name_of(variable: &CStr) -> &[u8] {
    variable.to_bytes().split(|&byte| byte == b'=').next().unwrap_or_default()
}

/// What one launch adds to the recipe.
#[derive(Default)]
pub struct Extras {
    /// `NAME=value`, overriding any other.
    pub variables: Vec<Vec<u8>>,
    pub has_listen_pid: bool,
    pub capturing: Capturing,
}

/// An instance's folder, arguments and own variables, as C strings end to end.
///
/// It is made once, and not by the instance's thread: the allocator keeps each thread's freed
/// pieces for that thread, which for a thousand threads comes to megabytes.
pub struct Recipe {
    strings: Box<[u8]>,
    argument_count: usize,
    index: u32,
    is_errand: bool,
}

impl Recipe {
    pub fn new(app: &App, index: u32) -> Self {
        Self::with_argv(app, index, app.launch.argv(app.identity(index)))
    }

    pub fn for_errand(app: &App, index: u32, argv: &[Template]) -> Self {
        Self {
            is_errand: true,
            ..Self::with_argv(app, index, argv.iter().map(|word| word.render(app.identity(index))).collect())
        }
    }

    fn with_argv(app: &App, index: u32, argv: Vec<String>) -> Self {
        let identity = app.identity(index);
        let cwd = app.launch.cwd.render(identity);
        let mut strongest_first = vec![("PROCMAN_APP", app.name.clone()), ("PROCMAN_INSTANCE", index.to_string())];
        strongest_first.extend(identity.port.map(|port| ("PORT", port.to_string())));
        strongest_first.extend(app.launch.env.iter().map(|(name, value)| (name.as_str(), value.render(identity))));
        strongest_first.push(("PWD", cwd.clone()));
        strongest_first.sort_by_key(|&(name, _)| name);
        strongest_first.dedup_by_key(|&mut (name, _)| name);
        let variables = strongest_first.into_iter().map(|(name, value)| format!("{name}={value}"));
        let argument_count = argv.len();
        let strings: String = [cwd].into_iter().chain(argv).chain(variables).map(|string| string + "\0").collect();
        Self { strings: strings.as_bytes().into(), argument_count, index, is_errand: false }
    }

    /// The folder, the arguments, then every variable.
    fn strings(&self, app: &App) -> Vec<&CStr> {
        let mut strings = Vec::with_capacity(INHERITED.len() + 128);
        strings.extend(
            self.strings.split_inclusive(|&byte| byte == 0).filter_map(|bytes| CStr::from_bytes_with_nul(bytes).ok()),
        );
        let own = 1 + self.argument_count..strings.len();
        for variable in INHERITED.iter() {
            let name = name_of(variable);
            let is_overridden = strings[own.clone()].binary_search_by_key(&name, |own| name_of(own)).is_ok();
            if !is_overridden && (app.launch.inherit_env || KEPT_VARIABLES.iter().any(|kept| kept.as_bytes() == name)) {
                strings.push(variable);
            }
        }
        if value_of(&strings[own.start..], "PYTHONUNBUFFERED").is_none() {
            strings.push(c"PYTHONUNBUFFERED=1");
        }
        strings
    }

    pub fn variable(&self, app: &App, name: &str) -> &[u8] {
        value_of(&self.strings(app)[1 + self.argument_count..], name).unwrap_or_default()
    }

    pub fn spawn(
        &self,
        spawner: &Spawner,
        record: &Record,
        app: &App,
        descriptors: &[BorrowedFd],
        extras: &Extras,
    ) -> Result<Spawned, String> {
        let launch = &app.launch;
        let added: Vec<CString> =
            extras.variables.iter().filter_map(|variable| CString::new(variable.as_slice()).ok()).collect();
        let (mut strings, first_variable) = (self.strings(app), 1 + self.argument_count);
        for variable in &added {
            match strings[first_variable..].iter_mut().find(|known| name_of(known) == name_of(variable)) {
                Some(known) => *known = variable,
                None => strings.push(variable),
            }
        }
        let program = Program {
            cwd: strings[0],
            argv: &strings[1..first_variable],
            env: &strings[first_variable..],
            search_path: value_of(&strings[first_variable..], "PATH").unwrap_or(DEFAULT_PATH.as_bytes()),
            credentials: launch.account.as_ref().map(Account::credentials),
            umask: launch.umask,
            limits: &launch.limits.iter().map(|limit| (limit.resource(), limit.value)).collect::<Vec<_>>(),
            descriptors,
            capturing: extras.capturing,
            has_listen_pid: extras.has_listen_pid,
        };
        spawner.spawn(record, &program).map_err(|failure| explain(failure, app, self, &program))
    }
}

/// `NAME=value`, as an instance gets them, but for those that are about its descriptors.
pub fn variables(app: &App, index: u32) -> Vec<Vec<u8>> {
    let recipe = Recipe::new(app, index);
    recipe.strings(app)[1 + recipe.argument_count..].iter().map(|variable| variable.to_bytes().into()).collect()
}

fn value_of<'a>(env: &[&'a CStr], name: &str) -> Option<&'a [u8]> {
    env.iter().find_map(|variable| variable.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

pub fn why_no_capture(errno: Errno) -> String {
    match errno {
        Errno::EBUSY => "procman itself runs under a seccomp listener, such as another procman's".into(),
        _ => format!("seccomp is not available ({})", errno.desc()),
    }
}

fn explain(Failure { step, errno }: Failure, app: &App, recipe: &Recipe, program: &Program) -> String {
    let launch = &app.launch;
    let cause = errno.desc();
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    let cwd = path(program.cwd.to_bytes());
    match step {
        Step::Clone => format!("cannot make a process: {cause}"),
        Step::Descriptors => format!("cannot pass its descriptors: {cause}"),
        Step::Limit(place) => format!("cannot set limits.{}: {cause}", launch.limits[place].name),
        Step::Credentials => {
            format!("cannot become user {}: {cause}", launch.account.as_ref().map_or("", |account| &account.name))
        }
        Step::Capture => format!(
            "cannot share its port: {}; set port_mode to \"increment\" or \"activation\", or run one instance",
            why_no_capture(errno)
        ),
        Step::Folder => format!("cannot enter the folder {}: {cause}", app.show_path(&launch.cwd, recipe.index)),
        Step::Exec => {
            let exists =
                program.folders().any(|folder| cwd.join(path(folder)).join(path(program.argv[0].to_bytes())).is_file());
            let cause = match errno {
                Errno::ENOENT if exists => "the interpreter on its #! line is missing; `procman check` says more",
                Errno::ENOENT => "no such program",
                Errno::EACCES => "permission denied (is it executable?)",
                _ => cause,
            };
            match launch.interpreter.is_empty() {
                _ if recipe.is_errand => format!("cannot run the command: {cause}"),
                true => format!("cannot run `{}`: {cause}", app.shown_command),
                false => format!("cannot run the interpreter of `{}`: {cause}", app.shown_command),
            }
        }
    }
}
