//! From an app's definition to a process, and from a failed step to words.

use crate::os::credentials::Credentials;
use crate::os::spawn::{Failure, Program, Spawner, Step};
use crate::os::table::Record;
use crate::plan::{App, KEPT_VARIABLES, RESOURCES};
use nix::errno::Errno;
use std::ffi::{CStr, CString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// procman's environment, as `NAME=value`.
static INHERITED: LazyLock<Vec<CString>> = LazyLock::new(|| {
    std::env::vars_os().map(|(name, value)| c_string([name.as_bytes(), value.as_bytes()].join(&b'='))).collect()
});

fn c_string(bytes: impl Into<Vec<u8>>) -> CString {
    CString::new(bytes).expect("the loader refuses NUL, and the kernel passes none")
}

fn name_of(variable: &CStr) -> &[u8] {
    variable.to_bytes().split(|&byte| byte == b'=').next().unwrap_or_default()
}

pub fn spawn(
    spawner: &Spawner,
    record: &Record,
    app: &App,
    index: u32,
    descriptors: &[BorrowedFd],
) -> Result<i32, String> {
    let launch = &app.launch;
    let identity = app.identity(index);
    let cwd = launch.cwd.render(identity);
    let argv: Vec<CString> = launch.argv(identity).into_iter().map(c_string).collect();
    let own = own_variables(app, index, &cwd);
    let env = environment(&own, launch.inherit_env);
    let resource = |name: &str| RESOURCES.iter().find(|(known, _)| *known == name).expect("the loader checks names").1;
    let program = Program {
        candidates: &candidates(&argv[0], &env),
        argv: &argv,
        env: &env,
        cwd: &c_string(cwd.as_str()),
        credentials: launch.account.as_ref().map(|account| Credentials {
            uid: account.uid,
            gid: account.gid,
            groups: &account.groups,
        }),
        umask: launch.umask,
        limits: &launch.limits.iter().map(|limit| (resource(&limit.name), limit.value)).collect::<Vec<_>>(),
        descriptors,
    };
    spawner.spawn(record, &program).map_err(|failure| explain(failure, app, &program))
}

/// What the instance has whatever it inherits, sorted by name.
fn own_variables(app: &App, index: u32, cwd: &str) -> Vec<CString> {
    let identity = app.identity(index);
    let strongest_first = [("PROCMAN_APP", app.name.clone()), ("PROCMAN_INSTANCE", index.to_string())]
        .into_iter()
        .chain(identity.port.map(|port| ("PORT", port.to_string())))
        .chain(app.launch.env.iter().map(|(name, value)| (name.as_str(), value.render(identity))))
        .chain([("PWD", cwd.into())]);
    let mut variables: Vec<_> = strongest_first.map(|(name, value)| c_string([name, "=", &value].concat())).collect();
    variables.sort_by(|a, b| name_of(a).cmp(name_of(b)));
    variables.dedup_by(|a, b| name_of(a) == name_of(b));
    variables
}

fn environment(own: &[CString], inherit: bool) -> Vec<&CStr> {
    let is_inherited = |variable: &&CString| {
        let name = name_of(variable);
        own.binary_search_by(|own| name_of(own).cmp(name)).is_err()
            && (inherit || KEPT_VARIABLES.iter().any(|kept| kept.as_bytes() == name))
    };
    let mut env = Vec::with_capacity(INHERITED.len() + own.len() + 1);
    env.extend(INHERITED.iter().filter(is_inherited).chain(own).map(CString::as_c_str));
    if value_of(&env, "PYTHONUNBUFFERED").is_none() {
        env.push(c"PYTHONUNBUFFERED=1");
    }
    env
}

fn value_of<'a>(env: &[&'a CStr], name: &str) -> Option<&'a [u8]> {
    env.iter().find_map(|variable| variable.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

/// Each folder of the app's `PATH`, then its own folder.
fn candidates(program: &CStr, env: &[&CStr]) -> Vec<CString> {
    if program.to_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    let path = value_of(env, "PATH").unwrap_or(DEFAULT_PATH.as_bytes());
    let folders = path.split(|&byte| byte == b':').filter(|folder| !folder.is_empty()).chain([b".".as_slice()]);
    folders.map(|folder| c_string([folder, program.to_bytes()].join(&b'/'))).collect()
}

fn explain(Failure { step, errno }: Failure, app: &App, program: &Program) -> String {
    let launch = &app.launch;
    let cause = errno.desc();
    match step {
        Step::Clone => format!("cannot make a process: {cause}"),
        Step::Descriptors => format!("cannot pass its descriptors: {cause}"),
        Step::Limit(place) => format!("cannot set limits.{}: {cause}", launch.limits[place].name),
        Step::Credentials => {
            format!("cannot become user {}: {cause}", launch.account.as_ref().map_or("", |account| &account.name))
        }
        Step::Folder => format!("cannot enter the folder {}: {cause}", program.cwd.to_string_lossy()),
        Step::Exec => {
            let cwd = std::path::Path::new(std::ffi::OsStr::from_bytes(program.cwd.to_bytes()));
            let exists =
                program.candidates.iter().any(|path| cwd.join(std::ffi::OsStr::from_bytes(path.to_bytes())).is_file());
            let cause = match errno {
                Errno::ENOENT if exists => "the interpreter on its #! line is missing (is the line ended by CRLF?)",
                Errno::ENOENT => "no such program",
                Errno::EACCES => "permission denied (is it executable?)",
                _ => cause,
            };
            match launch.interpreter.is_empty() {
                true => format!("cannot run `{}`: {cause}", app.shown_command),
                false => format!("cannot run the interpreter of `{}`: {cause}", app.shown_command),
            }
        }
    }
}
