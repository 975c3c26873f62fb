//! What the journal holds, so that a successor needs nothing from the file, which may have changed.

use super::Supervisor;
use super::fallbacks::Fallbacks;
use crate::config::Sources;
use crate::os::descriptors::Inheritance;
use crate::os::table::Table;
use crate::plan::Settings;
use crate::reconcile::{Amendment, Counters, Decisions, Fleet, Number, Service};
use crate::store::Journal;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::sync::Arc;

/// Of all that is handed over: these entries, the shared table, the roles of descriptors and the
/// keeper's estate. A release that changes any of them, other than by adding what its
/// predecessors ignore, raises it, and still reads the older ones.
const FORMAT: u32 = 2;
/// An app with this many slots is written down by amendments, which cost a copy of its slots.
const LARGE_APP: usize = 16;
pub const REFUSAL: &str = "it cannot read the records";

/// What holds for the supervisor as a whole.
#[derive(Clone, Serialize, Deserialize)]
pub struct Standing {
    pub sources: Arc<Sources>,
    #[serde(default)]
    pub fallbacks: Fallbacks,
    pub settings: Settings,
    reload_error: Option<String>,
    #[serde(skip)]
    is_written: bool,
}

impl Standing {
    pub fn new(sources: Sources, settings: Settings) -> Self {
        Self {
            sources: sources.into(),
            fallbacks: Fallbacks::default(),
            settings,
            reload_error: None,
            is_written: false,
        }
    }

    pub fn forget_fallbacks(&mut self, fleet: &Fleet) {
        self.is_written &= !self.fallbacks.forget_settled(fleet);
    }

    pub fn reload_error(&self) -> Option<&String> {
        self.reload_error.as_ref()
    }

    pub fn set_reload_error(&mut self, error: Option<String>) {
        self.is_written &= self.reload_error == error;
        self.reload_error = error;
    }
}

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    Format(u32),
    Counters(Counters),
    Standing(Cow<'a, Standing>),
    Service(Cow<'a, Service>),
    /// Since format 2.
    Amendment(Box<Amendment>),
    Gone(Number),
}

fn everything<'a>(fleet: &'a Fleet, standing: &'a Standing) -> impl Iterator<Item = Entry<'a>> {
    let head = [Entry::Format(FORMAT), Entry::Counters(fleet.counters()), Entry::Standing(Cow::Borrowed(standing))];
    head.into_iter().chain(fleet.services().map(|service| Entry::Service(Cow::Borrowed(service))))
}

/// The standing is missing at a first start.
pub fn take_over(
    table: &'static Table,
    inheritance: &mut Inheritance,
) -> io::Result<(Journal, Fleet, Option<Standing>)> {
    let (mut counters, mut standing, mut services) = (Counters::default(), None, BTreeMap::new());
    let journal = Journal::take_over(table, inheritance, |entry: Entry<'static>| match entry {
        Entry::Format(_) => {}
        Entry::Counters(latest) => counters = latest,
        Entry::Standing(latest) => standing = Some(latest.into_owned()),
        Entry::Service(service) => drop(services.insert(service.number(), service.into_owned())),
        Entry::Amendment(amendment) => {
            let earlier = services.remove(&amendment.number());
            services.insert(amendment.number(), amendment.applied_to(earlier));
        }
        Entry::Gone(number) => drop(services.remove(&number)),
    })?;
    Ok((journal, Fleet::restore(services.into_values(), counters), standing))
}

/// For a program that is asked whether it can take over.
pub fn try_reading(records: impl BufRead) -> Result<(), String> {
    let mut entries = records.lines().map(|line| serde_json::from_str::<Entry>(&line.unwrap_or_default()));
    match entries.next() {
        Some(Ok(Entry::Format(1..=FORMAT))) => {
            entries.try_for_each(|entry| entry.map(drop).map_err(|_| REFUSAL.into()))
        }
        Some(Ok(Entry::Format(other))) => {
            Err(format!("{REFUSAL}, which have format {other}; it knows formats up to {FORMAT}"))
        }
        _ => Err(REFUSAL.into()),
    }
}

impl Supervisor {
    pub(super) fn all_records(&self) -> Vec<u8> {
        let lines = everything(&self.fleet, &self.standing).map(|entry| serde_json::to_vec(&entry).unwrap_or_default());
        lines.flat_map(|line| line.into_iter().chain(*b"\n")).collect()
    }

    pub(super) fn write_down(&mut self, decisions: &Decisions) {
        let standing_changed = !std::mem::replace(&mut self.standing.is_written, true);
        if decisions.touched.is_empty() && !standing_changed {
            return;
        }
        let (fleet, standing) = (&self.fleet, || Entry::Standing(Cow::Borrowed(&self.standing)));
        let counters = || [Entry::Counters(fleet.counters())].into_iter();
        let entry = |&number| match fleet.service(number) {
            Some(service) if service.slots().len() >= LARGE_APP => {
                Entry::Amendment(self.told.entry(number).or_default().catch_up_with(service).into())
            }
            service => {
                self.told.remove(&number);
                service.map_or(Entry::Gone(number), |service| Entry::Service(Cow::Borrowed(service)))
            }
        };
        // At once, so that `told` keeps up even if the journal writes everything instead.
        let entries: Vec<_> = decisions.touched.iter().map(entry).collect();
        let changes = counters().chain(standing_changed.then(standing)).chain(entries);
        let result = self.journal.record(changes, || everything(fleet, &self.standing));
        if let (Err(error), false) = (&result, self.journal_is_failing) {
            log::error!("cannot keep the records for a takeover: {}", crate::os::describe(error));
        }
        self.journal_is_failing = result.is_err();
    }
}
