use super::{Mode, Site, variable};
use crate::config::keys::{self, Kind, Table};
use crate::plan::{App, LogFormat, Restart, Stdin};
use nix::unistd::geteuid;
use std::time::Duration;

#[test]
fn values_are_read_in_their_usual_spellings() {
    let site = Site::new();
    let app = site.app(
        "restart = 'On_Failure'\nok_exit_codes = 3\nrestart_delay = '1m 30s'\nstop_signal = 'sigint'\numask = 0o27
        stdin = 'open'\nautostart = 'False'\nlimits = { nofile = 1_024, core = 'unlimited', as = '1GiB' }
        stdout = './logs/a.log'\nstderr = '/dev/stderr'\nlog = { format = 'JSON', max_size = 'none' }",
    );
    assert_eq!((app.restart.when, &app.restart.ok_exit_codes[..]), (Restart::OnFailure, &[3][..]));
    assert_eq!(app.restart.delay_max, Duration::from_secs(90));
    assert_eq!((app.stop.signal.number(), app.launch.umask), (2, Some(0o27)));
    assert_eq!((app.launch.stdin, app.autostart), (Stdin::Open, false));
    let limits: Vec<_> = app.launch.limits.iter().map(|limit| (&*limit.name, limit.value)).collect();
    assert_eq!(limits, [("as", 1 << 30), ("core", u64::MAX), ("nofile", 1024)]);
    assert_eq!(app.logs.stdout.unwrap().as_marked(), site.path("logs/a.log"));
    assert_eq!(app.logs.stderr.unwrap().as_marked(), "/dev/stderr");
    assert_eq!((app.logs.format, app.logs.rotation.max_size), (Some(LogFormat::Json), None));
    assert_eq!(site.app("instances = 'auto'").instances as usize, std::thread::available_parallelism().unwrap().get());
    let plan = site.load_app("[procman]\npid_file = 'run/pid'", Mode::Run).unwrap().plan;
    assert_eq!(plan.settings.pid_file, Some(site.root.join("run/pid")));
}

#[test]
fn the_documented_defaults_are_the_real_ones() {
    let site = Site::new();
    let comparable = |mut app: App| {
        app.restart.delay.get_or_insert(crate::plan::RestartPolicy::DEFAULT_DELAY);
        app
    };
    for key in keys::of(Table::App) {
        if let Some((default, _)) = key.default.strip_prefix('`').and_then(|rest| rest.split_once('`')) {
            // These have a meaning only beside others.
            let context = match key.name.split('.').next() {
                Some("host") => "port = 1\nport_mode = 'activation'\n",
                Some("health") => "health.tcp = 1\n",
                _ => "",
            };
            let explicit = site.app(&format!("{context}{} = {default}", key.name));
            // These are not fixed, but go by the destination and by the port.
            if !["log.format", "rollout"].contains(&key.name) {
                assert_eq!(comparable(explicit), comparable(site.app(context)), "{}", key.name);
            }
        }
    }
}

#[test]
fn every_listed_key_is_read() {
    let site = Site::new();
    for key in keys::of(Table::App) {
        let wrong = if matches!(key.kind, Kind::Variables | Kind::Limits) { "1" } else { "[[]]" };
        site.assert_refused(&format!("{} = {wrong}", key.name), &format!("invalid value for `{}`", key.name));
    }
}

#[test]
fn wrong_values_come_with_a_fix() {
    let site = Site::new();
    for (keys, words) in [
        ("min_uptime = '5'", "`min_uptime = \"5s\"`"),
        ("min_uptime = '9999years'", "takes a duration"),
        ("log.max_size = 200", "`log.max_size = \"200MB\"`"),
        ("log.max_size = '0MB'", "takes a size"),
        ("log.kep = 1", "did you mean `log.keep`?"),
        ("keep = 1", "did you mean `log.keep`?"),
        ("umask = 22", "octal"),
        ("port = 0", "1 to 65535"),
        ("instances = -1", "0 to 10000"),
        ("ok_exit_codes = [256]", "0 to 255"),
        ("stop_signal = 0", "a signal's name"),
        ("limits.nofiles = 1", "did you mean `nofile`?"),
        ("stdout = 'logs/'", "names a folder"),
        ("stop_timeout = '${PROCMAN_INSTANCE}s'", "cannot differ between instances"),
        (&format!("cwd = '{}'", "a/".repeat(3000)), "too long"),
        ("[apps.7]", "cannot be an app's name"),
        ("[apps.'a.b']", "cannot be an app's name"),
    ] {
        site.assert_refused(keys, words);
    }
}

#[test]
fn trouble_with_this_machine_holds_up_one_app() {
    let site = Site::new();
    site.file("bad.env", "A=1\nsecret");
    for (keys, words) in [
        ("user = 'no-such-user'", "no such user"),
        ("group = 'no-such-group'", "no such group"),
        ("env_file = 'missing'\nargs = '${FROM_THE_FILE}'", "cannot read env_file `missing`"),
        ("env_file = 'bad.env'", "not `NAME=value`"),
    ] {
        site.assert_refused(keys, words);
        assert!(site.app(keys).launch.obstacle.unwrap().contains(words));
    }
}

#[test]
fn another_user_gets_its_own_environment() {
    let site = Site::new();
    let own = site.app(&format!("user = {}", geteuid()));
    assert!(own.launch.account.is_none() && own.launch.inherit_env);

    let other = site.app("user = 54321\ngroup = 54322\nenv.WHO = '${USER}'");
    let account = other.launch.account.as_ref().unwrap();
    assert_eq!((account.uid, account.gid, &account.groups[..]), (54321, 54322, &[54322][..]));
    assert_eq!((other.launch.inherit_env, &*variable(&other, "WHO")), (false, "54321"));
    assert_eq!(other.launch.obstacle.is_none(), geteuid().is_root());
}

#[test]
fn a_link_planted_by_the_user_does_not_open_roots_files() {
    use std::os::unix::fs::{PermissionsExt, chown};
    let site = Site::new();
    site.file("private/.env", "SECRET=1").file("home/keep", "").link("home/current", "../private");
    if geteuid().is_root() {
        std::fs::set_permissions(site.path("private"), PermissionsExt::from_mode(0o700)).unwrap();
        chown(site.path("home"), Some(54321), None).unwrap();
    }
    let app = site.app("user = 54321\ncwd = 'home/current'\nenv_file = '.env'\nstdout = 'log'");
    assert!(app.launch.obstacle.is_some());
    assert_eq!(app.logs.stdout.unwrap().as_marked(), site.path("home/current/log"));
}
