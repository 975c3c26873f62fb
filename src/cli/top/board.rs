//! What the dashboard knows, and which of it is in sight. Pure.

use crate::report::{InstanceStatus, StateName, Status};
use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

/// Enough for half of a wide screen.
const SAMPLES: usize = 120;

pub struct Row {
    /// Also its target: `web.2`, or `web` for an app with no instances.
    pub name: String,
    pub app: String,
    pub instance: InstanceStatus,
    /// Tenths of a percent, newest first.
    pub cpu: VecDeque<u64>,
    /// Bytes, newest first.
    pub memory: VecDeque<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sort {
    #[default]
    File,
    Cpu,
    Memory,
    Restarts,
}

pub enum Notice {
    Working(String),
    Done(String),
    Failed(String),
}

/// The last output of the row that is called `name`.
#[derive(Default)]
pub struct Log {
    pub name: String,
    pub lines: Vec<LogLine>,
}

pub struct LogLine {
    pub clock: Option<String>,
    pub is_stderr: bool,
    pub text: String,
}

#[derive(Default)]
pub struct Board {
    /// In the order of the file.
    pub rows: Vec<Row>,
    /// The rows that pass the filter, sorted.
    pub listed: Vec<usize>,
    /// Places in `listed`.
    pub selection: usize,
    pub first_in_sight: usize,
    /// How many rows the screen had room for.
    pub page: usize,
    pub filter: String,
    pub is_typing: bool,
    pub sort: Sort,
    pub log: Log,
    pub notice: Option<Notice>,
    /// From the supervisor, such as that a reload failed.
    pub warning: Option<String>,
    /// Why the figures are stale.
    pub absence: Option<String>,
}

impl Board {
    pub fn selected(&self) -> Option<&Row> {
        self.listed.get(self.selection).map(|&row| &self.rows[row])
    }

    pub fn update(&mut self, status: Status) {
        let selected = self.selected().map(|row| row.name.clone());
        let mut graphs: HashMap<_, _> = self.rows.drain(..).map(|row| (row.name, (row.cpu, row.memory))).collect();
        self.absence = None;
        self.warning = status.last_reload.error.map(|error| format!("the last reload failed: {error}"));
        for app in status.apps {
            self.warning = self.warning.take().or(app.notes.first().map(|note| format!("{}: {note}", app.name)));
            let idle = || InstanceStatus { detail: Some("no instances".into()), ..InstanceStatus::default() };
            let idle = app.instances.is_empty().then(|| (app.name.clone(), idle()));
            let named =
                app.instances.into_iter().map(|instance| (format!("{}.{}", app.name, instance.index), instance));
            for (name, instance) in named.chain(idle) {
                let (mut cpu, mut memory) = graphs.remove(&name).unwrap_or_default();
                for (graph, sample) in [(&mut cpu, cpu_tenths(&instance)), (&mut memory, instance.memory_bytes)] {
                    graph.truncate(SAMPLES - 1);
                    graph.push_front(sample.unwrap_or(0));
                }
                self.rows.push(Row { name, app: app.name.clone(), instance, cpu, memory });
            }
        }
        self.list(selected);
    }

    /// After a change to the filter or the order.
    pub fn rearrange(&mut self) {
        self.list(self.selected().map(|row| row.name.clone()));
    }

    /// The selection stays with its instance, so that a key acts on the one that was meant.
    fn list(&mut self, selected: Option<String>) {
        let filter = self.filter.to_lowercase();
        let passes = |row: &Row| row.name.to_lowercase().contains(&filter) || row.instance.state.as_str() == filter;
        self.listed = (0..self.rows.len()).filter(|&row| passes(&self.rows[row])).collect();
        self.listed.sort_by_key(|&row| {
            let instance = &self.rows[row].instance;
            Reverse(match self.sort {
                Sort::File => None,
                Sort::Cpu => cpu_tenths(instance),
                Sort::Memory => instance.memory_bytes,
                Sort::Restarts => Some(instance.restarts.into()),
            })
        });
        let place = self.listed.iter().position(|&row| Some(&self.rows[row].name) == selected.as_ref());
        self.select(place.unwrap_or(self.selection));
    }

    pub fn select(&mut self, place: usize) {
        self.selection = place.min(self.listed.len().saturating_sub(1));
    }

    /// Scrolls no further than it takes to show the selection among `page` rows.
    pub fn scroll(&mut self, page: usize) {
        self.page = page.max(1);
        let first = self.first_in_sight.min(self.listed.len().saturating_sub(self.page));
        self.first_in_sight = first.clamp((self.selection + 1).saturating_sub(self.page), self.selection);
    }

    pub fn count(&self, state: StateName) -> usize {
        self.rows.iter().filter(|row| row.instance.state == state).count()
    }
}

fn cpu_tenths(instance: &InstanceStatus) -> Option<u64> {
    instance.cpu_percent.map(|percent| (percent * 10.0).round() as u64)
}
