//! Walks the file and its includes.

use super::app::{self, Context};
use super::claims::Claims;
use super::environment::EnvFiles;
use super::fields::{Field, Fields};
use super::findings::{FileId, Findings, Format, Place, fault};
use super::keys::Table;
use super::machine::Machine;
use super::reader::{Reader, Text};
use super::sources::{self, MAX_BYTES, Source, Sources};
use super::{Loaded, Mode, Origins, Problems, Survey, suggest};
use crate::plan::{Plan, Settings};
use std::cell::RefCell;
use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::de::DeTable;

const MAX_INCLUDE_DEPTH: usize = 8;

pub struct Loader {
    machine: Machine,
    findings: Findings,
    env_files: EnvFiles,
    allows_no_apps: bool,
    /// The apps to read, if not all.
    only: Option<HashSet<String>>,
    origins: RefCell<Vec<Origins>>,
}

/// What grows as files are read.
#[derive(Default)]
struct Progress {
    plan: Plan,
    sources: Sources,
    bytes: u64,
    claims: Claims,
    /// The real paths of the files that are being read, outermost first.
    open: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
}

/// What included files take from the main one.
struct Main<'a> {
    defaults: &'a Fields<'a>,
    folder: &'a Path,
    /// The includes are stored texts, so `include` is not followed.
    is_replay: bool,
}

impl Loader {
    pub fn new(mode: Mode) -> Self {
        Self {
            machine: Machine::new(mode),
            findings: Findings::default(),
            env_files: EnvFiles::default(),
            allows_no_apps: false,
            only: None,
            origins: RefCell::default(),
        }
    }

    pub fn allowing_no_apps(self) -> Self {
        Self { allows_no_apps: true, ..self }
    }

    pub fn reading_only(self, only: Option<HashSet<String>>) -> Self {
        Self { allows_no_apps: only.is_some(), only, ..self }
    }

    pub fn for_image(mut self) -> Self {
        self.machine.is_for_image = true;
        self
    }

    pub fn survey(self, path: &Path) -> Result<Survey, Problems> {
        let Loaded { plan, warnings, .. } = self.load(path)?;
        Ok(Survey { plan, warnings, borrowed: self.machine.borrowed.take(), origins: self.origins.take() })
    }

    pub fn load(&self, path: &Path) -> Result<Loaded, Problems> {
        let name = path.display().to_string();
        match sources::read_text(path, MAX_BYTES) {
            Ok(text) => self.main_file(&Source { path: path.into(), name, text }, None),
            Err(error) => {
                let file = self.findings.add_file(name, "".into(), Format::Toml);
                self.findings.error(file.whole(), sources::unreadable("the file", &error));
                Err(self.findings.to_problems())
            }
        }
    }

    pub fn replay(&self, sources: &Sources) -> Result<Loaded, Problems> {
        let nothing = Source { path: PathBuf::new(), name: String::new(), text: "".into() };
        let (main, includes) = sources.files.split_first().unwrap_or((&nothing, &[]));
        self.main_file(main, Some(includes))
    }

    fn main_file(&self, source: &Source, stored_includes: Option<&[Source]>) -> Result<Loaded, Problems> {
        let mut progress = Progress::default();
        let document = self.parse(source);
        let top = document.fields(&self.findings);
        let defaults = self.table(&top, "defaults", Table::App);
        let main = Main { defaults: &defaults, folder: folder_of(source), is_replay: stored_includes.is_some() };
        progress.plan.settings = self.settings(&self.table(&top, "procman", Table::Procman), main.folder);
        self.contents(&document, &top, &main, &mut progress);
        for source in stored_includes.unwrap_or_default() {
            self.included_file(source, &main, &mut progress);
        }

        let Progress { mut plan, sources, claims, .. } = progress;
        if self.only.is_none() {
            super::relations::check_dependencies(&plan.apps, &claims.dependency_places, &self.findings);
        }
        if plan.apps.is_empty() && !self.allows_no_apps && !self.findings.has_errors() {
            let cause = if source.text.trim().is_empty() { "the file is empty" } else { "the file has no apps" };
            self.findings.error(document.file.whole(), fault(cause, suggest::APP_TABLE));
        }
        plan.apps.shrink_to_fit();
        let problems = self.findings.to_problems();
        if self.findings.has_errors() { Err(problems) } else { Ok(Loaded { plan, sources, warnings: problems }) }
    }

    fn included_file(&self, source: &Source, main: &Main, progress: &mut Progress) {
        let document = self.parse(source);
        let top = document.fields(&self.findings);
        for field in ["defaults", "procman"].into_iter().filter_map(|name| top.get(name)) {
            let cause = format!("an included file cannot hold `[{}]`", field.key.name);
            self.findings.error(field.place, fault(cause, "move it to the main file"));
        }
        // An editor may be halfway through saving it, and its apps must not stop for that.
        if source.text.is_empty() && source.path != Path::new("/dev/null") {
            self.findings.error(document.file.whole(), fault("the file is empty", "delete it, or put a comment in it"));
        }
        self.contents(&document, &top, main, progress);
    }

    fn parse<'a>(&self, source: &'a Source) -> Document<'a> {
        let text = &*source.text;
        let file = self.findings.add_file(source.name.clone(), source.text.clone(), Format::Toml);
        let (table, errors) = DeTable::parse_recoverable(text);
        let is_ini = !errors.is_empty() && text.contains("[program:");
        for error in &errors {
            let rest = error.span().and_then(|span| text.get(span.start..)).unwrap_or_default();
            let fault = fault(
                format!("invalid TOML: {}", error.message().trim_end_matches(", expected nothing")),
                suggest::syntax_fix(error.message(), rest, is_ini),
            );
            self.findings.syntax_error(error.span().map_or(file.whole(), |span| file.at(span)), fault);
        }
        Document { source, file, table: table.into_inner(), is_damaged: !errors.is_empty() }
    }

    fn table<'a>(&self, top: &Fields<'a>, name: &str, table: Table) -> Fields<'a> {
        let Some(field) = top.get(name) else { return Fields::default() };
        let Some(entries) = field.value.as_table() else {
            self.findings.error(field.place, fault(format!("`{name}` is not a table"), format!("write `[{name}]`")));
            return Fields::default();
        };
        Fields::collect(entries, table, field.place.file, &self.findings)
    }

    fn settings(&self, fields: &Fields, folder: &Path) -> Settings {
        let reader = Reader::new(fields, None, &self.machine, &self.findings);
        let path = |name| Some(folder.join(reader.path(&reader.field(name)?)?.value));
        let address = |text: &str| {
            let on_loopback = |port: NonZeroU16| SocketAddr::from((Ipv4Addr::LOCALHOST, port.get()));
            text.parse().ok().or_else(|| text.trim_prefix("localhost:").parse().ok().map(on_loopback))
        };
        Settings { pid_file: path("pid_file"), log_file: path("log_file"), metrics: reader.value("metrics", address) }
    }

    /// The file's apps, then those of its includes.
    fn contents(&self, document: &Document, top: &Fields, main: &Main, progress: &mut Progress) {
        let Document { source, file, is_damaged, .. } = *document;
        progress.sources.files.push(source.clone());
        progress.bytes += source.text.len() as u64;
        let context = Context {
            machine: &self.machine,
            findings: &self.findings,
            env_files: &self.env_files,
            defaults: main.defaults,
            file,
            folder: folder_of(source),
            main_folder: main.folder,
            is_damaged,
            origins: &self.origins,
        };
        if let Some(apps) = top.get("apps") {
            self.apps(&apps, &context, progress);
        }
        let Some(include) = top.get("include").filter(|_| !main.is_replay) else { return };
        let reader = Reader::new(top, None, &self.machine, &self.findings);
        progress.open.push(identity(&source.path));
        for pattern in include.items().iter().filter_map(|item| reader.path(item)) {
            for path in matches(&reader, context.folder, &pattern, &source.path).unwrap_or_default() {
                self.include(path, &pattern, main, progress);
            }
        }
        progress.open.pop();
    }

    fn apps(&self, apps: &Field, context: &Context, progress: &mut Progress) {
        let Some(members) = apps.members() else {
            let cause =
                if apps.value.is_array() { "apps are named tables, not a list" } else { "`apps` is not a table" };
            return self.findings.error(apps.place, fault(cause, suggest::APP_TABLE));
        };
        let wanted = members.iter().filter(|member| self.only.as_ref().is_none_or(|only| only.contains(member.name)));
        let read = wanted.filter_map(|member| app::read(member, context, &mut progress.claims));
        progress.plan.apps.extend(read.map(Arc::new));
    }

    fn include(&self, path: PathBuf, pattern: &Text, main: &Main, progress: &mut Progress) {
        let name = match (pattern.spelled.contains("${"), is_glob(pattern)) {
            (false, _) => path.display().to_string(),
            (true, false) => pattern.spelled.clone(),
            (true, true) => format!("{} ({})", pattern.spelled, path.file_name().unwrap_or_default().display()),
        };
        let refuse = |place: Place, cause: String, fix| self.findings.error(place, fault(cause, fix));
        let real = identity(&path);
        if progress.open.contains(&real) {
            return refuse(pattern.place, format!("{name} ends up including itself"), "remove one of the includes");
        }
        if progress.open.len() > MAX_INCLUDE_DEPTH {
            let cause = format!("includes go deeper than the limit of {MAX_INCLUDE_DEPTH}");
            return refuse(pattern.place, cause, "include this from a file nearer the main one");
        }
        // Two patterns may well match one file.
        if !progress.seen.insert(real) {
            return;
        }
        match sources::read_text(&path, MAX_BYTES.saturating_sub(progress.bytes)) {
            Ok(text) => self.included_file(&Source { path, name, text }, main, progress),
            Err(error) => self.findings.error(pattern.place, sources::unreadable(&name, &error)),
        }
    }
}

struct Document<'a> {
    source: &'a Source,
    file: FileId,
    table: DeTable<'a>,
    is_damaged: bool,
}

impl Document<'_> {
    fn fields(&self, findings: &Findings) -> Fields<'_> {
        Fields::collect(&self.table, Table::Top, self.file, findings)
    }
}

fn folder_of(source: &Source) -> &Path {
    source.path.parent().unwrap_or(Path::new("/"))
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn is_glob(pattern: &Text) -> bool {
    pattern.value.contains(['*', '?', '['])
}

/// In order of name. A glob skips hidden files, where editors keep their copies, and the file that holds it.
fn matches(reader: &Reader, folder: &Path, pattern: &Text, holder: &Path) -> Option<Vec<PathBuf>> {
    if !is_glob(pattern) {
        return Some(vec![folder.join(&pattern.value)]);
    }
    let folder = glob::Pattern::escape(&reader.path_text(folder, pattern.place)?);
    let whole = reader.path_text(&Path::new(&folder).join(&pattern.value), pattern.place)?;
    let found = match glob::glob(&whole) {
        Ok(found) => found.collect::<Result<Vec<_>, _>>(),
        Err(error) => {
            let fix = "use `*`, `?`, `[a-z]`, or `**` as a whole folder name";
            return reader.fail(pattern.place, fault(format!("invalid glob: {}", error.msg), fix));
        }
    };
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let wants_hidden = is_hidden(pattern.value.as_ref());
    match found {
        Ok(paths) => {
            Some(paths.into_iter().filter(|path| path != holder && (wants_hidden || !is_hidden(path))).collect())
        }
        Err(error) => reader.fail(pattern.place, sources::unreadable("a folder of this glob", error.error())),
    }
}
