use super::{Mode, Site, variable};

#[test]
fn each_layer_sees_the_one_before() {
    let site = Site::new();
    site.file("one", "PATH=${PATH}:one\nA=1").file("two", "PATH=${PATH}:two${A}\nA=2");
    let app = site.app(
        "env_file = ['one', 'two']\nenv.PATH = '${PATH}:app'\nenv.HOST = 'app'
        [defaults.env]\nPATH = '${PATH}:defaults'\nHOST = 'defaults'\nURL = '//${HOST}/${A}'",
    );
    assert_eq!(variable(&app, "PATH"), std::env::var("PATH").unwrap() + ":one:two1:defaults:app");
    assert_eq!(variable(&app, "URL"), "//app/2");
    let names: Vec<_> = app.launch.env.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["A", "HOST", "PATH", "URL"]);
}

#[test]
fn instances_see_their_own_variables() {
    let site = Site::new();
    site.file(".env", "PORT=7000\nURL=:${PORT}");
    let keys = "env_file = '.env'\nport = '${PORT}'\nenv.ID = '${PROCMAN_APP}.${PROCMAN_INSTANCE}'";
    let app = site.app(&format!("{keys}\nport_mode = 'increment'"));
    assert_eq!([variable(&app, "ID"), variable(&app, "URL")], ["a.1", ":7001"]);
    assert_eq!(variable(&site.app(keys), "URL"), ":7000");
}

#[test]
fn expansion_follows_its_rules() {
    let site = Site::new();
    for (value, expected) in [
        ("'$A $$ $'", "$A $$ $"),
        ("'$${A}'", "${A}"),
        ("'${LITERAL}'", "${A}"),
        ("'${EMPTY:-${NOT_SET:-{x}}}'", "{x}"),
        ("'${A:-${NOT_SET}}'", "a"),
        ("1.10", "1.10"),
        ("true", "true"),
    ] {
        let app = site.app(&format!("[apps.a.env]\nA = 'a'\nEMPTY = ''\nLITERAL = '$${{A}}'\nX = {value}"));
        assert_eq!(variable(&app, "X"), expected);
    }
}

#[test]
fn expansion_is_bounded() {
    let site = Site::new();
    let chain = |link: &str, length: u32| -> String {
        (0..length).map(|n| format!("env.V{n} = '{}'\n", link.replace('#', &format!("${{V{}:-x}}", n + 1)))).collect()
    };
    site.assert_refused(&chain("##", 40), "too long");
    site.assert_refused(&chain("#", 500), "more than 64");
    site.assert_refused("env.A = '${B}'\nenv.B = '${A}'", "circle");
    site.assert_refused("env.A = '${A'", "never closed");
    site.assert_refused("env.A = '${A?}'", "variable's name");
    site.assert_refused("env.A = \"\\u0000i\"", "NUL");
}

#[test]
fn env_files_give_what_their_authors_meant() {
    let site = Site::new();
    for (line, expected) in [
        ("export X=a", "a"),
        ("  X = a b  # note", "a b"),
        ("X=pa$word#1", "pa$word#1"),
        ("X=#fff", "#fff"),
        ("X= # note", ""),
        ("X=it's", "it's"),
        (r"X=C:\new", r"C:\new"),
        ("X=a==", "a=="),
        (r"X='${A} \n'", r"${A} \n"),
        (r#"X="${A} \${A} \"\n\d" # note"#, "1 ${A} \"\n\\d"),
        ("X=\"two\r\nlines\"", "two\nlines"),
        ("X=${A}${LATER:-}", "1"),
    ] {
        site.file(".env", &format!("\u{feff}A=1\r\n\r\n# note\r\n{line}\r\nLATER=2\r\n"));
        let loaded = site.load_app("env_file = ['/dev/null', '.env']", Mode::Check).unwrap();
        assert_eq!(variable(&loaded.plan.apps[0], "X"), expected);
        assert!(loaded.warnings.is_empty());
    }
}

#[test]
fn cwd_can_come_from_an_env_file_that_does_not_depend_on_it() {
    let site = Site::new();
    site.file(".env", "RELEASE=v3");
    let app = site.app(&format!("env_file = '{}'\ncwd = '${{RELEASE}}'", site.path(".env")));
    assert_eq!(app.launch.cwd.as_marked(), site.path("v3"));
}
