use super::{Mode, Site};
use crate::config::{Severity, resolve};

const APP: &str = "command = 'sleep 9'";

#[test]
fn includes_add_apps_with_their_own_folders() {
    let site = Site::new();
    site.file("d/2.toml", "[apps.c]").file("d/1.toml", "[apps.b]\ncwd = 'x'").file("d/.#1.toml", "junk");
    let main = format!("include = ['d/*.toml', 'd/1.toml', 'none/*', '*.toml']\n[defaults]\n{APP}\n[apps.z]");
    let plan = site.load(&main, Mode::Run).unwrap().plan;
    let found: Vec<_> = plan.apps.iter().map(|app| (&*app.name, app.launch.cwd.as_marked().into())).collect();
    assert_eq!(found, [("z", site.root.to_str().unwrap().into()), ("b", site.path("d/x")), ("c", site.path("d"))]);

    let plan = site.load(&format!("include = 'd/2.toml'\n[defaults]\n{APP}\ncwd = 'y'"), Mode::Run).unwrap().plan;
    assert_eq!(plan.apps[0].launch.cwd.as_marked(), site.path("y"));
}

#[test]
fn bad_includes_are_refused() {
    let site = Site::new();
    site.file("twin", &format!("[apps.a]\n{APP}")).file("loop", "include = 'apps.toml'");
    site.file("empty", "").file("shared", "[defaults]").file("9", "# the end");
    (1..9).for_each(|depth| _ = site.file(&depth.to_string(), &format!("include = '{}'", depth + 1)));
    let load = |name| site.load(&format!("include = '{name}'\n[apps.a]\n{APP}"), Mode::Run);
    assert!(load("2").is_ok());
    for (name, words) in [
        ("1", "deeper than the limit of 8"),
        ("twin", "already defined in"),
        ("loop", "including itself"),
        ("empty", "the file is empty"),
        ("shared", "cannot hold `[defaults]`"),
        ("missing", "does not exist"),
        ("a[", "invalid glob"),
    ] {
        let summary = load(name).unwrap_err().summary();
        assert!(summary.contains(words), "{summary}");
    }
}

#[test]
fn resolve_keeps_the_texts_and_looks_at_the_machine_again() {
    let site = Site::new();
    site.file("v1/.env", "A=1").file("v2/.env", "A=2").link("current", "v1");
    site.file("more", &format!("[apps.a]\n{APP}\ncwd = 'current'\nenv_file = '.env'"));
    let first = site.load("include = 'more'", Mode::Run).unwrap();
    assert_eq!(resolve(&first.sources, None).unwrap().plan, first.plan);

    site.file("more", "broken").file("apps.toml", "").link("current", "v2");
    let stored = serde_json::from_str(&serde_json::to_string(&first.sources).unwrap()).unwrap();
    let app = &resolve(&stored, None).unwrap().plan.apps[0];
    assert_eq!((app.launch.cwd.as_marked(), &*super::variable(app, "A")), (&*site.path("v2"), "2"));
}

#[test]
fn comments_and_order_make_no_difference() {
    let site = Site::new();
    let one = format!("[apps.a]\n{APP}\nenv.X = '${{Y}}'\nenv.Y = 1\nok_exit_codes = [2, 0]\n[apps.b]\n{APP}");
    let two = format!("[apps.b] # b\n{APP}\n[apps.a]\nok_exit_codes = [0, 2]\nenv = {{ Y = 1, X = '${{Y}}' }}\n{APP}");
    assert_eq!(site.load(&one, Mode::Run).unwrap().plan, site.load(&two, Mode::Run).unwrap().plan);
    assert_ne!(site.load(&one, Mode::Run).unwrap().plan, site.load(&two.replace('1', "3"), Mode::Run).unwrap().plan);
}

#[test]
fn apps_cannot_share_ports_or_pass_the_instance_limit() {
    let site = Site::new();
    let range = "port = 8000\nport_mode = 'increment'\ninstances = 3";
    assert!(site.load_app(&format!("{range}\n[apps.b]\nport = 8003\n[defaults]\n{APP}"), Mode::Check).is_ok());
    site.assert_refused(&format!("{range}\n[apps.b]\nport = 8002"), "`b` and `a` use the same port");
    site.assert_refused(&format!("port = 8001\n[apps.b]\n{range}"), "`b` and `a` use the same port");
    site.assert_refused(&range.replace("8000", "65534"), "above 65535");
    site.assert_refused("port = 8000\nport_mode = 'direct'\ninstances = 2", "cannot all listen");
    site.assert_refused("instances = 10000\n[apps.b]", "limit of 10000 instances");
    let warnings = site.load_app("env.PORT = 80\ninstances = 2", Mode::Check).unwrap().warnings;
    assert!(warnings.summary().contains("the same PORT"));
}

#[test]
fn a_mistake_in_the_defaults_is_reported_once() {
    let text = format!("[defaults]\n{APP}\nrestart = 'maybe'\n[apps.a]\n[apps.b]");
    assert_eq!(Site::new().load(&text, Mode::Run).unwrap_err().count(Severity::Error), 1);
}

#[test]
fn problems_on_one_long_line_keep_their_columns_and_stay_short() {
    let keys: String = (0..2000).map(|n| format!("k{n:04} = 1, ")).collect();
    let problems = Site::new().load(&format!("apps.a = {{ {keys}{APP} }}"), Mode::Run).unwrap_err();
    let last = problems.iter().last().unwrap().excerpt.as_ref().unwrap();
    assert_eq!((problems.count(Severity::Error), last.column), (2000, 12 + 1999 * 11));
    assert!(last.source.len() <= 240);
}
