//! What `check` says of bad probes and hooks.

use super::*;

#[test]
fn each_mistake_is_explained_at_its_line() {
    for (keys, explanation) in [
        ("ready.log = 'up ('", "not a valid regular expression: unclosed group"),
        ("ready.http = 'https://localhost/'", "only plain HTTP"),
        ("ready.http = '/health'", "does not say which port"),
        ("ready.http = 'health'", "ready.http"),
        ("health.http = 'http://localhost:1/a b'", "health.http"),
        ("health.tcp = 70000", "health.tcp"),
        ("ready = { tcp = 1, log = 'up' }", "cannot both be set"),
        ("health.command = 'if true'", "/bin/sh cannot read `health.command`"),
        ("health = { tcp = 1, failures = 0 }", "health.failures"),
        ("health = { tcp = 1, interval = '0s' }", "health.interval"),
        ("on_event.crash = []", "on_event.crash"),
        ("on_event.crahs = 'true'", "crash`"),
    ] {
        let Outcome { code, stdout, stderr } = idle_site(keys).run("check");
        let report = stdout + &stderr;
        assert_eq!(code, Some(1), "{keys}: {report}");
        assert_contains(&report, "apps.toml:3:");
        let headings: Vec<&str> = report.lines().filter(|line| !line.starts_with("3 |")).collect();
        assert_contains(&headings.join("\n"), explanation);
    }
}
