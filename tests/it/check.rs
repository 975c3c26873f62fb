//! `procman check`, as a user runs it.

use nix::sys::stat::Mode;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

struct Checked {
    code: Option<i32>,
    /// Both streams, with the folder's path left out.
    text: String,
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

fn check_in(folder: &TempDir, args: &[&str]) -> Checked {
    let mut command = Command::new(env!("CARGO_BIN_EXE_procman"));
    command.arg("check").args(args).current_dir(folder).env_clear();
    let output = command.env("PATH", "/usr/bin:/bin").env("INHERITED", "hunter2").output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    let prefix = format!("{}/", folder.path().canonicalize().unwrap().display());
    Checked { code: output.status.code(), text: text.replace(&prefix, "") }
}

/// The output for a file that must be refused.
fn refusal(text: &str) -> String {
    let checked = check_in(&folder(&[("apps.toml", text)]), &[]);
    assert_eq!(checked.code, Some(1), "{text}\n{}", checked.text);
    checked.text
}

#[test]
fn a_valid_file_is_summed_up_and_nothing_is_written() {
    let folder = folder(&[("site.toml", "[apps.a]\ncommand = 'sleep 1'\ninstances = 3\nstdout = 'logs/a.log'")]);
    for args in [&["site.toml"][..], &["-c", "site.toml"]] {
        let checked = check_in(&folder, args);
        assert_eq!(checked.code, Some(0));
        assert!(checked.text.ends_with("site.toml is valid: 1 app, 3 instances\n"), "{}", checked.text);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn every_problem_is_reported_at_once() {
    let output = refusal(
        r#"[defaults]
stop_timeout = 10

[apps.web]
comand = "server.js"
port = 8000
instances = 2
restart = always

[apps.worker]
command = "no-such-program --flag"
port = 8000
user = "no-such-user"
autorestart = true
log.max_size = "big"
stdout = "${LOG_FOLDER}/worker.log"
"#,
    );
    insta::assert_snapshot!(output);
}

#[test]
fn other_tools_spellings_are_translated() {
    for (text, fix) in [
        ("[[apps]]\nname = 'web'", "[apps.web]"),
        ("[[app]]\nname = 'web'", "[apps.web]"),
        ("[program:web]\ncommand=/bin/web", "[apps.web]"),
        ("[api]\ncommand = 'sleep 1'", "[apps.api]"),
        ("[apps.web]\nscript = 'app.js'", "procman uses `command`"),
        ("[apps.web]\ncommand = 'sleep 1'\nnumprocs = 2", "procman uses `instances`"),
        ("[apps.web]\ncommand = 'sleep 1'\ninclude = 'x'", "at the top of the file"),
    ] {
        let output = refusal(text);
        assert!(output.contains(fix) && !output.contains("has no command"), "{output}");
    }
}

#[test]
fn marks_of_pasting_are_named() {
    assert!(refusal("[apps.a]\ncommand = 'sleep\u{a0}1'").contains("no-break space"));
    assert!(refusal("[apps.a]\ncommand\u{a0}= 'sleep 1'").contains("special space"));
    assert!(refusal("[apps.a]\ncommand = “sleep 1”").contains("curly quotes"));
    assert!(refusal("[apps.a]\rcommand = 'sleep 1'").contains("line endings"));
}

#[test]
fn a_file_that_gives_no_apps_is_refused() {
    assert!(refusal("").contains("the file is empty"));
    assert!(refusal("# soon\n[apps]").contains("the file has no apps"));
    let folder = folder(&[]);
    nix::unistd::mkfifo(&folder.path().join("fifo"), Mode::S_IRWXU).unwrap();
    fs::File::create(folder.path().join("huge")).unwrap().set_len(1 << 40).unwrap();
    fs::write(folder.path().join("latin1"), b"\n# caf\xe9").unwrap();
    for (file, cause) in [
        ("missing", "does not exist"),
        ("fifo", "not a regular file"),
        (".", "not a regular file"),
        ("huge", "16 MB"),
        ("latin1", "line 2 is not UTF-8"),
    ] {
        let checked = check_in(&folder, &[file]);
        assert!(checked.code == Some(1) && checked.text.contains(cause), "{}", checked.text);
    }
}

#[test]
fn syntax_only_does_not_look_at_the_machine() {
    let app = "[apps.a]\ncommand = 'nope'\ncwd = 'nope'\nuser = 'nope'\nenv_file = '/nope'\nport = '${FROM_FILE}'";
    let folder = folder(&[("apps.toml", app)]);
    assert_eq!(check_in(&folder, &["--syntax-only"]).code, Some(0));
    assert_eq!(check_in(&folder, &[]).code, Some(1));
}

#[test]
fn json_gives_the_same_problems() {
    let checked = check_in(&folder(&[("apps.toml", "[apps.a]\ncommand = 'sleep 1'\nmin_uptime = 5")]), &["--json"]);
    assert_eq!(checked.code, Some(1));
    insta::assert_snapshot!(checked.text);
}

#[test]
fn env_file_mistakes_name_their_line() {
    let app = "[apps.a]\ncommand = 'sleep 1'\nenv_file = '.env'";
    let checked = check_in(&folder(&[("apps.toml", app), (".env", "A=${UNSET}\nhunter2\nB='hunter2\nC=1\n")]), &[]);
    insta::assert_snapshot!(checked.text);
}

#[test]
fn no_variable_value_is_printed() {
    for lines in [
        "env = { A = 'hunter2', B = '${UNSET}' } # was hunter2",
        "env.A = 'hunter2${UNSET}'",
        "env.A = hunter2",
        "env.A = 'a' hunter2",
        "env.A = 'x'\nenv.A = 'hunter2'",
        "env.A = \"hunter2",
        "env.A = \"one\nhunter2==\nhunter2\"",
        "env.A = \"\"\"\nhunter2\\q\n\"\"\"",
        "env.A = ['hunter2']",
        "env = ['A=hunter2']",
        "env = {\n  A = 'hunter2' 'x',\n}",
        "environment = 'A=hunter2'",
        "[apps.a.env]\ncommand = 'hunter2${UNSET}'",
        "[apps.a.env\nA = 'hunter2' x",
        "[apps.a.evn]\nA = hunter2",
        "[apps.a.env]\nA: hunter2",
        "[apps.a.env]\nexport A=hunter2",
        "[apps.b]\ncommand = 'A=hunter2 nope'",
        "[apps.b]\ncommand = \"A=\\\"x hunter2\\\" nope\"",
        "[apps.b]\ncommand = ['${INHERITED}']",
        "instances = '${INHERITED}'",
        "user = '${INHERITED}'",
        "cwd = '${INHERITED}'",
        "env_file = '${INHERITED}'",
        "interpreter = '${INHERITED}'",
    ] {
        let folder = folder(&[("apps.toml", &format!("[apps.a]\ncommand = 'sleep 1'\n{lines}\n"))]);
        for checked in [check_in(&folder, &[]), check_in(&folder, &["--json"])] {
            assert!(checked.code == Some(1) && !checked.text.contains("hunter2"), "{lines}\n{}", checked.text);
        }
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let output = refusal("[apps.\"a\\u001b[2J\"]\ncommand = \"\\u009bx\"\n\"\\u0007\" = 1\ncwd = '\u{1b}]0;x'");
    assert!(!output.contains(|c: char| c.is_control() && c != '\n'), "{output:?}");
}
