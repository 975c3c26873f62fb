//! Apps that write what they do to one file, which so holds the order of events.

use crate::support::*;

/// It fails while `NAME.broken` exists, and is not ready while `NAME.held` does.
const SERVER: &str = r#"
[ ! -e "$ROOT/$PROCMAN_APP.broken" ] || exit 3
trap 'sleep "${LINGER:-0}"; echo "-$PROCMAN_APP" >>"$ROOT/story"; exit 0' TERM
while [ -e "$ROOT/$PROCMAN_APP.held" ]; do sleep 0.02; done
echo "+$PROCMAN_APP$V" >>"$ROOT/story"
echo up
sleep 600 & wait
"#;

/// It does not end while `NAME.held` exists, and then fails if `NAME.broken` does.
const JOB: &str = r#"
echo "$PROCMAN_APP$V" >>"$ROOT/story"
while [ -e "$ROOT/$PROCMAN_APP.held" ]; do sleep 0.02; done
[ ! -e "$ROOT/$PROCMAN_APP.broken" ] || { echo "no such table"; exit 3; }
"#;

/// It tells `+NAME` as it becomes ready, and `-NAME` as it ends.
pub fn server(name: &str, keys: &str) -> String {
    format!("[apps.{name}]\ncommand = ['sh', '${{ROOT}}/server.sh']\nready.log = 'up'\n{keys}\n")
}

/// It tells `NAME` as it begins.
pub fn job(name: &str, keys: &str) -> String {
    format!("[apps.{name}]\ncommand = ['sh', '${{ROOT}}/job.sh']\n{keys}\n")
}

pub fn site_of(apps: &[String]) -> Site {
    let site = Site::empty();
    let defaults = format!("[defaults]\nrollout_soak = '50ms'\nenv.ROOT = {:?}\n", site.path(""));
    site.write("apps.toml", &(defaults + &apps.concat()));
    site.write("server.sh", SERVER);
    site.write("job.sh", JOB);
    site
}

impl Site {
    pub(super) fn story(&self) -> String {
        self.read("story").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Returns the story so far, and begins a new one.
    pub(super) fn take_story(&self) -> String {
        let story = self.story();
        self.write("story", "");
        story
    }

    pub(super) fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }

    #[track_caller]
    pub(super) fn wait_for_detail(&self, app: &str, part: &str) {
        let says = || self.instance(app).detail.is_some_and(|detail| detail.contains(part));
        wait_until(&format!("{app} says {part:?}"), says);
    }

    #[track_caller]
    pub(super) fn replace_supervisor(&self, procman: &Procman) {
        procman.supervisor().signal(SIGKILL);
        self.wait_for_log("a new supervisor took over");
    }
}
