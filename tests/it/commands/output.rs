//! What commands print, to a file, a terminal and a closed pipe.

use super::sleepers;
use crate::support::*;
use nix::pty::{Winsize, openpty};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};

/// Without the site's path, the table's spacing, and figures that vary.
fn steady(site: &Site, text: &str) -> String {
    let place = site.path("home").read_dir().unwrap().next().unwrap().unwrap().path();
    let text = text
        .replace(place.to_str().unwrap(), "[place]")
        .replace(site.path("x").parent().unwrap().to_str().unwrap(), "[site]");
    let word = |word: &str| {
        let unit = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        match unit.trim_end_matches(':') {
            "ms" | "s" | "m" | "h" if unit != word => "[time]".into(),
            _ => word.to_owned(),
        }
    };
    text.lines().map(|line| line.split_whitespace().map(word).collect::<Vec<_>>().join(" ") + "\n").collect()
}

fn status_on_terminal(site: &Site, no_color: &str) -> String {
    let terminal = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let mut screen = File::from(terminal.slave);
    // In a session of its own, or it would take the width of the terminal that runs the tests.
    let mut command = site.program("./fixture");
    command.args(["escape", "/usr/bin/env", "PROCMAN_HOME=home", &format!("NO_COLOR={no_color}")]);
    command.args([env!("CARGO_BIN_EXE_procman"), "status"]).stdout(screen.try_clone().unwrap());
    assert!(site.spawn(&mut command).wait().success());
    screen.write_all(b"end\n").unwrap();
    let lines = BufReader::new(File::from(terminal.master)).lines().map(Result::unwrap);
    lines.take_while(|line| line != "end").map(|line| line + "\n").collect()
}

#[test]
fn status_of_an_app_in_a_crash_loop_shows_the_cause_the_next_try_and_the_first_output() {
    let site = Site::new("[apps.a]\ncommand = 'a.sh'\nrestart_delay = '1ms'\nrestart_delay_max = '1ms'");
    site.write("a.sh", "if [ -e ran ]; then echo stale lock; exit 4; fi\n: > ran; echo disk is full; exit 3");
    assert_contains(&site.fails("start"), "a.0 failed (exit code");
    wait_until("it has looped", || site.instance("a").restarts > 6);
    site.edit("1ms", "1h");
    site.run("reload");
    wait_until("it waits", || {
        site.instance("a").detail.is_some_and(|detail| detail.contains("next try in") && !detail.contains("ms:"))
    });
    let restarts = site.instance("a").restarts;
    insta::assert_snapshot!(steady(&site, &site.ok("status a")).replace(&format!("- {restarts} -"), "- [count] -"));
    assert_eq!(site.fails("status --check"), "error: not up: a\n");
}

#[test]
fn commands_say_each_step_when_there_is_no_terminal() {
    let site = Site::new(&sleepers(&["web", "mail"]));
    site.ok("start");
    let mut transcript = String::new();
    for args in
        ["stop web", "start web", "scale mail 0", "stopall", "status", "stop wep", "delete mail", "shutdown", "pid"]
    {
        let Outcome { code, stdout, stderr } = site.run(args);
        let lines = stderr
            .lines()
            .map(|line| line.split_once(", pid ").map_or(line.into(), |(start, _)| format!("{start}, pid [pid]")));
        transcript += &format!(
            "$ procman {args}\n{stdout}{}exit {}\n\n",
            String::from_iter(lines.map(|line| line + "\n")),
            code.unwrap()
        );
    }
    insta::assert_snapshot!(steady(&site, &transcript));
}

#[test]
fn an_apps_output_cannot_act_on_the_terminal() {
    let site = Site::new("[apps.a]\ncommand = 'a.sh'\nrestart = 'never'\nautostart = false");
    site.write(
        "a.sh",
        r"printf '\033[2J\033[31mred\033[0m\033]0;title\007\r\010\302\233\377\342\200\256end\n'; exit 1",
    );
    for text in [site.fails("start a"), site.ok("status a")] {
        assert!(text.contains("| red") && text.contains("end"), "{text:?}");
        assert!(!text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{text:?}");
    }
}

#[test]
fn a_terminal_gets_colour_unless_refused_and_a_table_that_fits() {
    const NAME: &str = "a-name-that-leaves-no-room";
    let site = Site::new(&(sleepers(&[NAME]) + "autostart = false")).with_fixture();
    let _procman = site.start();
    assert_contains(&status_on_terminal(&site, ""), "\x1b[");
    insta::assert_snapshot!(status_on_terminal(&site, "1"));
    assert!(!site.ok("status").contains('\x1b'));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let site = Site::new(&sleepers(&["web"]));
    let _procman = site.start();
    for args in ["status", "status --json", "plan", "pid", "check", "--help"] {
        let (_, writer) = std::io::pipe().unwrap();
        let errors = File::create(site.path("errors")).unwrap();
        site.spawn(site.command(args).stdout(writer).stderr(errors)).wait();
        assert_eq!(site.read("errors"), "", "{args}");
    }
}
