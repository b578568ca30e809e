//! `klamm decode --html`

use std::io::Read;
use std::path::Path;

use klamm::TopicPartition;

use super::input::InputFaults;
use super::segment;
use crate::failure::Result;
use crate::html::Page;
use crate::stored::Pieced;
use crate::traffic::diagram::Diagram;
use crate::ui::{self, counted};

pub(super) fn of_traffic(diagram: Diagram, input: &str, path: &Path) -> Result {
    let frames = counted(diagram.arrows.len() as u64, "frame");
    let mut page = Page::new(&title(input), &format!("{frames}, decoded by klamm."));
    page.arrows(diagram.arrows);
    admit_to_leaving_out(&mut page, diagram.left_out, "frame");
    for (name, partition) in &diagram.sightings.partitions {
        page.strip(&format!("{name}, as far as these frames show it"), partition, &[]);
        admit_to_leaving_out(&mut page, partition.left_out(), "offset");
    }
    page.write(path)
}

pub(super) fn of_segment(
    input: impl Read,
    name: Option<TopicPartition>,
    faults: &mut InputFaults,
    path: &Path,
) -> Result {
    let mut partition = Pieced::default();
    let outcome = segment::decode(input, faults, |batch, _| {
        let fault = match batch.verify_crc() {
            Err(error) => Some(error.to_string()),
            Ok(()) if partition.add(batch.clone()) => None,
            Ok(()) => Some(format!("offset {} has been drawn already", batch.base_offset())),
        };
        Ok(fault)
    });
    let name = name.map_or("The partition".to_owned(), |name| name.to_string());
    let mut page = Page::new(&title(&faults.name), "A log segment, decoded by klamm.");
    page.strip(&format!("{name}, as far as this segment shows it"), &partition, &[]);
    admit_to_leaving_out(&mut page, partition.left_out(), "offset");
    page.write(path).and(outcome)
}

/// A page gets passed around, so it does not tell which folder its input was in.
fn title(input: &str) -> String {
    Path::new(input).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn admit_to_leaving_out(page: &mut Page, count: u64, noun: &str) {
    if count > 0 {
        let text = format!("the page has no room for the last {}", counted(count, noun));
        ui::warning(&text);
        page.prose(&format!("This input is long, and {text}."));
    }
}
