//! What `scale`, `delete` and `start SCRIPT` do to the file.

use super::{SLEEPER, app_names, sleepers, together};
use crate::support::*;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

#[track_caller]
fn assert_edit(before: &str, args: &str, after: &str) {
    let with_defaults = |text| format!("{text}[defaults]\ncommand = 'sleep 600'\n");
    let site = Site::new(&with_defaults(before));
    site.ok(args);
    assert_eq!(site.read("apps.toml"), with_defaults(after));
}

#[test]
fn scale_changes_one_value_in_any_style_of_table() {
    for (before, after) in [
        ("[apps.a] # x\ninstances  =  1  # y\n", "[apps.a] # x\ninstances  =  3  # y\n"),
        (
            "[apps.a]\n  env.A = 1\n  cwd = '.'\n  env.B = 2\n\n",
            "[apps.a]\n  env.A = 1\n  cwd = '.'\n  env.B = 2\n  instances = 3\n\n",
        ),
        ("[apps.'a']\n[apps.a.env]\ninstances = 1\n", "[apps.'a']\ninstances = 3\n[apps.a.env]\ninstances = 1\n"),
        ("apps.a.cwd = '.'\napps.b.cwd = '.'\n", "apps.a.cwd = '.'\napps.a.instances = 3\napps.b.cwd = '.'\n"),
        ("[apps]\na = { cwd = '.' } # x\n", "[apps]\na = { cwd = '.', instances = 3 } # x\n"),
        ("apps = { a = { instances = 1 }, b = {} }\n", "apps = { a = { instances = 3 }, b = {} }\n"),
    ] {
        assert_edit(before, "scale a 3", after);
    }
}

#[test]
fn delete_takes_the_apps_own_comments_and_no_others() {
    for (before, after) in [
        ("[apps.b]\n\n# part\n\n# a's\n[apps.a]\n# own\ncwd = '.'\n\n# next\n", "[apps.b]\n\n# part\n\n# next\n"),
        ("# heading\n[apps.a]\n\n[apps.b]\n\n[apps.a.env]\nA = 1\n\n", "# heading\n\n[apps.b]\n\n"),
        ("[apps]\n# part\n\na.cwd = '.'\nb.cwd = '.'\na.env.A = 1\n", "[apps]\n# part\n\nb.cwd = '.'\n"),
        ("[apps.a]\nargs = '''\n[apps.b]\n'''\n\n[apps.b]\n", "[apps.b]\n"),
        ("apps = { a = {}, b = {} } # x\n", "apps = { b = {} } # x\n"),
    ] {
        assert_edit(before, "delete a", after);
    }
}

#[test]
fn an_edit_keeps_the_link_mode_mark_and_line_endings_and_replaces_the_file_whole() {
    let (site, text) = (Site::empty(), "\u{feff}# note\r\n[apps.a]\r\ncommand = 'sleep 600'\r\n");
    let real = site.path("real/file.toml");
    site.write("real/file.toml", text);
    site.write("w.sh", SLEEPER);
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink(&real, site.path("apps.toml")).unwrap();
    let reader = fs::File::open(&real).unwrap();
    site.ok("scale a 2");
    site.ok("start w.sh");
    assert_eq!(site.read("real/file.toml"), format!("{text}instances = 2\r\n\r\n[apps.w]\r\ncommand = \"w.sh\"\r\n"));
    assert!(site.path("apps.toml").is_symlink());
    assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);
    assert_eq!(std::io::read_to_string(reader).unwrap(), text);
    assert_eq!(site.path("real").read_dir().unwrap().count(), 1);
}

#[test]
fn an_edit_goes_to_the_included_file_and_takes_effect() {
    let main = format!("include = 'conf.d/*.toml'\n{}", sleepers(&["web"]));
    let site = Site::new(&main);
    site.write("conf.d/mail.toml", "[apps.mail]\ncommand = 'sleep 600'\n");
    let procman = site.start();
    let first = procman.main_of("mail");
    site.ok("scale mail 2");
    assert_contains(&site.read("conf.d/mail.toml"), "instances = 2");
    assert!(site.app("mail").instances.iter().map(|instance| &instance.state).eq(["running"; 2]));
    assert!(first.is_alive());
    site.ok("delete mail");
    site.ok("reload");
    assert!(!first.is_alive());
    assert_eq!((app_names(&site), site.read("apps.toml")), (vec!["web".into()], main));
}

#[test]
fn an_edit_is_refused_if_the_file_is_invalid_or_would_be() {
    let text = sleepers(&["a"]) + "port = 1\nport_mode = 'direct'\nautostart = false\n";
    let site = Site::new(&text);
    let _procman = site.start();
    assert_contains(&site.fails("scale a 2"), "cannot all listen");
    assert_contains(&site.fails("delete a.0"), "is one instance");
    assert_eq!(site.read("apps.toml"), text);
    site.edit("port = 1", "port = ");
    assert_contains(&site.fails("delete a"), "invalid TOML");
    assert_contains(&site.read("apps.toml"), "[apps.a]");
}

#[test]
fn deleting_the_last_app_shuts_down_and_the_file_can_be_used_again() {
    let site = Site::empty();
    site.write("w.sh", SLEEPER);
    site.ok("start w.sh");
    let (text, procman) = (site.read("apps.toml"), site.background());
    let app = procman.main_of("w");
    site.ok("delete w");
    assert!(!app.is_alive());
    assert_eq!(site.run("status").code, Some(3));
    site.ok("start w.sh");
    assert_eq!(site.read("apps.toml"), text);
}

#[test]
fn edits_that_arrive_together_are_all_made() {
    let site = Site::new(&sleepers(&["a", "b", "c", "d"]));
    for outcome in together(&site, &["scale a 2", "scale b 2", "scale c 2", "delete d"]) {
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    }
    assert_eq!(site.read("apps.toml"), sleepers(&["a", "b", "c"]).replace("600'\n", "600'\ninstances = 2\n"));
}
