//! `logs` and `events`.

use crate::support::*;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

const PROCMAN: &str = env!("CARGO_BIN_EXE_procman");
const RAW: &str = "[apps.web]\ncommand = 'sleep 600'\nstdout = 'logs/deep/web.log'\n";
const RAW_LOG: &str = "logs/deep/web.log";

/// Its output goes to the file `seen`.
fn follow<'a>(site: &'a Site, args: &str) -> Procman<'a> {
    let seen = File::create(site.path("seen")).unwrap();
    Procman::unchecked(site, site.program(PROCMAN).args(args.split(' ')).stdout(seen))
}

fn append(site: &Site, name: &str, text: &str) {
    File::options().append(true).open(site.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn logs_are_merged_by_time_with_no_supervisor() {
    let site = Site::new(
        "[defaults]\ncommand = 'sleep 600'\n\
         [apps.web]\ninstances = 2\nstdout = 'web.log'\nlog.format = 'time'\n\
         [apps.mail]\nstdout = 'mail.log'\nlog.format = 'json'\n",
    );
    let [one, two, three] =
        ["01.000Z web.0 stdout | one", "02.000Z mail.0 stderr | two", "03.000Z web.1 stdout | three"]
            .map(|rest| format!("2020-01-01T00:00:{rest}\n"));
    site.write("web.log.1", &one);
    site.write("web.log", &three);
    site.write(
        "mail.log",
        r#"{"time":"2020-01-01T00:00:02.000Z","app":"mail","instance":0,"stream":"stderr","message":"two"}"#,
    );
    assert_eq!(site.ok("logs"), format!("{one}{two}{three}"));
    assert_eq!(site.ok("logs -n 2"), format!("{two}{three}"));
    assert_eq!(site.ok("logs web.0"), one);
    assert_eq!(site.ok("logs --since 1h"), "");
    assert_eq!(site.ok("logs --since 2020-01-01T00:00:02.000Z"), format!("{two}{three}"));
    assert_eq!(site.ok("logs mail --since 900y"), two);
    assert_contains(&site.fails("logs wbe"), "no app is called `wbe`");
}

#[test]
fn what_cannot_be_shown_as_asked_is_named() {
    let site = Site::new(&format!("{RAW}[apps.quiet]\ncommand = 'sleep 600'\nstdout = '/dev/null'\n"));
    site.write(RAW_LOG, "one\ntwo");
    let outcome = site.run("logs --since 1s");
    assert_eq!(outcome.stdout, "web | one\nweb | two\n");
    assert_contains(&outcome.stderr, "--since cannot apply to");
    assert_contains(&outcome.stderr, "quiet writes to /dev/null, which cannot be read back");
}

#[test]
fn the_end_of_a_huge_file_is_read_without_the_rest() {
    let site = Site::new(RAW);
    site.write(RAW_LOG, "");
    File::options().write(true).open(site.path(RAW_LOG)).unwrap().write_all_at(b"\none\ntwo\n", 1 << 40).unwrap();
    assert_eq!(site.ok("logs -n 2"), "web | one\nweb | two\n");
}

#[test]
fn following_survives_what_happens_to_the_file() {
    let site = Site::new(RAW);
    let _follower = follow(&site, "logs -f");
    site.write(RAW_LOG, "appeared\nhalf");
    site.wait_for_text("seen", "appeared");
    append(&site, RAW_LOG, " and half\n");
    site.wait_for_text("seen", "and half");
    site.write(RAW_LOG, "truncated, and longer than it was before\n");
    site.wait_for_text("seen", "before");
    fs::rename(site.path(RAW_LOG), site.path("moved")).unwrap();
    site.write(RAW_LOG, "");
    append(&site, "moved", "late\n");
    append(&site, RAW_LOG, "reopened\n");
    site.wait_for_text("seen", "reopened");
    fs::remove_dir_all(site.path("logs/deep")).unwrap();
    site.write(RAW_LOG, "again\n");
    let expected =
        ["appeared", "half and half", "truncated, and longer than it was before", "late", "reopened", "again"];
    assert_eq!(site.wait_for_text("seen", "again"), expected.map(|line| format!("web | {line}\n")).concat());
}

#[test]
fn following_shows_each_line_once_over_many_rotations() {
    let site = Site::new(
        "[apps.web]\ncommand = 'seq 20000; exec sleep 600'\nstdout = 'web.log'\nlog.max_size = '2KB'\nlog.keep = 100\n",
    );
    site.write("web.log", "0\n");
    let _follower = follow(&site, "logs -f");
    site.wait_for_text("seen", "web | 0\n");
    let _procman = site.start();
    let expected: String = (0..=20000).map(|number| format!("web | {number}\n")).collect();
    assert!(site.wait_for_text("seen", "web | 20000\n") == expected);
}

#[test]
fn a_closed_pipe_ends_an_idle_follower_quietly() {
    let site = Site::new(RAW);
    site.write(RAW_LOG, "one\n");
    let (reader, writer) = std::io::pipe().unwrap();
    let errors = Stdio::from(File::create(site.path("errors")).unwrap());
    let mut follower =
        Procman::unchecked(&site, site.program(PROCMAN).args(["logs", "-f"]).stdout(writer).stderr(errors));
    assert_eq!(BufReader::new(reader).lines().next().unwrap().unwrap(), "web | one");
    assert!(follower.wait().success());
    assert_eq!(site.read("errors"), "");
}

#[test]
fn more_logs_than_the_soft_descriptor_limit_are_read() {
    let site = Site::new("[apps.web]\ncommand = 'sleep 600'\ninstances = 200\nstdout = '${PROCMAN_INSTANCE}.log'\n");
    (0..200).for_each(|index| site.write(&format!("{index}.log"), "up\n"));
    let output = site.program("sh").args(["-c", "ulimit -Sn 64; exec \"$0\" logs", PROCMAN]).output().unwrap();
    let expected: String = (0..200).map(|index| format!("web.{index} | up\n")).collect();
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}

#[test]
fn events_show_a_crash_with_its_output_and_outlast_the_supervisor() {
    let site = Site::new(
        "[apps.web]\ncommand = 'sleep 600'\n[apps.job]\ncommand = 'echo no database; exit 3'\nrestart = 'never'\n",
    );
    let _follower = follow(&site, "events -f");
    let procman = site.start();
    site.wait_for_text("seen", "(exit code 3)\n    | no database\n");
    site.wait_for_text("seen", "web.0 started");
    drop(procman);
    assert!(!site.ok("events web").contains("job"));
    let events = site.ok("events job --json");
    let events: Vec<serde_json::Value> = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["event"] == "crash" && event["output"][0] == "no database"));
    assert_eq!(site.ok("events -n 1 --json").lines().count(), 1);
}

#[test]
fn following_takes_in_the_logs_that_a_reload_or_a_new_supervisor_brings() {
    let app = |name, keys| format!("[apps.{name}]\ncommand = 'seq -f {name}%g 100; exec sleep 600'\n{keys}\n");
    let site = Site::new(&(app("first", "") + "#more"));
    site.write("old.log", "2020-01-01T00:00:00.000Z revived.0 stdout | ancient\n");
    let procman = site.start();
    let _follower = follow(&site, "logs -f -n 100");
    site.wait_for_text("seen", "first100");
    let added = [app("timed", ""), app("raw", "stdout = 'raw${PROCMAN_INSTANCE}.log'\ninstances = 1")];
    site.edit("#more", &(added.concat() + "#more"));
    site.ok("reload");
    site.ok("scale raw 2");
    drop(procman);
    site.edit("#more", &app("revived", "stdout = 'old.log'\nlog.format = 'time'"));
    let _procman = site.start();
    for (prefix, runs) in [("timed.0 stdout | timed", 2), ("raw.1 | raw", 2), ("revived.0 stdout | revived", 1)] {
        let is_whole = || site.read("seen").matches(prefix).count() == 100 * runs;
        wait_until(&format!("each line of {prefix} is shown once"), is_whole);
    }
    assert!(!site.read("seen").contains("ancient"));
}

#[test]
fn logs_says_when_output_goes_to_the_console_alone() {
    let site = Site::empty();
    let _procman = Procman::spawn(&site, site.command("run sleep 600").stdout(Stdio::null()).stderr(Stdio::null()));
    assert_contains(&site.fails("logs"), "sleep writes to procman's console alone");
}

#[test]
fn events_of_a_deleted_app_or_instance_can_be_asked_for_by_name() {
    let site = Site::new("[defaults]\ncommand = 'sleep 600'\n[apps.old]\n[apps.web]\ninstances = 2\n[apps.other]");
    let _procman = site.start();
    site.ready_pids("web", 2);
    site.ok("delete old");
    site.ok("scale web 1");
    wait_until("the exits are told", || site.ok("events --json").matches(r#""event":"exit""#).count() == 2);
    let events = site.ok("events old web.1");
    assert_eq!(["old.0", "web.1", "web.0", "other"].map(|name| events.contains(name)), [true, true, false, false]);
    assert_contains(&site.ok("events old other"), "other.0");
    assert_contains(&site.fails("events old webb"), "did you mean `web`?");
    assert_contains(&site.fails("events web.2"), "the last instance is web.0");
}
