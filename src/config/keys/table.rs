//! The keys, in the order of the manual.

use super::{Key, Kind, Section};

pub static KEYS: &[Key] = &[
    Key {
        name: "apps",
        section: Section::File,
        kind: Kind::Table,
        default: "required",
        description: "One `[apps.NAME]` table for each app. A name is made of letters, digits, `-` and `_`, and is \
            not digits alone.",
    },
    Key {
        name: "defaults",
        section: Section::File,
        kind: Kind::Table,
        default: "none",
        description: "App keys that hold for every app that does not set them. `env` and `limits` are merged entry \
            by entry.",
    },
    Key {
        name: "include",
        section: Section::File,
        kind: Kind::Paths,
        default: "none",
        description: "Files or globs with more apps, relative to the file that names them. They may hold `apps` and \
            `include` only. A glob may match nothing.",
    },
    Key {
        name: "procman",
        section: Section::File,
        kind: Kind::Table,
        default: "none",
        description: "Settings of procman itself.",
    },
    Key {
        name: "pid_file",
        section: Section::Supervisor,
        kind: Kind::Path,
        default: "none",
        description: "Where to write the pid that takes procman's signals, relative to the file's folder.",
    },
    Key {
        name: "log_file",
        section: Section::Supervisor,
        kind: Kind::Path,
        default: "`procman.log` in procman's home",
        description: "procman's own log while it runs in the background, relative to the file's folder. It is rotated \
            at 10 MB.",
    },
    Key {
        name: "metrics",
        section: Section::Supervisor,
        kind: Kind::Endpoint,
        default: "none",
        description: "Where to serve Prometheus metrics, at `/metrics`. A bare port is on loopback.",
    },
    Key {
        name: "command",
        section: Section::Launch,
        kind: Kind::Command,
        default: "required",
        description: "What to run. A string is read as `/bin/sh` reads it, though a simple command ends up with no \
            shell above it. A list is run word for word. The program is sought on the app's `PATH`, then \
            in `cwd`.",
    },
    Key {
        name: "args",
        section: Section::Launch,
        kind: Kind::Strings,
        default: "none",
        description: "More arguments for the command. Each entry arrives as exactly one, spaces and all.",
    },
    Key {
        name: "interpreter",
        section: Section::Launch,
        kind: Kind::Command,
        default: "guessed",
        description: "The program that runs the command as a script. Without it, an executable file with a `#!` line \
            runs by itself, and other scripts go by extension: `node` for `.js`, `.mjs`, `.cjs` and `.ts`, \
            `python3` for `.py`, `ruby` for `.rb`, `php` for `.php`, `perl` for `.pl`, and for `.sh` \
            either `sh` or, if the first line asks for it, `bash`. `\"none\"` never guesses.",
    },
    Key {
        name: "cwd",
        section: Section::Launch,
        kind: Kind::Path,
        default: "the file's folder",
        description: "The working folder, relative to the file that holds this key. The app's other paths start from \
            it.",
    },
    Key {
        name: "env",
        section: Section::Launch,
        kind: Kind::Variables,
        default: "none",
        description: "Environment variables. They override `env_file`, which overrides procman's own environment.",
    },
    Key {
        name: "env_file",
        section: Section::Launch,
        kind: Kind::Paths,
        default: "none",
        description: "Files of `NAME=value` lines. A later file overrides an earlier one.",
    },
    Key {
        name: "inherit_env",
        section: Section::Launch,
        kind: Kind::Boolean,
        default: "`true`, unless `user` is someone else",
        description: "Whether the app gets procman's environment. With `false` it gets only `PATH`, `HOME`, `USER`, \
            `LOGNAME`, `LANG` and `TZ` from there.",
    },
    Key {
        name: "user",
        section: Section::Launch,
        kind: Kind::Name,
        default: "procman's",
        description: "The account to run as, with its groups, `HOME`, `USER` and `LOGNAME`. Only root can name \
            another account.",
    },
    Key {
        name: "group",
        section: Section::Launch,
        kind: Kind::Name,
        default: "the user's",
        description: "The primary group to run with.",
    },
    Key {
        name: "umask",
        section: Section::Launch,
        kind: Kind::Umask,
        default: "procman's",
        description: "The permission bits to leave out of files that the app creates.",
    },
    Key {
        name: "limits",
        section: Section::Launch,
        kind: Kind::Limits,
        default: "procman's",
        description: "Resource limits, as in `limits.nofile = 65536`. The names are those of setrlimit(2), in lower \
            case and without `RLIMIT_`. `locks` is reserved.",
    },
    Key {
        name: "stdin",
        section: Section::Launch,
        kind: Kind::Choice(&["null", "open"]),
        default: "`\"null\"`",
        description: "`\"open\"` gives the app a silent pipe in place of `/dev/null`, for programs that exit when \
            their input closes.",
    },
    Key {
        name: "instances",
        section: Section::Launch,
        kind: Kind::Instances,
        default: "`1`",
        description: "How many copies to run. `\"auto\"` is one for each CPU that affinity and the cgroup's quota \
            allow.",
    },
    Key {
        name: "autostart",
        section: Section::Launch,
        kind: Kind::Boolean,
        default: "`true`",
        description: "With `false`, the app is listed but left stopped.",
    },
    Key {
        name: "port",
        section: Section::Ports,
        kind: Kind::Port,
        default: "none",
        description: "The TCP port that the app listens on, also passed to it as `PORT`. No two apps may have the same \
            one. A Node script shares its ports without this key.",
    },
    Key {
        name: "port_mode",
        section: Section::Ports,
        kind: Kind::Choice(&["shared", "activation", "increment", "direct"]),
        default: "`\"shared\"`",
        description: "With `\"shared\"`, every instance binds the port as usual and is handed a socket that procman \
            holds. `\"activation\"` passes that socket as descriptor 3, as systemd does. `\"increment\"` \
            gives each instance `port` plus its own number. `\"direct\"` leaves the port to a single \
            instance.",
    },
    Key {
        name: "balance",
        section: Section::Ports,
        kind: Kind::Choice(&["random", "client"]),
        default: "`\"random\"`",
        description: "Which instance gets a new connection. `\"client\"` sends each client address to the same one \
            every time.",
    },
    Key {
        name: "host",
        section: Section::Ports,
        kind: Kind::Address,
        default: "`\"127.0.0.1\"`",
        description: "The address to listen on with `port_mode = \"activation\"`. In the other modes the app picks its \
            own.",
    },
    Key {
        name: "restart",
        section: Section::Uptime,
        kind: Kind::Choice(&["always", "on-failure", "never"]),
        default: "`\"always\"`, or `\"never\"` for a job or an essential app",
        description: "Which exits are followed by a new start.",
    },
    Key {
        name: "ok_exit_codes",
        section: Section::Uptime,
        kind: Kind::ExitCodes,
        default: "`[0]`",
        description: "The exit codes that are not failures.",
    },
    Key {
        name: "min_uptime",
        section: Section::Uptime,
        kind: Kind::Duration,
        default: "`\"1s\"`",
        description: "An instance that stays ready this long has had a good run, and its restart delay starts over. \
            For an app with no port and no `ready`, it counts from the start.",
    },
    Key {
        name: "restart_delay",
        section: Section::Uptime,
        kind: Kind::Duration,
        default: "`\"100ms\"`",
        description: "The first wait between short runs; each further one is twice as long, with jitter. Left unset, \
            a first exit or one after a good run has no wait. Once set, every exit waits.",
    },
    Key {
        name: "restart_delay_max",
        section: Section::Uptime,
        kind: Kind::Duration,
        default: "`\"30s\"`",
        description: "The longest that the wait grows. It is never less than `restart_delay`.",
    },
    Key {
        name: "max_restarts",
        section: Section::Uptime,
        kind: Kind::Count,
        default: "no limit",
        description: "An instance that needs more restarts than this within `restart_window` is left stopped.",
    },
    Key {
        name: "restart_window",
        section: Section::Uptime,
        kind: Kind::Duration,
        default: "`\"5m\"`",
        description: "The span over which `max_restarts` counts.",
    },
    Key {
        name: "stop_signal",
        section: Section::Uptime,
        kind: Kind::Signal,
        default: "`\"TERM\"`",
        description: "The signal that asks the app to stop.",
    },
    Key {
        name: "stop_timeout",
        section: Section::Uptime,
        kind: Kind::Duration,
        default: "`\"10s\"`",
        description: "How long the app has to stop before all its processes get `KILL`.",
    },
    Key {
        name: "stop_scope",
        section: Section::Uptime,
        kind: Kind::Choice(&["main", "tree"]),
        default: "`\"main\"`, or `\"tree\"` under a shell",
        description: "Whether `stop_signal` goes first to the main process or to all the instance's processes at \
            once. Any that outlive the main process get it then.",
    },
    Key {
        name: "drain_timeout",
        section: Section::Uptime,
        kind: Kind::Duration,
        default: "`\"5s\"`",
        description: "On a shared port, how long open connections may delay `stop_signal`.",
    },
    Key {
        name: "rollout",
        section: Section::Uptime,
        kind: Kind::Choice(&["start-first", "stop-first"]),
        default: "`\"start-first\"` for several instances on a shared port, else `\"stop-first\"`",
        description: "Whether an instance runs on until its replacement is ready.",
    },
    Key {
        name: "rollout_soak",
        section: Section::Uptime,
        kind: Kind::Duration,
        default: "`\"2s\"`",
        description: "When a changed app is rolled out, how long its first new instance must stay up before the \
            others are replaced, a quarter at a time.",
    },
    Key {
        name: "ready.http",
        section: Section::Checks,
        kind: Kind::Url,
        default: "none",
        description: "The instance is ready when a GET of this gets a status from 200 to 399. A path goes to its own \
            port. Set one kind of `ready` at most; with none, it is ready when it listens on its port or, \
            having no port, has lived a second.",
    },
    Key {
        name: "ready.tcp",
        section: Section::Checks,
        kind: Kind::Endpoint,
        default: "none",
        description: "It is ready when this takes a connection. `true` is its own port.",
    },
    Key {
        name: "ready.command",
        section: Section::Checks,
        kind: Kind::Command,
        default: "none",
        description: "It is ready when this exits 0. It runs with the app's folder, user and environment, for up to 10 \
            seconds a try. Its connections to a shared port reach this very instance.",
    },
    Key {
        name: "ready.log",
        section: Section::Checks,
        kind: Kind::Pattern,
        default: "none",
        description: "It is ready when a line of its output matches.",
    },
    Key {
        name: "ready.notify",
        section: Section::Checks,
        kind: Kind::Boolean,
        default: "`false`",
        description: "It is ready when one of its processes sends `READY=1` to `NOTIFY_SOCKET`, or calls \
            `process.send('ready')` in Node.",
    },
    Key {
        name: "ready.timeout",
        section: Section::Checks,
        kind: Kind::Duration,
        default: "`\"60s\"`",
        description: "An instance that is not ready by then fails the command or rollout that started it. An app's \
            only instance is left running even so.",
    },
    Key {
        name: "health.http",
        section: Section::Checks,
        kind: Kind::Url,
        default: "none",
        description: "As `ready.http`, for as long as the instance runs. One that keeps failing loses its traffic, is \
            stopped, and is restarted as after a crash.",
    },
    Key {
        name: "health.tcp",
        section: Section::Checks,
        kind: Kind::Endpoint,
        default: "none",
        description: "As `ready.tcp`.",
    },
    Key {
        name: "health.command",
        section: Section::Checks,
        kind: Kind::Command,
        default: "none",
        description: "As `ready.command`.",
    },
    Key {
        name: "health.interval",
        section: Section::Checks,
        kind: Kind::Duration,
        default: "`\"10s\"`",
        description: "The time between checks.",
    },
    Key {
        name: "health.timeout",
        section: Section::Checks,
        kind: Kind::Duration,
        default: "`\"2s\"`",
        description: "A check that takes longer has failed.",
    },
    Key {
        name: "health.failures",
        section: Section::Checks,
        kind: Kind::Positive,
        default: "`3`",
        description: "How many checks in a row must fail.",
    },
    Key {
        name: "max_memory",
        section: Section::Checks,
        kind: Kind::Size,
        default: "none",
        description: "An instance whose processes together hold more resident memory is replaced, as by `procman \
            restart`. Pages that they share count once. It is measured each second.",
    },
    Key {
        name: "depends_on",
        section: Section::Order,
        kind: Kind::Strings,
        default: "none",
        description: "Apps that must be ready, or jobs that must have succeeded, before this one starts or rolls out. \
            They stop after it.",
    },
    Key {
        name: "oneshot",
        section: Section::Order,
        kind: Kind::Boolean,
        default: "`false`",
        description: "A job, which runs to its end. It runs at the start, when it is changed, and once before each \
            rollout of the apps that depend on it. If it fails, they stay as they are.",
    },
    Key {
        name: "essential",
        section: Section::Order,
        kind: Kind::Boolean,
        default: "`false`",
        description: "When all its instances have ended by themselves, procman stops the other apps and exits with its \
            status, or 128 plus its signal. So it does when what the app depends on has failed for good.",
    },
    Key {
        name: "schedule",
        section: Section::Order,
        kind: Kind::Cron,
        default: "none",
        description: "A job that runs at these times, and when it is started by name. A time that comes while it still \
            runs is skipped. A sixth field in front gives seconds.",
    },
    Key {
        name: "restart_schedule",
        section: Section::Order,
        kind: Kind::Cron,
        default: "none",
        description: "Times for a rolling restart.",
    },
    Key {
        name: "timezone",
        section: Section::Order,
        kind: Kind::Zone,
        default: "the machine's",
        description: "The zone of both schedules. A daily time that daylight saving leaves out or repeats still comes \
            once.",
    },
    Key {
        name: "on_event.ready",
        section: Section::Hooks,
        kind: Kind::Command,
        default: "none",
        description: "Runs when an instance becomes ready. A hook has the app's folder, user, environment and log, and \
            30 seconds. Each runs at most three times in a row and then once a minute. It gets \
            `PROCMAN_EVENT`, and with that prefix `_APP`, `_INSTANCE`, `_TIME`, `_MESSAGE`, `_CODE`, \
            `_SIGNAL`, `_OUTPUT` (the last lines) and `_SKIPPED` (events since its last run).",
    },
    Key {
        name: "on_event.crash",
        section: Section::Hooks,
        kind: Kind::Command,
        default: "none",
        description: "Runs when an instance fails, crashes or cannot be launched.",
    },
    Key {
        name: "on_event.unhealthy",
        section: Section::Hooks,
        kind: Kind::Command,
        default: "none",
        description: "Runs when an instance has failed its health checks.",
    },
    Key {
        name: "on_event.gave_up",
        section: Section::Hooks,
        kind: Kind::Command,
        default: "none",
        description: "Runs when an instance has used up `max_restarts`.",
    },
    Key {
        name: "on_event.rollout_failed",
        section: Section::Hooks,
        kind: Kind::Command,
        default: "none",
        description: "Runs when a rollout is called off.",
    },
    Key {
        name: "watch",
        section: Section::Watch,
        kind: Kind::Watch,
        default: "none",
        description: "Files, folders and globs whose changes roll the app out. `true` is `cwd`. Logs, procman's own \
            files, `.git`, `node_modules`, editors' scratch files and what `.gitignore` lists do not count \
            unless named here.",
    },
    Key {
        name: "watch_ignore",
        section: Section::Watch,
        kind: Kind::Strings,
        default: "none",
        description: "More that does not count, as patterns in the syntax of `.gitignore`, starting from `cwd`.",
    },
    Key {
        name: "watch_delay",
        section: Section::Watch,
        kind: Kind::Duration,
        default: "`\"100ms\"`",
        description: "How long files must be left alone before the rollout begins.",
    },
    Key {
        name: "watch_poll",
        section: Section::Watch,
        kind: Kind::Duration,
        default: "off",
        description: "Look for changes this often, for mounts that report none.",
    },
    Key {
        name: "stdout",
        section: Section::Logs,
        kind: Kind::Path,
        default: "a file in procman's home, and the console",
        description: "Where output goes. Folders are created as needed, and instances can share a file without \
            mixing their lines. Pipes, `/dev/stdout` and `/dev/null` are accepted.",
    },
    Key {
        name: "stderr",
        section: Section::Logs,
        kind: Kind::Path,
        default: "with `stdout`",
        description: "A separate place for error output.",
    },
    Key {
        name: "log.format",
        section: Section::Logs,
        kind: Kind::Choice(&["raw", "time", "json"]),
        default: "`\"raw\"` if you name the path, else `\"time\"`",
        description: "`\"raw\"` leaves output as it is. `\"time\"` starts each line with the time, the instance and \
            the stream. `\"json\"` writes one object for each line.",
    },
    Key {
        name: "log.max_size",
        section: Section::Logs,
        kind: Kind::Size,
        default: "`\"50MB\"`",
        description: "At this size a log becomes `NAME.1`, and older ones move up a number. `\"none\"` turns \
            rotation off.",
    },
    Key {
        name: "log.keep",
        section: Section::Logs,
        kind: Kind::Count,
        default: "`10`",
        description: "How many rotated files to keep.",
    },
];
