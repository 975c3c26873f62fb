//! Builds the manuals from the code, and fails when the files differ.
//! `UPDATE_DOCS=1 cargo test --test it manual` rewrites them.

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Inline, Roff, bold, roman};
use procman::cli::args::Cli;
use procman::config::keys::{KEYS, Key, Section};
use std::path::Path;
use std::{env, fs, io};

/// Fixed, so that the pages do not change by themselves.
const DATE: &str = "2026-01-01";
const BY_HAND: &str = ".\\\" Edit by hand from here on.";

#[test]
fn the_command_page_matches_the_arguments() {
    let page = read("man/procman.1");
    assert_current("man/procman.1", &(command_page() + &page[page.find(BY_HAND).unwrap()..]));
}

#[test]
fn the_file_page_and_the_guide_match_the_keys() {
    let guide = read("docs/configuration.md");
    let (before, rest) = guide.split_at(guide.find("<!-- Generated").unwrap());
    let (notice, after) = (rest.lines().next().unwrap(), &rest[rest.find("<!-- End").unwrap()..]);
    assert_current("docs/configuration.md", &format!("{before}{notice}\n\n{}{after}", key_tables()));
    assert_current("man/procman.toml.5", &file_page(before, after));
}

fn read(file: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap()
}

fn assert_current(file: &str, expected: &str) {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join(file), expected).unwrap();
    }
    assert!(read(file) == expected, "{file} is out of date: run `UPDATE_DOCS=1 cargo test --test it manual`");
}

fn title(name: &str, section: u8) -> String {
    format!(".TH {name} {section} {DATE} \"procman {}\"\n", env!("CARGO_PKG_VERSION"))
}

fn command_page() -> String {
    let mut procman = Cli::command().disable_help_subcommand(true);
    procman.build();
    let parts = [
        ("NAME", Man::render_name_section as Part),
        ("SYNOPSIS", Man::render_synopsis_section),
        ("DESCRIPTION", Man::render_description_section),
        ("OPTIONS", Man::render_options_section),
    ];
    let sections = parts.map(|(heading, part)| format!(".SH {heading}\n{}", body(&procman, part))).concat();
    tidy(&format!("{}{sections}.SH COMMANDS\n{}", title("PROCMAN", 1), subcommands(&procman)))
}

fn subcommands(parent: &Command) -> String {
    let mut text = String::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        // The options that every command takes are described once, above.
        let own = command.clone().mut_args(|arg| {
            let is_shared = arg.is_global_set() || arg.get_id() == "help";
            if is_shared { arg.hide(true) } else { arg }
        });
        let name = command.get_bin_name().unwrap().trim_start_matches("procman ");
        text += &format!(".SS {name}\n{}", body(&own, Man::render_synopsis_section));
        text += &format!(".PP\n{}", body(&own, Man::render_description_section));
        let aliases: Vec<_> = command.get_visible_aliases().map(|alias| format!("`{alias}`")).collect();
        if !aliases.is_empty() {
            text += &Roff::new().control("PP", []).text(inlines(&format!("Also: {}.", aliases.join(", ")))).to_roff();
        }
        text += &body(&own, Man::render_options_section);
        text += &subcommands(command);
    }
    text
}

type Part = fn(&Man, &mut dyn io::Write) -> io::Result<()>;

/// One of clap_mangen's sections, less its heading.
fn body(command: &Command, part: Part) -> String {
    let mut bytes = Vec::new();
    part(&Man::new(command.clone()), &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap().split_inclusive('\n').filter(|line| !line.starts_with(".SH")).collect()
}

/// Leaves out or rewrites what `mandoc -Tlint` objects to.
fn tidy(page: &str) -> String {
    let mut tidied = String::new();
    let (mut is_verbatim, mut previous) = (false, "");
    // The roff crate defines an apostrophe before each piece that it renders.
    let page = page.replace("\\*(Aq", "\\(aq");
    for line in page.lines().map(str::trim_end).filter(|line| !line.contains(" .ds Aq ")) {
        is_verbatim = (is_verbatim || line == ".EX") && line != ".EE";
        if is_verbatim || (line.starts_with('.') && line != ".PP") || previous == ".TP" {
            tidied += &format!("{line}\n");
        } else if line.is_empty() {
            tidied += ".sp\n";
        } else if line != ".PP" || !(previous.starts_with(".SH") || previous.starts_with(".SS")) {
            tidied += &wrap(line);
        }
        previous = line;
    }
    tidied.replace(".sp\n.TP", ".TP").replace(".br\n.sp\n", ".sp\n").replace(".sp\n.br\n", ".sp\n")
}

fn wrap(line: &str) -> String {
    const WIDTH: usize = 78;
    let mut lines: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        match lines.last_mut() {
            Some(last) if last.len() + word.len() < WIDTH => *last += &format!(" {word}"),
            Some(_) if word.starts_with(['.', '\'']) => lines.push(format!("\\&{word}")),
            _ => lines.push(word.into()),
        }
    }
    lines.join("\n") + "\n"
}

fn keys_of(section: Section) -> impl Iterator<Item = &'static Key> {
    KEYS.iter().filter(move |key| key.section == section)
}

fn key_tables() -> String {
    let row =
        |key: &Key| format!("| `{}` | {} | {} | {} |\n", key.name, key.kind.describe(), key.default, key.description);
    let table = |section: Section| {
        let rows: String = keys_of(section).map(row).collect();
        format!("### {}\n\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n{rows}\n", section.title())
    };
    Section::ALL.map(table).concat()
}

/// The guide's prose, around the keys.
fn file_page(before: &str, after: &str) -> String {
    let mut roff = Roff::new();
    roff.control("SH", ["NAME"]).text([roman("procman.toml - the file that tells procman what to run")]);
    prose(&mut roff, before);
    for section in Section::ALL {
        roff.control("SS", [section.title()]);
        for key in keys_of(section) {
            roff.control("TP", []).text([bold(key.name)]).text(inlines(key.description)).control("br", []);
            roff.text(inlines(&format!("Takes {}. Default: {}.", key.kind.describe(), key.default)));
        }
    }
    prose(&mut roff, after);
    roff.control("SH", ["SEE ALSO"]).text([bold("procman"), roman("(1)")]);
    let notice = ".\\\" Generated from docs/configuration.md and src/config/keys/table.rs.\n";
    tidy(&format!("{notice}{}{}", title("PROCMAN.TOML", 5), roff.render()))
}

/// Knows the Markdown that the guide uses: headings, paragraphs, lists and code.
fn prose(roff: &mut Roff, markdown: &str) {
    for (index, part) in markdown.split("```").enumerate() {
        if index % 2 == 1 {
            roff.control("PP", []).control("RS", ["4"]).control("EX", []);
            part.lines().skip(1).for_each(|line| _ = roff.text([roman(line)]));
            roff.control("EE", []).control("RE", []);
            continue;
        }
        for block in part.split("\n\n").map(str::trim).filter(|block| !block.is_empty()) {
            match block.split_once(' ') {
                Some(("<!--", _)) => {}
                Some(("#", _)) => _ = roff.control("SH", ["DESCRIPTION"]),
                Some(("##", heading)) => _ = roff.control("SH", [heading.to_uppercase().as_str()]),
                Some(("###", heading)) => _ = roff.control("SS", [heading]),
                Some(("-", items)) => {
                    items.split("\n- ").for_each(|item| _ = roff.control("IP", ["\\(bu", "2"]).text(inlines(item)));
                }
                _ => _ = roff.control("PP", []).text(inlines(block)),
            }
        }
    }
}

/// What is between backticks becomes bold.
fn inlines(text: &str) -> Vec<Inline> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    text.split('`').enumerate().map(|(index, part)| if index % 2 == 1 { bold(part) } else { roman(part) }).collect()
}
