//! supervisord's files: the sections, and what programs get from those around them.

mod ini;
mod logs;
mod order;
mod percent;
mod program;
mod reader;
mod words;

use super::draft::Draft;
use super::folder::Folder;
use super::refusal::{Result, Spot, quoted};
use super::settings::{FLAG, Type};

use ini::Section;
use percent::Scope;
use reader::Reader;
use std::collections::{HashMap, HashSet};
use std::path::Path;

const PRIORITY: Type<i64> = Type(|text| text.trim().parse().ok(), "a whole number");
const USUAL_PRIORITY: i64 = 999;

/// What `[supervisord]` passes on to every program.
struct Inherited {
    folder: Folder,
    environment: Vec<(String, String)>,
    user: Option<String>,
    umask: Option<String>,
}

#[derive(Clone)]
struct Group<'a> {
    name: &'a str,
    priority: i64,
}

pub fn read(path: &Path, text: &str, folder: &Folder) -> Result<Draft> {
    let mut draft = Draft::default();
    let sections = ini::read(path, text, folder, &mut draft)?;
    let scope = Scope::new("");

    let daemon = sections.iter().find(|section| section.kind == "supervisord");
    let inherited = inherited(daemon.map_or_default(|daemon| Reader::new(daemon, &scope)), folder, &mut draft)?;
    let scope = scope.with_variables(&inherited.environment);
    let reader = |section: &Section| Reader::new(section, &scope);
    let programs: HashSet<&str> =
        sections.iter().filter(|section| section.kind == "program").map(|section| section.name.as_str()).collect();
    let mut groups = HashMap::new();
    for section in sections.iter().filter(|section| section.kind == "group") {
        let mut reader = reader(section);
        let group =
            Group { name: &section.name, priority: reader.get("priority", PRIORITY)?.unwrap_or(USUAL_PRIORITY) };
        let members = reader.marked("programs")?.unwrap_or_default();
        for member in members.split(',').map(str::trim).filter(|member| !member.is_empty()) {
            if !programs.contains(member) {
                draft.note(format!("{} lists {}, which is no program here", section.title(), quoted(member)));
            }
            groups.insert(member.to_owned(), group.clone());
        }
        draft.note(format!("{} is no target: name its apps, or a glob that matches them", section.title()));
        reader.settings.leftovers(|_| None).for_each(|note| draft.note(note));
    }
    let mut ranks = Vec::new();
    for section in &sections {
        let advice = match section.kind.as_str() {
            "program" => {
                let (reader, group) = (reader(section), groups.get(&section.name));
                let rank = program::read(&mut draft, &section.name, reader, group, &inherited)?;
                ranks.resize(draft.apps().len(), rank);
                continue;
            }
            "supervisord" | "include" | "group" => continue,
            "eventlistener" => "procman has `on_event` for alerts, and `health` and `max_memory` for checks",
            "fcgi-program" => "run it as an app under spawn-fcgi, or let it open its own socket",
            "unix_http_server" | "inet_http_server" | "supervisorctl" | "rpcinterface" => {
                "procman's commands use a socket of their own"
            }
            _ => "procman has no counterpart",
        };
        let command =
            section.settings().take("command").map(|(_, node)| format!(", which runs {},", quoted(&node.spelled())));
        draft.note(format!("{}{} is not carried over: {advice}", section.title(), command.unwrap_or_default()));
    }
    if ranks.is_empty() {
        let fix = "name the file that has them; if they are in an `[include]`, import it where those files are";
        return Spot::Whole.refuse("it has no program: there is no `[program:NAME]` section", fix);
    }
    order::link(&mut draft, &ranks);
    draft.note("without `max_restarts`, procman keeps trying with growing waits, where supervisord gives up after 3");
    draft.note("apps get PROCMAN_APP and PROCMAN_INSTANCE in place of the SUPERVISOR_* variables");
    Ok(draft)
}

fn inherited(mut reader: Reader, folder: &Folder, draft: &mut Draft) -> Result<Inherited> {
    // It changes folder only when it goes into the background.
    let stays = reader.get("nodaemon", FLAG)? == Some(true);
    let directory = if stays { None } else { reader.marked("directory")? };
    let inherited = Inherited {
        folder: directory.map_or(folder.clone(), |directory| folder.enter(&directory)),
        environment: reader.environment()?,
        user: reader.marked("user")?,
        umask: reader.marked("umask")?,
    };
    let advice = |key: &str| match key {
        "logfile" => Some("`log_file` under `[procman]` names procman's own log"),
        "pidfile" => Some("set `pid_file` under `[procman]` if something reads it"),
        "minfds" | "minprocs" => Some("set `limits` on the apps that need it"),
        "directory" => Some("supervisord ignores it with `nodaemon`"),
        _ => Some("it is about supervisord itself"),
    };
    reader.settings.leftovers(advice).for_each(|note| draft.note(note));
    Ok(inherited)
}
