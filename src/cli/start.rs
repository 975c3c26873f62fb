//! `procman start`.

use super::args::{ScriptOptions, StartArgs};
use super::error::{Error, Result};
use super::progress::Progress;
use super::remote::{FileChoice, Purpose, Remote};
use super::{edit, exec};
use crate::config;
use crate::control::Request;
use crate::convert::import::Source;
use crate::plan::text::inert;
use crate::plan::{Edit, Instances, Sketch};
use crate::store::spelled_absolute;
use std::collections::HashSet;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::slice;

/// They differ from one terminal to the next, and no app depends on them.
const SESSION_VARIABLES: [&str; 16] = [
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "TERM",
    "COLORTERM",
    "COLUMNS",
    "LINES",
    "TMUX",
    "STY",
    "WINDOW",
    "SSH_",
    "XDG_SESSION",
    "DBUS_",
    "PROCMAN_",
    "GPG_TTY",
];

pub fn run(file: &FileChoice, StartArgs { mut targets, options, args }: StartArgs) -> Result {
    let has_options = options != ScriptOptions::default() || !args.is_empty();
    if options.instances == Some(Instances::Count(0)) {
        eprintln!("note: -i 0 starts no instance; `-i auto` starts one for each CPU");
    }
    let mut remote = Remote::of_file(&file.path)?;
    let script = script_among(&targets, has_options, &remote, file)?;
    let (was_running, is_script) = (remote.is_running(), script.is_some());
    let is_known = match options.name.as_ref().or(script.as_ref()) {
        Some(name) if was_running => !remote.look_up(slice::from_ref(name))?.is_empty(),
        _ => false,
    };
    match script {
        Some(script) => {
            targets =
                Vec::from_iter(edit::carry_out(&remote, Edit::Add(sketch(script, args, options)?), Progress::Shown)?)
        }
        None => remote = Remote::find(file, Purpose::Change)?,
    }
    if !remote.is_running() {
        // A mistyped name should start nothing.
        remote.definitions_in_file(&targets)?;
    }
    let is_first = !remote.is_running() && start_supervisor(&remote)?;
    if is_first && !targets.is_empty() {
        name_others(&remote, &targets);
    }
    if !is_first && !targets.is_empty() && remote.look_up(&targets)?.is_empty() {
        // The file may have gained the app, or be unreadable, which is then the thing to say.
        remote.definitions_in_file(&targets)?;
        remote.ask(&Request::Reload, Progress::Shown)?;
    }
    if let ([app], true) = (&targets[..], was_running && is_script) {
        name_missing_variables(&remote, app);
    }
    // An app that the edit has just added has had its run.
    let is_first = is_first || (is_script && !is_known);
    remote.carry_out(&Request::Start { targets: targets.clone(), is_first }, &targets)
}

/// The script to add, unless the words are targets.
fn script_among(words: &[String], has_options: bool, remote: &Remote, file: &FileChoice) -> Result<Option<String>> {
    let is_app = |word: &String| -> Result<bool> {
        Ok(remote.look_up(slice::from_ref(word))?.iter().any(|definition| definition.app.name == *word))
    };
    let is_script =
        |word: &String| -> Result<bool> { Ok((word.contains(' ') || Path::new(word).is_file()) && !is_app(word)?) };
    match words {
        [word] if has_options || is_script(word)? => Ok(Some(word.clone())),
        _ if has_options => {
            Err(Error::usage("these options describe one script: `procman start SCRIPT [OPTIONS] [-- ARGS]`"))
        }
        [word] if Remote::candidates(file).is_err() => Err(no_script(word, "no apps.toml")),
        [word] if looks_like_script(word) && remote.look_up(words)?.is_empty() => {
            Err(no_script(word, "no app runs one"))
        }
        [word, _, ..]
            if !word.contains('/')
                && crate::os::on_path(word).is_some()
                && remote.look_up(&words[..1])?.is_empty()
                && remote.definitions_in_file(&words[..1]).is_err() =>
        {
            let line = inert(&shell_words::quote(&shell_words::join(words)));
            Err(Error::usage(format!(
                "no app is called `{}`; a command line goes in quotes: `procman start {line}`",
                inert(word)
            )))
        }
        [word, rest @ ..] if !rest.is_empty() && is_script(word)? && remote.look_up(words)?.is_empty() => {
            let (script, rest) = (shell_words::quote(word), shell_words::join(rest));
            Err(Error::usage(format!("a script's arguments go after `--`: `procman start {script} -- {rest}`")))
        }
        _ => Ok(None),
    }
}

fn no_script(word: &str, nor: &str) -> Error {
    let path = Path::new(word);
    let entries = Path::new(".").join(path).parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
    let names: Vec<String> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    let nearest = path.file_name().and_then(|name| config::nearest(name.to_str()?, names.iter().map(String::as_str)));
    let hint = nearest
        .map_or_default(|name| format!("; did you mean `{}`?", inert(&path.with_file_name(name).to_string_lossy())));
    Error::failed(format!("there is no script `{word}` here, and {nor}{hint}"))
}

/// `web.2` is an instance.
fn looks_like_script(word: &str) -> bool {
    word.contains('/') || word.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic))
}

pub fn sketch(script: String, args: Vec<String>, options: ScriptOptions) -> Result<Sketch> {
    let ScriptOptions { name, instances, port, interpreter, watch } = options;
    if interpreter.is_none() {
        refuse_list_of_apps(&script)?;
    }
    Ok(Sketch { script, args, cwd: spelled_absolute(Path::new("."))?, name, instances, port, interpreter, watch })
}

/// pm2 and forever take such a file where they take a script. Node would run it, to no effect, over and over.
fn refuse_list_of_apps(script: &str) -> Result<()> {
    let (path, file) = (Path::new(script), inert(&shell_words::quote(script)));
    let is_command_line = script.contains(' ') && !path.is_file();
    let fix = if script.ends_with(".toml") && !is_command_line {
        format!("to start its apps, run `procman -c {file} start`")
    } else if Source::read(path).is_ok_and(|source| source.lists_apps()) {
        super::tips::to_import(path)
    } else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "{file} is a list of apps, not a script\n  help: {fix}\n  help: if it is a script after all, add `--interpreter PROGRAM`"
    )))
}

/// Returns false if another command was quicker.
fn start_supervisor(remote: &Remote) -> Result<bool> {
    let mut command = Command::new(super::supervise::own_program()?);
    command.arg("--background").arg("-c").arg(remote.config()).current_dir("/");
    // It may be relative.
    command.envs(
        std::env::var_os("PROCMAN_HOME")
            .and_then(|home| std::path::absolute(home).ok())
            .map(|home| ("PROCMAN_HOME", home)),
    );
    let mut keeper = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    // It lets go of the pipe once it has the lock.
    let mut complaint = String::new();
    keeper.stderr.take().expect("asked for above").read_to_string(&mut complaint)?;
    match complaint.trim() {
        "" => Ok(true),
        _ if remote.is_running() => Ok(false),
        complaint => Err(Error::failed(complaint)),
    }
}

/// A new supervisor starts the whole file, whichever apps were named.
fn name_others(remote: &Remote, targets: &[String]) {
    const MOST: usize = 10;
    let (Ok(named), Ok(all)) = (remote.look_up(targets), remote.look_up(&[])) else { return };
    let named: HashSet<&str> = named.iter().map(|definition| definition.app.name.as_str()).collect();
    let apps = all.iter().map(|definition| &definition.app).filter(|app| app.autostart && app.instances > 0);
    let others: Vec<&str> = apps.map(|app| app.name.as_str()).filter(|name| !named.contains(name)).collect();
    if !others.is_empty() {
        let more = if others.len() > MOST { ", …" } else { "" };
        eprintln!("note: the new supervisor also starts {}{more}", others[..others.len().min(MOST)].join(", "));
    }
}

/// An app gets the supervisor's environment, not that of whoever starts it later.
fn name_missing_variables(remote: &Remote, app: &str) {
    let Ok(given) = exec::variables(remote, app) else { return };
    let given: HashSet<&[u8]> = given.iter().map(Vec::as_slice).collect();
    let missing = std::env::vars_os()
        .filter(|(name, value)| !given.contains(&[name.as_bytes(), value.as_bytes()].join(&b'=')[..]));
    let is_of_session = |name: &str| SESSION_VARIABLES.iter().any(|known| name.starts_with(known));
    let mut names: Vec<String> =
        missing.map(|(name, _)| name.to_string_lossy().into_owned()).filter(|name| !is_of_session(name)).collect();
    names.sort_unstable();
    if !names.is_empty() {
        let names = inert(&names.join(", "));
        eprintln!(
            "note: {app} gets the running supervisor's environment, not your {names}; to pass them, set `env` in the file"
        );
    }
}
