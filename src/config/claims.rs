//! What apps compete for: names, ports and the allowance of instances.

use super::findings::{FileId, Place, fault};
use super::reader::Reader;
use crate::plan::{App, MAX_INSTANCES, Port, PortMode};
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct Claims {
    names: HashMap<String, FileId>,
    /// Ranges that do not overlap: by first port, the last one and the app.
    ports: BTreeMap<u32, (u32, String)>,
    instances: u32,
    pub dependency_places: super::relations::Places,
}

impl Claims {
    pub fn add(&mut self, app: &App, name_place: Place, reader: &Reader) {
        let place_of = |key| reader.field(key).map_or(name_place, |field| field.place);
        if let Some(first) = self.names.insert(app.name.clone(), name_place.file) {
            let cause = format!("`{}` is already defined in {}", app.name, reader.findings.file_name(first));
            return reader.findings.error(name_place, fault(cause, "rename or remove one of the two"));
        }
        let was_within_limit = self.instances <= MAX_INSTANCES;
        self.instances = self.instances.saturating_add(app.instances);
        if was_within_limit && self.instances > MAX_INSTANCES {
            let cause = format!("`{}` takes the total past the limit of {MAX_INSTANCES} instances", app.name);
            reader.findings.error(place_of("instances"), fault(cause, "run fewer, or split the apps over two files"));
        }
        if let Some(port) = &app.launch.port {
            self.add_ports(app, port, place_of("port"), reader);
        }
    }

    fn add_ports(&mut self, app: &App, port: &Port, place: Place, reader: &Reader) {
        let first = u32::from(port.number);
        let last = if port.mode == PortMode::Increment { first + app.instances.saturating_sub(1) } else { first };
        let rival = self.ports.range(..=last).next_back().filter(|(_, (end, _))| *end >= first);
        if last > u16::MAX.into() {
            let cause = format!("the last instances of `{}` would get ports above 65535", app.name);
            reader.findings.error(place, fault(cause, "start from a lower port"));
        } else if let Some((start, (end, rival))) = rival {
            let fix = if start < end || first < last {
                "move one of them: with \"increment\", an app takes one port for each instance"
            } else {
                "give each app a port of its own"
            };
            reader.findings.error(place, fault(format!("`{}` and `{rival}` use the same port", app.name), fix));
        } else {
            self.ports.insert(first, (last, app.name.clone()));
        }
    }
}
