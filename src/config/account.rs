//! `user` and `group`.

use super::Mode;
use super::expand;
use super::findings::fault;
use super::reader::{Reader, Text};
use super::variables::Layer;
use crate::plan::Account;

#[derive(Default)]
pub struct RunAs {
    /// `None` when nothing needs to change.
    pub account: Option<Account>,
    pub is_other_user: bool,
    /// The user does not exist, so there are no rights to read its files with.
    pub is_unknown: bool,
}

struct User {
    name: String,
    uid: u32,
    gid: u32,
}

/// Also gives `reader` the user's home and variables.
pub fn read(reader: &mut Reader) -> RunAs {
    let [user, group] = ["user", "group"].map(|name| {
        let field = reader.field(name)?;
        let text = reader.text(&field)?;
        if text.value.is_empty() || field.value.is_bool() { reader.mismatch(&field) } else { Some(text) }
    });
    let Some(named) = user.as_ref().or(group.as_ref()) else { return RunAs::default() };
    let machine = reader.machine;
    if machine.mode == Mode::SyntaxOnly {
        if let Some(user) = &user {
            adopt(reader, user, &user.value, &format!("/home/{}", user.value));
        }
        return RunAs::default();
    }

    let gid = group.as_ref().and_then(|group| find_group(reader, group));
    let found = match &user {
        Some(user) => find_user(reader, user),
        None => {
            let name = machine.user(&machine.uid.to_string()).map_or_else(|| machine.uid.to_string(), |own| own.name);
            Some(User { name, uid: machine.uid, gid: machine.gid })
        }
    };
    let Some(User { name, uid, gid: usual_gid }) = found else {
        return RunAs { account: None, is_other_user: true, is_unknown: true };
    };
    let is_other_user = uid != machine.uid;
    if !is_other_user && gid.is_none_or(|gid| gid == machine.gid) {
        return RunAs::default();
    }
    if machine.uid != 0 {
        let (what, text) = if is_other_user { ("user", named) } else { ("group", group.as_ref().unwrap_or(named)) };
        let cause = format!("cannot switch to {what} {}: procman is not running as root", text.quoted());
        reader.obstruct(text.place, fault(cause, format!("run procman as root, or remove `{what}`")));
    }
    let gid = gid.unwrap_or(usual_gid);
    let groups = machine.groups_of(&name, gid);
    RunAs { account: Some(Account { name, uid, gid, groups }), is_other_user, is_unknown: false }
}

fn find_user(reader: &mut Reader, text: &Text) -> Option<User> {
    if let Some(user) = reader.machine.user(&text.value) {
        adopt(reader, text, &user.name, &user.dir.to_string_lossy());
        return Some(User { name: user.name, uid: user.uid.as_raw(), gid: user.gid.as_raw() });
    }
    // Containers often run under an id that has no account.
    adopt(reader, text, &text.value, "/");
    let uid = numeric_id(text).or_else(|| missing(reader, "user", text))?;
    Some(User { name: text.value.clone(), uid, gid: uid })
}

fn find_group(reader: &Reader, text: &Text) -> Option<u32> {
    reader.machine.group_id(&text.value).or_else(|| numeric_id(text)).or_else(|| missing(reader, "group", text))
}

/// To the kernel, the highest id means "no change".
fn numeric_id(text: &Text) -> Option<u32> {
    text.value.parse().ok().filter(|&id| id != u32::MAX)
}

fn missing(reader: &Reader, what: &str, text: &Text) -> Option<u32> {
    let cause = format!("cannot switch to {what} {}: there is no such {what}", text.quoted());
    reader.obstruct(text.place, fault(cause, format!("correct the name, or create it with `{what}add`")));
    None
}

fn adopt(reader: &mut Reader, user: &Text, name: &str, home: &str) {
    for (variable, value) in [("HOME", home), ("USER", name), ("LOGNAME", name)] {
        reader.variables.define(Layer::Account, variable, expand::escape(value), user.place);
    }
    reader.variables.forget_values();
    reader.home = Some(home.into());
}
