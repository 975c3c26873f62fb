//! `max_memory`.

use super::*;

fn greedy_site(keys: &str) -> Site {
    let script = "rm greedy.$PROCMAN_INSTANCE && ./fixture hold 40 & exec sleep 600";
    let site = Site::new(&format!("[apps.a]\ncommand = '{script}'\nrollout_soak = '50ms'\n{keys}")).with_fixture();
    site.write("greedy.0", "");
    site
}

#[test]
fn a_reload_sets_a_limit_that_counts_children_and_replaces_only_who_is_over_it() {
    let site = greedy_site("instances = 2\nready.command = 'true'\n#");
    let _procman = site.start();
    let before = site.ready_pids("a", 2);
    site.edit("#", "max_memory = '30MB'");
    site.ok("reload");
    assert_contains(&wait_for_exit(&site, "a", 0), "more than max_memory");
    assert_eq!(site.instance("a").last_exit.unwrap().signal.as_deref(), Some("TERM"));
    let after = site.ready_pids("a", 2);
    assert_eq!([0, 1].map(|index| after[index] == before[index]), [false, true]);
}

#[test]
fn the_limit_holds_before_an_instance_is_ready() {
    let site = greedy_site("ready.command = 'false'\nmax_memory = '30MB'");
    let _procman = site.start();
    assert_contains(&wait_for_exit(&site, "a", 0), "more than max_memory");
}

#[test]
fn pages_that_forks_share_count_once() {
    let site = greedy_site(
        "max_memory = '30MB'\nautostart = false\n[apps.forks]\ncommand = './fixture share 20'\nmax_memory = '60MB'",
    );
    let _procman = site.start();
    let memory = || {
        let status: serde_json::Value = serde_json::from_str(&site.ok("status forks --json")).unwrap();
        status["apps"][0]["instances"][0]["memory_bytes"].as_u64()
    };
    wait_until("their sizes add up to more", || memory() > Some(160_000_000));
    // Both are weighed in one round.
    site.run("start a");
    assert_contains(&wait_for_exit(&site, "a", 0), "more than max_memory");
    site.ready_pids("a", 1);
    assert!(site.instance("forks").last_exit.is_none());
}

#[test]
fn the_limit_holds_after_the_first_thread_has_ended() {
    let site = Site::new("[apps.a]\ncommand = './fixture behead 40'\nmax_memory = '30MB'").with_fixture();
    let _procman = site.start();
    assert_contains(&wait_for_exit(&site, "a", 0), "more than max_memory");
}
