//! `ready`, `health` and `on_event`.

use super::Mode;
use super::fields::Field;
use super::findings::fault;
use super::reader::Reader;
use super::values;
use crate::plan::{Endpoint, Health, Hook, Launch, Probe, ReadyPolicy, ReadySign, Template, log_pattern};
use std::num::{NonZeroU16, NonZeroU32};

const READY_PROBES: [&str; 3] = ["ready.http", "ready.tcp", "ready.command"];
const HEALTH_PROBES: [&str; 3] = ["health.http", "health.tcp", "health.command"];

pub fn ready(reader: &Reader, launch: &Launch) -> ReadyPolicy {
    let sign = |name: &str, field: &Field| match name {
        "ready.notify" => launch.notifies.then_some(ReadySign::Notify),
        "ready.log" => pattern(reader, field).map(ReadySign::Log),
        _ => probe(reader, name, launch).map(ReadySign::Probe),
    };
    let chosen = one_of(reader, &[&READY_PROBES[..], &["ready.log", "ready.notify"]].concat());
    let timeout = reader.positive_duration("ready.timeout").unwrap_or(ReadyPolicy::default().timeout);
    ReadyPolicy { sign: chosen.and_then(|field| sign(field.key.name, &field)).map(Box::new), timeout }
}

pub fn notifies(reader: &Reader) -> bool {
    let has_own_sign = READY_PROBES.iter().chain(&["ready.log"]).any(|name| reader.is_own(name));
    reader.boolean("ready.notify").unwrap_or(false) && (reader.is_own("ready.notify") || !has_own_sign)
}

pub fn health(reader: &Reader, launch: &Launch) -> Option<Box<Health>> {
    let (interval, timeout) = (reader.positive_duration("health.interval"), reader.positive_duration("health.timeout"));
    let failures = reader.parsed::<NonZeroU32>("health.failures");
    let Some(field) = one_of(reader, &HEALTH_PROBES) else {
        let setting =
            ["health.interval", "health.timeout", "health.failures"].into_iter().find(|name| reader.is_own(name));
        let fix = "add `health.http`, `health.tcp` or `health.command`";
        reader
            .findings
            .warn(reader.field(setting?)?.place, fault("there is no health check for this to apply to", fix));
        return None;
    };
    let usual = Health::new(probe(reader, field.key.name, launch)?);
    let (interval, timeout) = (interval.unwrap_or(usual.interval), timeout.unwrap_or(usual.timeout));
    Some(Box::new(Health { interval, timeout, failures: failures.map_or(usual.failures, NonZeroU32::get), ..usual }))
}

pub fn hooks(reader: &Reader) -> Box<[Hook]> {
    const KEYS: [&str; 5] =
        ["on_event.ready", "on_event.crash", "on_event.unhealthy", "on_event.gave_up", "on_event.rollout_failed"];
    KEYS.into_iter()
        .zip(Hook::EVENTS)
        .filter_map(|(key, event)| Some(Hook { event: event.into(), argv: argv(reader, key)? }))
        .collect()
}

/// The app's own choice replaces that of `[defaults]`.
fn one_of<'a>(reader: &Reader<'a>, names: &[&str]) -> Option<Field<'a>> {
    let has_own = names.iter().any(|name| reader.is_own(name));
    let set = names.iter().filter(|name| reader.is_own(name) == has_own).filter_map(|name| reader.field(name));
    let mut set = set.filter(|field| field.value.as_bool() != Some(false));
    let first = set.next()?;
    if let Some(second) = set.next() {
        let cause = format!("`{}` and `{}` cannot both be set", first.key.name, second.key.name);
        reader.findings.error(second.place, fault(cause, "keep one, or test both in a `command`"));
    }
    Some(first)
}

fn pattern<'a>(reader: &Reader<'a>, field: &Field<'a>) -> Option<String> {
    let text = reader.text(field)?;
    let Err(error) = log_pattern(&text.value) else { return Some(text.value) };
    // Its other lines quote the pattern, which may hold a variable's value.
    let error = error.to_string();
    let cause = format!(
        "`ready.log` is not a valid regular expression: {}",
        error.lines().last().unwrap_or_default().trim_start_matches("error: ")
    );
    reader.fail(
        field.place,
        fault(cause, "to match any of `.()[]{}*+?|^$\\` itself, put a backslash before it, within single quotes"),
    )
}

fn probe(reader: &Reader, name: &str, launch: &Launch) -> Option<Probe> {
    if name.ends_with(".command") {
        return argv(reader, name).map(Probe::Command);
    }
    let field = reader.field(name)?;
    let text = reader.template(&field)?.value;
    let (endpoint, path) = match (name.ends_with(".http"), text.split_once("://")) {
        (false, _) if values::boolean(&text) == Some(true) => (Some(Endpoint::default()), None),
        (false, _) if port(&text).is_some() => (Some(Endpoint { host: None, port: port(&text) }), None),
        (false, _) => (endpoint(&text, None), None),
        (true, _) if text.starts_with('/') => (Some(Endpoint::default()), Some(text.as_str())),
        (true, Some((scheme, rest))) if scheme.eq_ignore_ascii_case("http") => {
            let (authority, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
            (endpoint(authority, Some("80")), Some(path))
        }
        (true, Some(_)) => {
            return reader.fail(
                field.place,
                fault("a probe speaks only plain HTTP", "for HTTPS, use a `command` that runs curl"),
            );
        }
        (true, None) => (None, None),
    };
    let is_sendable = |path: &str| !path.contains(|c: char| c != '\0' && (c.is_whitespace() || c.is_control()));
    let endpoint = endpoint.filter(|_| path.is_none_or(is_sendable)).or_else(|| reader.mismatch(&field))?;
    // Which programs are Node may depend on files that only the real machine has.
    if endpoint.port.is_none()
        && launch.port.is_none()
        && !launch.shares_ports()
        && reader.machine.mode != Mode::SyntaxOnly
    {
        return reader.fail(
            field.place,
            fault(format!("`{name}` does not say which port to try"), "add `port`, or write the address out"),
        );
    }
    Some(path.map_or(Probe::Tcp(endpoint.clone()), |path| Probe::Http { endpoint, path: path.into() }))
}

fn port(text: &str) -> Option<Template> {
    let is_port =
        Template::from(text).render(crate::plan::Identity { index: 1, port: Some(1) }).parse::<NonZeroU16>().is_ok();
    is_port.then(|| text.into())
}

fn endpoint(authority: &str, usual_port: Option<&str>) -> Option<Endpoint> {
    let (host, number) =
        authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).or_else(|| Some((authority, usual_port?)))?;
    let host = Some(host.trim_matches(['[', ']'])).filter(|host| !host.is_empty());
    (!host.is_some_and(|host| host.contains([' ', '/', '@', '\r', '\n'])))
        .then_some(Endpoint { host: host.map(Into::into), port: Some(port(number)?) })
}

/// A string is left to the shell, so that nothing is ever pasted into it.
fn argv(reader: &Reader, name: &str) -> Option<Vec<Template>> {
    let field = reader.field(name)?;
    let words = match field.value.as_str() {
        Some(script) if script.trim().is_empty() || script.contains('\0') => return reader.mismatch(&field),
        Some(script) => {
            if let Some(complaint) =
                (reader.machine.mode != Mode::Run).then(|| reader.machine.shell_complaint(script)).flatten()
            {
                return reader
                    .fail(field.place, fault(format!("/bin/sh cannot read `{name}`: {complaint}"), "correct it"));
            }
            vec!["/bin/sh".into(), "-c".into(), script.into()]
        }
        None if field.value.is_array() => reader.list(name, |item| Some(reader.template(item)?.value.into()))?,
        None => Vec::new(),
    };
    Some(words).filter(|words| !words.is_empty()).or_else(|| reader.mismatch(&field))
}
