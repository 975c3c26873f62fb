//! The recipes in the manual, run as they are printed.

use super::example::{page, search_path, start_with_programs};
use crate::servers::installed::{Node, installed};
use crate::support::*;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

/// It answers with the name of its folder.
const SERVER: &str = "require('http').createServer((_, response) => response.end(require('path').basename(__dirname)))
    .listen(process.env.PORT, '127.0.0.1', () => console.log('listening'))";

fn block(heading: &str, language: &str) -> &'static str {
    let (_, section) = include_str!("../../../docs/recipes.md").split_once(&format!("## {heading}\n")).unwrap();
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// With a free port in place of the one printed.
fn recipe(heading: &str, printed_port: &str) -> (Site, u16) {
    let (site, port) = (Site::new(block(heading, "toml")), free_port());
    site.edit(printed_port, &port.to_string());
    (site, port)
}

#[test]
#[ignore = "needs Node"]
fn a_release_folder() {
    let (site, port) = recipe("A release folder", "8000");
    for (release, migration) in [(1, "true"), (2, "echo 2 >>../../story"), (3, "false")] {
        site.write(&format!("releases/{release}/server.cjs"), SERVER);
        site.write(&format!("releases/{release}/migrate.sh"), migration);
    }
    symlink("releases/1", site.path("current")).unwrap();
    let procman = start_with_programs(&site);
    site.ready_pids("web", 2);
    assert_eq!(page(port), "1");

    let deploy = |release: &str| {
        let line = block("A release folder", "sh").replace('2', release).replace("procman", "\"$0\"");
        site.finish(site.program("sh").args(["-c", &line, env!("CARGO_BIN_EXE_procman")])).code
    };
    assert_eq!((deploy("2"), page(port), site.story()), (Some(0), "2".into(), "2".into()));
    assert_eq!(deploy("3"), Some(1));
    let pids = site.pids("web");
    pids.iter().for_each(|&pid| procman.process(pid).signal(SIGKILL));
    wait_until("both are back", || site.ready_pids("web", 2).iter().all(|pid| !pids.contains(pid)));
    assert_eq!(page(port), "2");
}

#[test]
#[ignore = "needs root and Node"]
fn a_container() {
    for (is_stopped, status) in [(true, 0), (false, 137)] {
        let (site, port) = recipe("A container", "8000");
        site.write("server.cjs", SERVER);
        site.write("cleanup.sh", "true");
        let mut command = site.program("unshare");
        command.args(["--pid", "--fork", "--mount-proc", env!("CARGO_BIN_EXE_procman"), "-c", "apps.toml"]);
        let console = File::create(site.path("procman.log")).unwrap();
        command.env("PATH", search_path()).stdout(console.try_clone().unwrap()).stderr(console);
        let mut container = Bystander::spawn(&mut command);
        site.wait_for_log("web.0 ready");
        site.wait_for_log("listening");
        assert!(site.path("").ends_with(page(port)));

        let init = container.process.children().remove(0);
        assert!(init.fact("NSpid").unwrap().ends_with("\t1"));
        let is_node = |process: &Process| {
            fs::read_link(format!("/proc/{}/exe", process.pid())).is_ok_and(|program| program.ends_with("node"))
        };
        if is_stopped {
            init.signal(SIGTERM);
        } else {
            init.descendants().into_iter().find(is_node).unwrap().signal(SIGKILL);
        }
        assert_eq!(container.wait().code(), Some(status));
    }
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn postgresql() {
    let (site, port) = recipe("PostgreSQL", "5432");
    let (folder, programs) = (site.path("postgres").display().to_string(), installed("postgres"));
    fs::set_permissions(site.path(""), Permissions::from_mode(0o755)).unwrap();
    assert!(site.program("install").args(["-d", "-o", "postgres", &folder]).status().unwrap().success());
    site.edit("/srv/postgres", &folder);
    site.edit("/usr/lib/postgresql/15/bin", fs::canonicalize(programs).unwrap().to_str().unwrap());
    let _procman = site.start();
    site.ready_pids("postgres", 1);
    let psql = |query: &str| {
        let mut command = site.command(&format!("exec postgres -- psql -h {folder} -p {port} -Atc"));
        command.arg(query);
        command
    };
    assert_eq!(site.finish(&mut psql("create table kept as select 42")).code, Some(0));

    let _client = Bystander::spawn(psql("select pg_sleep(600)").stderr(std::process::Stdio::null()));
    let sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    wait_until("a client is busy", || site.finish(&mut psql(sleepers)).stdout == "1\n");
    site.ok("restart postgres");
    site.wait_for_log("fast shutdown");
    assert_eq!(site.instance("postgres").last_exit.unwrap().code, Some(0));
    assert_eq!(site.finish(&mut psql("table kept")).stdout, "42\n");
    site.ok("stop postgres");
    assert!(client::is_refused(1, port));
}

#[test]
#[ignore = "needs Redis and Celery"]
fn celery() {
    const TASKS: &str = "
import celery, os, time
app = celery.Celery()

@app.task
def work():
    open('story', 'w').write('begun')
    while os.path.exists('held'):
        time.sleep(0.02)
    open('story', 'w').write('done')
";
    let (site, _) = recipe("Celery", "6380");
    symlink(installed("celery"), site.path(".venv")).unwrap();
    site.write("tasks.py", TASKS);
    site.write("held", "");
    let mut procman = start_with_programs(&site);
    site.ready_pids("celery", 1);
    site.ok("exec celery -- .venv/bin/celery -A tasks call tasks.work");
    site.wait_for_text("story", "begun");
    procman.signal(SIGTERM);
    site.wait_for_log("Warm shutdown");
    assert_eq!(site.instance("redis").state, "running");
    site.remove("held");
    assert_eq!((procman.wait().code(), site.story()), (Some(0), "done".into()));
}

#[test]
#[ignore = "needs Node and ws"]
fn a_websocket_server() {
    const CLIENT: &str = "
        const tell = (word) => require('fs').appendFileSync('story', `${word}\n`);
        const connect = (then) => {
            const socket = new (require('ws'))(`ws://127.0.0.1:${process.argv[2]}`);
            socket.on('open', () => socket.send('hello')).on('message', tell);
            socket.on('close', (code) => { tell(code); then?.(); });
        };
        connect(connect);";
    let (site, port) = recipe("A WebSocket server", "8000");
    symlink(installed("ws/node_modules"), site.path("node_modules")).unwrap();
    site.write("chat.cjs", block("A WebSocket server", "js"));
    site.write("client.cjs", CLIENT);
    let _procman = start_with_programs(&site);
    site.ready_pids("chat", 2);
    let _client = Bystander::spawn(&mut Node::NEWEST.plain(&site, &format!("client.cjs {port}")));
    site.wait_for_text("story", "hello");
    site.ok("restart chat");
    site.wait_for_text("story", "you said hello\n1012\nyou said hello");
    assert!(site.app("chat").instances.iter().all(|one| one.last_exit.as_ref().unwrap().code == Some(0)));
}
