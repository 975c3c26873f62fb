//! The original tool and procman give an app the same arguments, folder and variables.

use super::*;
use crate::servers::installed::{Node, installed};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::process::Command;

/// The sources are in a folder below the new file. pm2 and supervisord would trip over a space in its name.
const FOLDER: &str = "old/";

/// Prefixes of what the tools and their shells set for themselves.
const PRIVATE: &str = "PM2_ SUPERVISOR_ HONCHO_ PROCMAN_ PYTHONUNBUFFERED NODE_OPTIONS _ SHLVL PWD OLDPWD LC_CTYPE";

#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Report {
    args: Vec<String>,
    cwd: String,
    env: BTreeMap<String, String>,
}

fn with_variables<'a>(site: &Site, command: &'a mut Command) -> &'a mut Command {
    command.env_clear().env("PATH", format!("{}/bin:/usr/bin:/bin", Node::NEWEST.folder())).env("QUEUES", "mail sms");
    let folders = [
        ("HOME", ""),
        ("TMPDIR", ""),
        ("PROCMAN_HOME", "home"),
        ("PM2_HOME", "pm2"),
        ("FOREVER_ROOT", "forever"),
        ("REPORTS", "reports"),
    ];
    command.envs(folders.map(|(name, folder)| (name, site.path(folder))));
    command.env("PM2_DISCRETE_MODE", "true").env("PM2_DISABLE_VERSION_CHECK", "true")
}

/// Runs a manager in the foreground, so that it and all below it end with this call.
fn reports(site: &Site, manager: &mut Command, count: usize) -> Vec<Report> {
    fs::create_dir(site.path("reports")).unwrap();
    let running = site.spawn(with_variables(site, manager));
    let mut reports = wait_for("every process has reported", || {
        let paths = fs::read_dir(site.path("reports")).unwrap().flatten().map(|entry| entry.path());
        let complete = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        let reports: Vec<Report> =
            complete.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect();
        (reports.len() >= count).then_some(reports)
    });
    drop(running);
    fs::remove_dir_all(site.path("reports")).unwrap();
    // pm2 also spills all its settings, in lower case.
    let is_private =
        |name: &str| name.contains(char::is_lowercase) || PRIVATE.split(' ').any(|own| name.starts_with(own));
    reports.iter_mut().for_each(|report| report.env.retain(|name, _| !is_private(name)));
    reports.sort();
    reports
}

fn import_with_node(site: &Site, file: &str, flags: &[&str]) -> Outcome {
    site.finish(with_variables(site, site.command("import").arg(file).args(flags)))
}

/// `tool` is a command line, to which the file and the flags are added.
fn assert_same(tool: &str, file: &str, flags: &[&str], processes: usize) {
    let site = site_with_sources(FOLDER);
    site.write(&format!("{FOLDER}.env"), "GREETING='hello there'\n");
    let imported = import_with_node(&site, &format!("{FOLDER}{file}"), flags);
    assert_eq!(imported.code, Some(0), "{imported:?}");
    site.write("apps.toml", &imported.stdout);
    let mut words = tool.split(' ');
    let mut original = site.program(&installed(&format!("originals/{}", words.next().unwrap())));
    original.args(words).arg(file).args(flags).current_dir(site.path(FOLDER));
    let log = fs::File::create(site.path("procman.log")).unwrap();
    original.stdout(log.try_clone().unwrap()).stderr(log);
    assert_eq!(reports(&site, &mut original, processes), reports(&site, &mut site.foreground(), processes));
}

/// The sources ask for fork mode, because in cluster mode pm2-runtime passes its own arguments on.
const PM2: &str = "npm/node_modules/.bin/pm2-runtime start";

#[test]
#[ignore = "needs tests/servers"]
fn pm2_with_json() {
    assert_same(PM2, "pm2.json", &["--env", "production"], 4);
}

#[test]
#[ignore = "needs tests/servers"]
fn pm2_with_yaml() {
    assert_same(PM2, "pm2.yaml", &[], 3);
}

#[test]
#[ignore = "needs tests/servers"]
fn pm2_with_javascript() {
    assert_same(PM2, "ecosystem.config.cjs", &[], 2);
}

#[test]
#[ignore = "needs tests/servers"]
fn supervisord() {
    assert_same("venv/bin/supervisord -c", "supervisord.conf", &[], 5);
}

#[test]
#[ignore = "needs tests/servers"]
fn honcho() {
    assert_same("venv/bin/honcho start -f", "Procfile", &[], 2);
}

#[test]
#[ignore = "needs tests/servers"]
fn forever() {
    assert_same("npm/node_modules/.bin/forever", "forever.json", &[], 2);
}

#[test]
#[ignore = "needs tests/servers"]
fn javascript_may_be_a_module_and_its_errors_have_lines() {
    let site = Site::empty();
    for (name, text, code, expected) in [
        ("a.mjs", "setInterval(() => {}, 9);\nexport default await { script: 'x.js' };", 0, "[apps.x]"),
        ("b.js", "export const apps = [{ script: 'y.js' }];", 0, "[apps.y]"),
        ("r.js", "module.exports = { script: 'x.js', watch: true, ignore_watch: [/tmp/] };", 0, "`RegExp(/tmp/)` of"),
        ("c.js", "\nmodule.exports = missing;", 1, "c.js:2: Node cannot evaluate it: ReferenceError"),
        ("d.js", "module.exports = {\n a: 1\n b: 2 };", 1, "d.js:3: Node cannot evaluate it: SyntaxError"),
        ("e.js", "process.exit(0);\nmodule.exports = {};", 1, "it ended Node"),
    ] {
        site.write(name, text);
        let outcome = import_with_node(&site, name, &[]);
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
        assert_contains(&outcome.stderr, &format!("evaluating {name} with node"));
        assert_contains(&(outcome.stdout + &outcome.stderr), expected);
    }
}
