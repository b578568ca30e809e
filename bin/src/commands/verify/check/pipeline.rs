//! Whether each stage made exactly one readable output from each readable input, in order.

use std::collections::HashMap;

use super::anomaly::{Findings, Kind};
use super::logs::{Logs, PartitionLog, Stored};
use super::progress::final_offsets;
use super::writes::Writes;
use crate::commands::verify::history::{Entry, Group};

pub(super) fn check(
    entries: &[Entry],
    logs: &Logs<'_>,
    writes: &Writes<'_>,
    findings: &mut Findings,
) {
    let committed = final_offsets(entries);
    for stage in Group::ALL {
        let Some(output) = stage.output() else { continue };
        for (partition, inputs) in logs.of(stage.input()) {
            let made = outputs_by_input(logs.get(output, partition), inputs, writes, findings);
            // What lies beyond the committed offset is merely not done yet.
            let Some(&(proof, end)) = committed.get(&(stage, partition)) else { continue };
            for input in inputs.readable().take_while(|input| input.offset < end) {
                if !made.contains_key(&input.offset) {
                    let what = format!("{} at {} has no output", input.value, input.place());
                    findings.add(Kind::NotProcessedOnce, what, input.evidence().chain([proof]));
                }
            }
        }
    }
}

fn outputs_by_input<'l>(
    outputs: &'l PartitionLog<'l>,
    inputs: &PartitionLog<'_>,
    writes: &Writes<'_>,
    findings: &mut Findings,
) -> HashMap<i64, (usize, &'l Stored<'l>)> {
    let (mut made, mut previous) = (HashMap::new(), None);
    for output in outputs.readable() {
        let Some(write) = writes.of_value(output.value) else { continue };
        let Some(input) = write.input.and_then(|offset| inputs.at(offset)) else { continue };
        let (place, evidence) = (input.place(), [write.line, output.line]);
        if let Some((sent, first)) = made.insert(input.offset, (write.line, output)) {
            let what = format!("{place} has the outputs {} and {}", first.place(), output.place());
            findings.add(
                Kind::NotProcessedOnce,
                what,
                [sent, first.line].into_iter().chain(evidence),
            );
        } else if let Some((offset, line)) = previous.replace((input.offset, output.line))
            && offset > input.offset
        {
            let what = format!("the output of {place} follows that of offset {offset}");
            findings.add(Kind::Reordering, what, [line].into_iter().chain(evidence));
        }
    }
    made
}
