//! `depends_on`. Dependents are slow to stop, so that stopping all at once would show.

use super::story::{job, server, site_of};
use crate::support::*;

/// The file's order is neither that of the start nor that of the stop.
fn chain() -> Site {
    site_of(&[
        server("api", "depends_on = 'db'\nenv.LINGER = 0.1"),
        server("web", "depends_on = 'api'\nenv.LINGER = 0.2"),
        server("db", ""),
    ])
}

#[test]
fn apps_start_in_order_and_stop_in_reverse() {
    let site = chain();
    site.write("db.held", "");
    let mut procman = site.start();
    site.wait_for_detail("api", "waiting for db");
    site.wait_for_detail("web", "waiting for api");
    assert_eq!((site.instance("api").state.as_str(), site.instance("api").pid), ("starting", None));
    site.remove("db.held");
    site.ready_pids("web", 1);
    assert_eq!(site.take_story(), "+db +api +web");

    site.ok("stopall");
    assert_eq!(site.take_story(), "-web -api -db");
    site.ok("start web");
    assert_eq!(site.take_story(), "+db +api +web");
    procman.signal(SIGTERM);
    assert_eq!(procman.wait().code(), Some(0));
    assert_eq!(site.story(), "-web -api -db");
}

#[test]
fn removed_apps_stop_in_reverse() {
    let site = chain();
    let _procman = site.start();
    site.ready_pids("web", 1);
    site.write("apps.toml", "[apps.other]\ncommand = 'echo up; exec sleep 600'\nready.log = 'up'");
    site.ok("reload");
    assert_eq!(site.story(), "+db +api +web -web -api -db");
}

#[test]
fn the_order_holds_through_a_job_that_has_ended() {
    for command in ["shutdown", "stopall", "reload"] {
        let site = site_of(&[
            job("migrate", "oneshot = true\ndepends_on = 'db'"),
            server("db", ""),
            server("web", "depends_on = 'migrate'\nenv.LINGER = 0.2"),
        ]);
        let _procman = site.start();
        site.ready_pids("web", 1);
        site.write("apps.toml", "[apps.other]\ncommand = 'true'\noneshot = true");
        site.ok(command);
        assert_eq!(site.story(), "+db migrate +web -web -db", "{command}");
        assert!(command != "reload" || site.status().apps.len() == 1);
    }
}

#[test]
fn a_failed_dependency_fails_the_command_and_its_recovery_starts_the_rest() {
    let site = chain();
    site.write("db.broken", "");
    let _procman = site.start();
    site.wait_for_detail("api", "waiting for db, which has failed");
    assert_contains(&site.fails("start web"), "db");
    assert_eq!(site.run("status --check").code, Some(1));
    site.remove("db.broken");
    site.ready_pids("web", 1);
    assert_eq!(site.story(), "+db +api +web");
}

#[test]
fn a_stopped_dependency_leaves_its_dependents_running_and_fails_their_rollout() {
    let site = chain();
    let _procman = site.start();
    site.ready_pids("web", 1);
    let pids = site.pids("api");
    site.ok("stop db");
    site.edit("LINGER = 0.1", "LINGER = 0");
    assert_contains(&site.fails("reload"), "api is waiting for db, which is stopped");
    assert_eq!(site.pids("api"), pids);
    assert_eq!(site.story(), "+db +api +web -db");
}

#[test]
fn a_dependency_that_is_never_ready_fails_the_command() {
    let site = site_of(&[server("db", "ready.timeout = '200ms'"), server("web", "depends_on = 'db'")]);
    site.write("db.held", "");
    assert_contains(&site.fails("start web"), "db");
    site.remove("db.held");
    site.ready_pids("web", 1);
    assert_eq!(site.story(), "+db +web");
}

#[test]
fn start_by_name_starts_what_is_needed_and_no_more() {
    let off = "autostart = false";
    let site = site_of(&[server("db", off), server("web", "autostart = false\ndepends_on = 'db'"), server("x", off)]);
    site.ok("start web");
    assert_eq!(site.story(), "+db +web");
}

#[test]
fn a_new_supervisor_keeps_the_order() {
    let site = chain();
    site.write("db.held", "");
    let mut procman = site.start();
    site.pids("db");
    site.replace_supervisor(&procman);
    site.wait_for_detail("api", "waiting for db");
    site.remove("db.held");
    site.ready_pids("web", 1);

    let supervisor = procman.supervisor();
    procman.signal(SIGTERM);
    site.wait_for_text("story", "-web");
    supervisor.signal(SIGKILL);
    procman.wait();
    assert_eq!(site.story(), "+db +api +web -web -api -db");
}

#[test]
fn starting_again_fails_again_however_deep_the_failure() {
    let site = site_of(&[
        server("web", "depends_on = 'worker'"),
        server("worker", "depends_on = 'migrate'"),
        job("migrate", "oneshot = true\nrestart = 'on-failure'\nrestart_delay = '1h'"),
    ]);
    site.write("migrate.broken", "");
    for command in ["start", "start all", "start web", "restart web"] {
        assert_contains(&site.fails(command), "which has failed");
    }
}

#[test]
fn one_reload_mends_a_dependency_and_rolls_out_what_rests_on_it() {
    let site = site_of(&[
        server("web", "depends_on = 'api'\nenv.V = 1"),
        server("api", "depends_on = 'db'"),
        server("db", ""),
    ]);
    let _procman = site.start();
    site.ready_pids("web", 1);
    site.edit("depends_on = 'db'", "depends_on = ['db', 'migrate']");
    site.write("apps.toml", &(site.read("apps.toml") + &job("migrate", "oneshot = true\nenv.V = 1")));
    site.ok("stop api");
    site.write("migrate.broken", "");
    site.fails("reload");
    site.fails("start api");
    site.remove("migrate.broken");
    site.take_story();
    site.edit("V = 1", "V = 2");
    site.ok("reload");
    assert_eq!(site.story(), "migrate2 +api -web +web2");
}
