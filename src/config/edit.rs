//! Changing the file for a command: atomically, with its comments and layout kept, and only if it stays valid.

use super::loader::Loader;
use super::sources::Source;
use super::{Loaded, Mode, Problems, Sources, expand, values};
use crate::plan::{App, Edit, Instances, Plan, Sketch};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

pub enum EditError {
    /// The file is invalid, or would be.
    Invalid(Problems),
    Other(String),
}

pub struct Edited {
    /// It has no apps if the last was deleted.
    pub loaded: Loaded,
    /// The app that was added or scaled.
    pub app: Option<String>,
}

impl From<Problems> for EditError {
    fn from(problems: Problems) -> Self {
        Self::Invalid(problems)
    }
}

pub fn edit(path: &Path, edit: &Edit) -> Result<Edited, EditError> {
    let cannot = |path: &Path, error| {
        EditError::Other(format!("cannot edit {}: {}", path.display(), crate::os::describe(&error)))
    };
    let folder = path.parent().unwrap_or(Path::new("/"));
    // On the folder, because the file itself is replaced. Some network file systems have no locks.
    let _turn = File::open(folder).inspect(|folder| _ = folder.lock()).map_err(|error| cannot(path, error))?;
    let load = |sources: &Sources| Loader::new(Mode::Run).allowing_no_apps().replay(sources);
    let before = match (edit, path.exists()) {
        (Edit::Add(_), false) => load(&Sources::of_text(path, ""))?,
        _ => Loader::new(Mode::Run).allowing_no_apps().load(path)?,
    };
    let mut sources = before.sources.clone();
    let app = match edit {
        Edit::Scale { app, instances } => {
            change_app(&mut sources, app, |apps| set(app_table(apps, app), "instances", instances_value(*instances)))?;
            Some(app.clone())
        }
        Edit::Delete { apps } => {
            apps.iter().try_for_each(|app| change_app(&mut sources, app, |apps| drop(apps.remove(app))))?;
            None
        }
        Edit::Add(sketch) => Some(add(&mut sources, &before.plan, sketch, folder)?),
    };
    let loaded = load(&sources)?;
    let added = loaded.plan.apps.iter().find(|added| matches!(edit, Edit::Add(_)) && Some(&added.name) == app.as_ref());
    if let Some(doubt) = added.and_then(|added| added.doubt()) {
        return Err(EditError::Other(doubt.clone()));
    }
    for (new, _) in sources.files.iter().zip(&before.sources.files).filter(|(new, old)| new.text != old.text) {
        replace_file(&new.path, &new.text).map_err(|error| cannot(&new.path, error))?;
    }
    Ok(Edited { loaded, app })
}

/// A file that holds just this app, as if it were in the sketch's folder.
pub fn sketch_sources(path: &Path, sketch: &Sketch) -> Result<Sources, EditError> {
    let mut sources = Sources::of_text(path, "");
    add(&mut sources, &Plan::default(), sketch, &sketch.cwd)?;
    Ok(sources)
}

fn add(sources: &mut Sources, plan: &Plan, sketch: &Sketch, folder: &Path) -> Result<String, EditError> {
    let named = |name: &str| plan.apps.iter().find(|app| app.name == name);
    let cwd = sketch.cwd.canonicalize().unwrap_or_else(|_| sketch.cwd.clone());
    let script = cwd.join(&sketch.script);
    let is_here = |app: &App| Path::new(app.launch.cwd.as_marked()) == cwd;
    let is_named =
        |app: &App| app.shown_command == sketch.script || app.launch.words().first() == Some(&&*sketch.script);
    let runs_it = |app: &App| app.runs_script(&script) || (is_here(app) && is_named(app));
    let existing = match &sketch.name {
        Some(name) => named(name),
        None => named(&sketch.script).or_else(|| plan.apps.iter().find(|app| runs_it(app))),
    };
    if let Some(app) = existing {
        let has_args = || app.launch.args.iter().map(|arg| arg.as_marked()).eq(&sketch.args);
        if !(app.name == sketch.script || runs_it(app)) || !(sketch.args.is_empty() || has_args()) {
            let (name, command) = (&app.name, &app.shown_command);
            return Err(EditError::Other(format!(
                "the app `{name}` runs `{command}`; add this as another with -n NAME"
            )));
        }
        change_app(sources, &app.name, |apps| set_options(app_table(apps, &app.name), sketch))?;
        return Ok(app.name.clone());
    }
    let stem = default_name(&sketch.script);
    let mut candidates = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    let name = sketch.name.clone().or_else(|| candidates.find(|name| named(name).is_none())).unwrap_or_default();
    let mut table = Table::new();
    let is_shell_text = sketch.script.contains(' ') && !script.exists();
    let command = if is_shell_text { sketch.script.as_str().into() } else { shell_words::quote(&sketch.script) };
    set(&mut table, "command", Value::from(&*command));
    if !sketch.args.is_empty() {
        set(&mut table, "args", Array::from_iter(sketch.args.iter().map(|arg| expand::escape(arg))).into());
    }
    let cwd = sketch.cwd.strip_prefix(folder).unwrap_or(&sketch.cwd).to_string_lossy();
    if !cwd.is_empty() {
        set(&mut table, "cwd", expand::escape(&cwd).into());
    }
    set_options(&mut table, sketch);
    rewrite(&mut sources.files[0], |document| {
        let mut apps = Table::new();
        apps.set_implicit(true);
        // After all that is there, comments at the end included.
        let trailing = document.trailing().as_str().unwrap_or_default().to_owned();
        let gap = if document.is_empty() && trailing.is_empty() { "" } else { "\n" };
        document.set_trailing("");
        table.decor_mut().set_prefix(trailing + gap);
        table.set_position(Some(isize::MAX));
        document
            .entry("apps")
            .or_insert(apps.into())
            .as_table_like_mut()
            .map(|apps| apps.insert(&name, table.into()))
            .is_some()
    })?;
    Ok(name)
}

/// The script's name without its folder and extension, made fit for an app.
fn default_name(script: &str) -> String {
    let words =
        if Path::new(script).extension().is_some() { script } else { script.split(' ').next().unwrap_or_default() };
    let stem = Path::new(words).file_stem().unwrap_or_default().to_string_lossy();
    let name: String =
        stem.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).take(60).collect();
    let name = name.trim_matches('-');
    if values::is_app_name(name) && name != "all" {
        name.into()
    } else {
        format!("app-{name}").trim_end_matches('-').into()
    }
}

fn set_options(table: &mut dyn TableLike, sketch: &Sketch) {
    let options = [
        ("interpreter", sketch.interpreter.as_deref().map(|interpreter| expand::escape(interpreter).into())),
        ("instances", sketch.instances.map(instances_value)),
        ("port", sketch.port.map(|port| i64::from(port).into())),
        ("watch", (sketch.watch && !table.contains_key("watch")).then(|| true.into())),
    ];
    options.into_iter().for_each(|(key, value)| value.into_iter().for_each(|value| set(table, key, value)));
}

fn instances_value(instances: Instances) -> Value {
    match instances {
        Instances::Count(count) => i64::from(count).into(),
        Instances::Auto => "auto".into(),
    }
}

/// The spacing and the comment around an old value stay.
fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

fn app_table<'a>(apps: &'a mut dyn TableLike, name: &str) -> &'a mut dyn TableLike {
    apps.get_mut(name).and_then(Item::as_table_like_mut).expect("the file was valid, and has this app")
}

/// Calls `change` on the `apps` table of the file that holds the app.
fn change_app(sources: &mut Sources, name: &str, change: impl Fn(&mut dyn TableLike)) -> Result<(), EditError> {
    let change_if_there = |document: &mut DocumentMut| {
        let comments = comments_above(document, name);
        let Some(apps) =
            document.get_mut("apps").and_then(Item::as_table_like_mut).filter(|apps| apps.contains_key(name))
        else {
            return false;
        };
        change(apps);
        if let Some((position, comments)) = comments.filter(|_| !apps.contains_key(name)) {
            keep_comments(document, position, &comments);
        }
        true
    };
    for source in sources.files.iter_mut().filter(|source| source.text.contains(name)) {
        if rewrite(source, change_if_there)? {
            return Ok(());
        }
    }
    Err(EditError::Other(format!("the file no longer has an app called `{name}`; `procman reload` stops it")))
}

/// Those that a blank line sets apart from the app's table, and so are not about it, with the table's position.
fn comments_above(document: &DocumentMut, name: &str) -> Option<(isize, String)> {
    let table = document.get("apps")?.get(name)?.as_table()?;
    let prefix = table.decor().prefix()?.as_str()?;
    Some((table.position()?, prefix[..prefix.rfind("\n\n")? + 1].into()))
}

/// Moves them to the table that follows.
fn keep_comments(document: &mut DocumentMut, position: isize, comments: &str) {
    fn next_position(table: &Table, after: isize) -> Option<isize> {
        let below = table.iter().filter_map(|(_, item)| next_position(item.as_table()?, after));
        below.chain(table.position().filter(|&position| position > after && !table.is_implicit())).min()
    }
    fn prepend(table: &mut Table, position: isize, comments: &str) {
        if table.position() == Some(position) {
            let own = table.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default().to_owned();
            table.decor_mut().set_prefix(format!("{comments}{own}"));
        }
        table
            .iter_mut()
            .filter_map(|(_, item)| item.as_table_mut())
            .for_each(|table| prepend(table, position, comments));
    }
    match next_position(document, position) {
        Some(next) => prepend(document, next, comments),
        None => document.set_trailing(format!("{comments}{}", document.trailing().as_str().unwrap_or_default())),
    }
}

/// `change` returns whether it found what it was after.
fn rewrite(source: &mut Source, change: impl FnOnce(&mut DocumentMut) -> bool) -> Result<bool, EditError> {
    let unreadable =
        |error: toml_edit::TomlError| EditError::Other(format!("cannot edit {}: {}", source.name, error.message()));
    let mut document: DocumentMut = source.text.replace("\r\n", "\n").parse().map_err(unreadable)?;
    if !change(&mut document) {
        return Ok(false);
    }
    // An included file of no bytes would look half saved.
    let text = Some(document.to_string()).filter(|text| !text.is_empty()).unwrap_or("\n".into());
    source.text = if source.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text }.into();
    Ok(true)
}

/// Through any symlink, and keeping the owner, the mode and a byte-order mark.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    let Ok(path) = path.canonicalize() else { return File::create_new(path)?.write_all(text.as_bytes()) };
    let old = File::options().read(true).append(true).open(&path)?;
    let (meta, mut opening) = (old.metadata()?, [0; 3]);
    let mark = if std::os::unix::fs::FileExt::read_exact_at(&old, &mut opening, 0).is_ok() && opening == MARK {
        MARK
    } else {
        b""
    };
    let draft = path.with_file_name(format!(".procman-{:x}.tmp", fastrand::u64(..)));
    let write = || {
        let mut file = File::create_new(&draft)?;
        file.set_permissions(meta.permissions())?;
        // Only root can give a file away.
        let _ = std::os::unix::fs::fchown(&file, Some(meta.uid()), Some(meta.gid()));
        file.write_all(&[mark, text.as_bytes()].concat())?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}
