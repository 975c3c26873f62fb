//! What is launched, as a pod with one container.

use super::draft::{Draft, literal};
use super::{probes, whole_seconds};
use crate::config::IMAGE_PATH;
use crate::plan::{Command, Stdin, Template};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MAX_SECRET_BYTES: usize = 1 << 20;

pub fn spec(draft: &mut Draft) -> Value {
    let app = draft.app;
    let (working_dir, relative_dir) = folder(draft);
    let mut container = json!({
        "name": draft.name,
        "image": draft.image.name,
        "command": command(draft, relative_dir.as_deref()),
        "workingDir": working_dir,
        "ports": draft.port().map(|port| json!([{ "containerPort": port }])),
        "stdin": (app.launch.stdin == Stdin::Open).then_some(true),
        "resources": app.max_memory.map(|bytes| json!({ "limits": { "memory": quantity(bytes.get()) } })),
        "securityContext": security_context(draft),
    });
    probes::add(draft, &mut container, relative_dir.as_deref());
    container["env"] = variables(draft);
    if !draft.secrets.is_empty() {
        container["envFrom"] = json!([{ "secretRef": { "name": draft.secret_name() } }]);
    }
    let mut grace = app.stop.timeout;
    if draft.port().is_some() && draft.take("drain_timeout") && !app.stop.drain_timeout.is_zero() {
        container["lifecycle"] =
            json!({ "preStop": { "sleep": { "seconds": whole_seconds(app.stop.drain_timeout) } } });
        grace = grace.saturating_add(app.stop.drain_timeout);
    }
    draft.answer(&["port", "stdin", "max_memory", "stop_timeout"]);
    json!({
        "containers": [container],
        "terminationGracePeriodSeconds": whole_seconds(grace),
        // With them, an app named `redis` would give every other a `REDIS_PORT` that is a URL.
        "enableServiceLinks": false,
    })
}

/// `workingDir`, or else a folder for a shell to enter, as `workingDir` cannot be relative.
fn folder(draft: &mut Draft) -> (Option<String>, Option<String>) {
    draft.answer(&["cwd"]);
    let (cwd, image) = (&draft.app.launch.cwd, draft.image);
    let is_secret = draft.origins.is_secret_part("cwd", cwd.as_marked());
    let cwd = draft.render(cwd);
    let text = |path: &Path| Some(path.components().collect::<PathBuf>().to_string_lossy().into_owned());
    match (Path::new(&cwd).strip_prefix(image.source_folder), image.workdir) {
        (Ok(inside), workdir) if inside.is_empty() => (workdir.and_then(text), None),
        _ if is_secret => {
            draft.note("`cwd` is left out, as it holds a secret value: set workingDir");
            (None, None)
        }
        (Ok(inside), Some(workdir)) => (text(&workdir.join(inside)), None),
        (Ok(inside), None) => (None, text(&Path::new(".").join(inside))),
        (Err(_), _) => {
            draft.note(format!("`cwd` is outside the file's folder, so the image must have {cwd}"));
            (Some(cwd), None)
        }
    }
}

fn command(draft: &mut Draft, relative_dir: Option<&str>) -> Vec<String> {
    draft.answer(&["command", "args", "interpreter"]);
    let launch = &draft.app.launch;
    let argv = launch.argv(draft.app.identity(0));
    note_local_paths(draft, "the command", &argv.join(" "));
    let words = match &launch.command {
        Command::Words(words) => {
            let word =
                |word| draft.hide(word).map_or_else(|| literal(&draft.render(word)), |name| format!("$({name})"));
            launch.interpreter.iter().chain(words).chain(&launch.args).map(word).collect()
        }
        Command::Shell { head, tail } => {
            let parts =
                [head.clone(), shell_text(draft, &launch.interpreter), tail.clone(), shell_text(draft, &launch.args)];
            let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            if !head.ends_with("exec") && !tail.contains("exec ") && !launch.is_job {
                draft.note("a shell runs the command and passes no signal on: end the command with `exec PROGRAM`");
            }
            by_shell(&parts.join(" "))
        }
    };
    in_folder(relative_dir, words)
}

pub fn by_shell(script: &str) -> Vec<String> {
    vec!["/bin/sh".into(), "-c".into(), literal(script)]
}

/// Secret words become references to variables.
pub fn shell_text(draft: &mut Draft, words: &[Template]) -> String {
    let word = |word| match draft.hide(word) {
        Some(name) => format!("\"${name}\""),
        None => shell_words::quote(&draft.render(word)).into(),
    };
    words.iter().map(word).collect::<Vec<_>>().join(" ")
}

pub fn in_folder(relative_dir: Option<&str>, words: Vec<String>) -> Vec<String> {
    let enter = |folder| by_shell(&format!("cd {} && exec \"$0\" \"$@\"", shell_words::quote(folder)));
    [relative_dir.map_or_default(enter), words].concat()
}

/// The plain ones. The others go into the Secret.
fn variables(draft: &mut Draft) -> Value {
    draft.answer(&["env", "env_file", "inherit_env"]);
    let Draft { app, origins, .. } = *draft;
    let mut own = BTreeMap::from([("PROCMAN_APP", app.name.clone()), ("PROCMAN_INSTANCE", "0".into())]);
    own.extend(app.launch.port.as_ref().map(|port| ("PORT", port.number.to_string())));
    let mut plain = BTreeMap::from([("PYTHONUNBUFFERED", "1".to_string())]);
    for (name, value) in &app.launch.env {
        if own.contains_key(name.as_str()) || origins.account_names.contains(name) {
            continue;
        }
        let value = draft.render(value);
        note_local_paths(draft, name, &value);
        if !is_variable_name(name) {
            draft.note(format!(
                "the variable `{name}` is left out: use letters, digits, `_`, `-` and `.`, and no digit first"
            ));
        } else if origins.secret_names.contains(name) {
            plain.remove(name.as_str());
            draft.secrets.insert(name.clone(), value);
        } else {
            plain.insert(name, value);
        }
    }
    if draft.secrets.values().map(String::len).sum::<usize>() > MAX_SECRET_BYTES {
        draft.note("its Secret is over the limit of 1 MiB: move large values to a volume");
    }
    plain.extend(own);
    plain.iter().map(|(name, value)| json!({ "name": name, "value": literal(value) })).collect()
}

/// As both a Secret and `env` take them, in any release of Kubernetes.
fn is_variable_name(name: &str) -> bool {
    let has_valid_characters = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let starts_well = !name.starts_with(|c: char| c.is_ascii_digit()) && !name.starts_with("..");
    has_valid_characters && starts_well && name != "." && name.len() <= 253
}

fn note_local_paths(draft: &mut Draft, what: &str, text: &str) {
    let folders = [Some(draft.image.source_folder), draft.image.source_home];
    let is_named = |folder: &Path| {
        let folder = folder.to_string_lossy();
        let mut words = text.split([' ', ':', '=', '\'', '"']).map(Path::new);
        folder != "/" && (text.contains(&format!("{folder}/")) || words.any(|word| word == Path::new(&*folder)))
    };
    if folders.into_iter().flatten().any(is_named) {
        draft.note(format!("{what} names a path of this machine: see that the image has it"));
    }
    if text.contains(IMAGE_PATH) {
        draft.note(format!("in {what}, the usual system folders stand for the image's own PATH"));
    }
}

fn security_context(draft: &mut Draft) -> Option<Value> {
    let mut context = None;
    let origins = draft.origins;
    for (key, field, text) in [("user", "runAsUser", &origins.user), ("group", "runAsGroup", &origins.group)] {
        let Some(text) = text.as_deref().filter(|_| draft.take(key)) else { continue };
        match if text == "root" { Ok(0) } else { text.parse::<i32>() } {
            Ok(id @ 0..) => context.get_or_insert(json!({}))[field] = id.into(),
            _ => draft.note(format!("`{key}` is left out: set securityContext.{field} to its id in the image")),
        }
    }
    context
}

fn quantity(bytes: u64) -> String {
    let units = [(1_000_000_000, "G"), (1 << 30, "Gi"), (1_000_000, "M"), (1 << 20, "Mi")];
    let (size, suffix) = units.into_iter().find(|(size, _)| bytes.is_multiple_of(*size)).unwrap_or((1, ""));
    format!("{}{suffix}", bytes / size)
}
