use super::{Mode, Site};
use crate::plan::Scope;

fn argv(site: &Site, keys: &str) -> Vec<String> {
    let app = site.app(keys);
    app.launch.argv(app.identity(1))
}

#[test]
fn plain_words_need_no_shell() {
    let site = Site::new();
    assert_eq!(argv(&site, r#"command = '''cat 'a $b' "c d" e\ f '' # note'''"#), ["cat", "a $b", "c d", "e f", ""]);
    assert_eq!(argv(&site, "command = '''\nexec cat \\\n  x;\n'''"), ["cat", "x"]);
    assert_eq!(argv(&site, "command = ['cat', '${PROCMAN_INSTANCE}', '$x']\nargs = 5"), ["cat", "1", "$x", "5"]);
}

#[test]
fn a_shell_stays_only_where_it_must() {
    let site = Site::new();
    for (command, script, scope) in [
        ("cat $F", "exec  cat $F", Scope::Main),
        ("A=1 B='x y' cat *.txt 2>&1", "A=1 B='x y' exec  cat *.txt 2>&1", Scope::Main),
        ("cat \"$(ls | head -1)\"", "exec  cat \"$(ls | head -1)\"", Scope::Main),
        (">out cat ~", ">out exec  cat ~", Scope::Main),
        ("cat a | sort", "cat a | sort", Scope::Tree),
        ("cd x && cat a", "cd x && cat a", Scope::Tree),
        ("exit 1", "exit 1", Scope::Tree),
        ("cat a\ncat b", "cat a\ncat b", Scope::Tree),
        ("cat <<E\nit's\nE", "cat <<E\nit's\nE", Scope::Tree),
    ] {
        let app = site.app(&format!("command = '''{command}'''"));
        assert_eq!(app.launch.argv(app.identity(0)), ["/bin/sh", "-c", script]);
        assert_eq!(app.stop.scope, scope, "{command}");
    }
}

#[test]
fn args_are_arguments_whatever_ends_the_command() {
    let site = Site::new();
    for ending in ["", " # note", ";", "\n", " ; # it's\n\n# more\n", " 2>&1"] {
        let argv = argv(&site, &format!("command = ''':; printf '<%s>'{ending} '''\nargs = ['a b', '$c;']"));
        let output = std::process::Command::new(&argv[0]).args(&argv[1..]).output().unwrap();
        assert_eq!(output.stdout, b"<a b><$c;>", "{ending:?}");
    }
    site.assert_refused("command = 'while :; do :; done'\nargs = 'x'", "cannot follow");
    site.assert_refused("command = 'cat &'\nargs = 'x'", "cannot follow");
}

#[test]
fn the_interpreter_is_guessed() {
    let site = Site::new();
    site.file("job.py", "#!/bin/python2").file("b.sh", "#!/bin/bash").file("my app.js", "");
    site.executable("own.py", "#!/bin/sh").executable("bare", "echo").executable("bin/tool.js", "");
    assert_eq!(argv(&site, "command = 'job.py -v'"), ["python3", "job.py", "-v"]);
    assert_eq!(argv(&site, "command = 'not-yet.rb'"), ["ruby", "not-yet.rb"]);
    assert_eq!(argv(&site, "command = 'b.sh'"), ["bash", "b.sh"]);
    assert_eq!(argv(&site, "command = 'own.py'"), ["./own.py"]);
    assert_eq!(argv(&site, "command = 'bare'"), ["sh", "bare"]);
    assert_eq!(argv(&site, "command = 'job.py'\ninterpreter = 'None'"), ["./job.py"]);
    assert_eq!(argv(&site, "command = 'tool.js'\nenv.PATH = 'bin'"), ["tool.js"]);
    assert_eq!(argv(&site, "command = 'test'\ninterpreter = 'sh -e'"), ["sh", "-e", "test"]);
    assert_eq!(argv(&site, "command = '\"my app.js\" $X'")[2], "exec node \"my app.js\" $X");
    assert_eq!(argv(&site, "command = 'own.py | cat'")[2], "./own.py | cat");
}

#[test]
fn folders_are_resolved_but_not_the_file_itself() {
    let site = Site::new();
    site.file("v1/app.py", "").file("v1/venv/pyvenv.cfg", "").file("tools/keep", "");
    site.link("current", "v1").link("v1/venv/bin", "../../tools").link("tools/python", "/bin/sh");
    assert_eq!(
        argv(&site, "command = 'current/app.py'\ninterpreter = 'current/venv/bin/python'"),
        [site.path("v1/venv/bin/python"), site.path("v1/app.py")]
    );
    let app = site.app("cwd = 'current/shard-${PROCMAN_INSTANCE}'");
    assert_eq!(app.launch.cwd.render(app.identity(1)), site.path("v1/shard-1"));
}

#[test]
fn check_says_what_would_not_start() {
    let site = Site::new();
    site.file("data", "").executable("dos", "#!/bin/sh\r\n").executable("lost", "#!/no/such/shell\n");
    for (keys, words) in [
        ("command = 'nope'", "cannot find the program `nope`"),
        ("command = 'data'", "chmod +x"),
        ("command = 'dos'", "Windows line ending"),
        ("command = 'lost'", "`/no/such/shell`"),
        ("command = 'x.sh'", "cannot find the script"),
        ("command = 'data'\ninterpreter = 'nope'", "cannot find the program `nope`"),
        ("cwd = 'nope'", "does not exist"),
    ] {
        site.assert_refused(keys, words);
        assert_eq!(site.load_app(keys, Mode::Run).unwrap().plan.apps[0].launch.obstacle, None);
    }
    site.assert_refused("command = ' # nothing'", "is empty");
    site.assert_refused("command = []", "is empty");
    site.assert_refused("command = 'cat \"a'", "never closed");
    site.assert_refused("command = \"cat \\u0000i\"", "NUL");
}

#[test]
fn the_shown_command_holds_no_value() {
    let app = Site::new().app("command = 'KEY=secret cat a=b'\nargs = ['${A}', 'x y']\nenv.A = 'secret'");
    assert_eq!(app.shown_command, "KEY=*** cat a=b ${A} 'x y'");
}
