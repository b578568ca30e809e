//! Each test spoils a sound history in one way, and expects exactly that to be found.

use super::{Kind, check};
use crate::commands::verify::history::{Entry, Event, Group, Outcome, RecoveryDeadline, Topic};

/// Two plain records and a committed transaction with an aborted one in between, all read and taken
/// through both stages. A line is a client, an event, its fields, and perhaps `@` and a time.
const SOUND: &str = "
    p send a source - -
    p sent a done 0
    t send x source 1 -
    t abort 1
    verify healed p,t
    t send b source 2 -
    t send c source 2 -
    t commit 2
    t committed 2 done
    p send d source - -
    p sent d done 6
    r fetch 1 readers
    r fetched 1 -1
    r read readers 0 a
    r processed 0
    r read readers 3 b
    r processed 3
    r commit_offset 2 4
    r committed_offset 2
    r read readers 4 c
    r processed 4
    r read readers 6 d
    r processed 6
    r commit_offset 3 7
    r committed_offset 3
    f read first 0 a
    f send a1 middle 1 0
    f send b1 middle 1 3
    f send c1 middle 1 4
    f send d1 middle 1 6
    f committed 1 done
    s send a2 sink 1 0
    s send b2 sink 1 1
    s send c2 sink 1 2
    s send d2 sink 1 3
    s commit 1
    verify stored source 0 a -
    verify stored source 1 x 7
    verify marker source 2 7 abort
    verify stored source 3 b 7
    verify stored source 4 c 7
    verify marker source 5 7 commit
    verify stored source 6 d -
    verify stored middle 0 a1 8
    verify stored middle 1 b1 8
    verify stored middle 2 c1 8
    verify stored middle 3 d1 8
    verify marker middle 4 8 commit
    verify stored sink 0 a2 9
    verify stored sink 1 b2 9
    verify stored sink 2 c2 9
    verify stored sink 3 d2 9
    verify marker sink 4 9 commit
    verify final readers 7
    verify final first 7
    verify final second 4
    END";

fn entry(line: &str) -> Entry {
    fn name<T: serde::de::DeserializeOwned>(word: &str) -> T {
        serde_json::from_value(word.into()).unwrap()
    }
    let (line, at) = line.split_once('@').unwrap_or((line, "0"));
    let words: Vec<&str> = line.split_whitespace().collect();
    let (number, count) = (|word: &str| word.parse().unwrap(), |word: &str| word.parse().unwrap());
    let list = |word: &str| word.split(',').map(str::to_owned).collect();
    let partition = 0;
    let event = match words[1..] {
        ["send", value, topic, transaction, input] => Event::Send {
            value: value.into(),
            topic: name::<Topic>(topic),
            partition,
            transaction: transaction.parse().ok(),
            input: input.parse().ok(),
        },
        ["sent", value, outcome, offset] => {
            Event::Sent { value: value.into(), outcome: name(outcome), offset: offset.parse().ok() }
        }
        ["abort", own] => Event::Abort { transaction: count(own) },
        ["commit", own] => Event::Commit { transaction: count(own) },
        ["committed", own, outcome] => {
            Event::Committed { transaction: count(own), outcome: name::<Outcome>(outcome) }
        }
        ["read", group, offset, value] => Event::Read {
            group: name(group),
            partition,
            offset: number(offset),
            value: value.into(),
        },
        ["processed", offset] => Event::Processed { partition, offset: number(offset) },
        ["commit_offset", request, offset] => {
            Event::CommitOffset { request: count(request), partition, offset: number(offset) }
        }
        ["committed_offset", request] => {
            Event::CommittedOffset { request: count(request), partition }
        }
        ["fetch", request, group] => {
            Event::FetchOffsets { request: count(request), group: name::<Group>(group) }
        }
        ["fetched", request, offset] => {
            Event::FetchedOffset { request: count(request), partition, offset: number(offset) }
        }
        ["healed", writers] => Event::Healed { writers: list(writers), deadline: None },
        ["healed", writers, members, partitions] => {
            let (members, partitions) = (list(members), partitions.parse().unwrap());
            let deadline = Some(RecoveryDeadline { members, partitions, within_ms: 1_000 });
            Event::Healed { writers: list(writers), deadline }
        }
        ["used", process, idle_ms] => Event::DroppedConnectionUsed {
            process: process.into(),
            api: "JoinGroup".into(),
            idle_ms: count(idle_ms),
        },
        ["crashed", process] => Event::Crashed { process: process.into(), status: "101".into() },
        ["hung", process] => Event::Hung { process: process.into() },
        ["stored", topic, offset, value, producer] => Event::Stored {
            topic: name(topic),
            partition,
            offset: number(offset),
            value: value.into(),
            producer: producer.parse().ok(),
        },
        ["marker", topic, offset, producer, end] => Event::Marker {
            topic: name(topic),
            partition,
            offset: number(offset),
            producer: number(producer),
            commit: end == "commit",
        },
        ["final", group, offset] => {
            Event::FinalOffset { group: name(group), partition, offset: number(offset) }
        }
        _ => panic!("no such event: {line}"),
    };
    Entry { at: count(at), client: words[0].into(), event }
}

/// Replaces lines of the sound history, each by any number of others that semicolons separate.
fn edited(edits: &[(&str, &str)]) -> Vec<Entry> {
    let text = edits.iter().fold(SOUND.to_owned(), |text, (old, new)| {
        assert_eq!(text.matches(old).count(), 1, "{old}");
        text.replace(old, new)
    });
    let lines = text.split(['\n', ';']).filter(|line| !matches!(line.trim(), "" | "END"));
    lines.map(entry).collect()
}

#[track_caller]
fn assert_finds(kinds: &[Kind], edits: &[(&str, &str)]) {
    let anomalies = check(&edited(edits));
    assert_eq!(Vec::from_iter(anomalies.iter().map(|found| found.kind)), kinds, "{anomalies:#?}");
    assert!(anomalies.iter().all(|found| !found.evidence.is_empty()));
}

#[test]
fn a_sound_history_has_no_anomaly() {
    assert_finds(&[], &[]);
}

#[test]
fn an_unknown_outcome_may_go_either_way() {
    assert_finds(&[], &[("END", "p send e source - -; p sent e unknown -")]);
    assert_finds(&[], &[("p sent a done 0", "p sent a unknown -")]);
    assert_finds(&[], &[("t abort 1", "t commit 1; t committed 1 unknown")]);
}

#[test]
fn an_acknowledged_write_that_is_missing_is_lost() {
    assert_finds(&[Kind::LostWrite], &[("END", "p send e source - -; p sent e done 7")]);
    assert_finds(&[Kind::LostWrite], &[("t abort 1", "t committed 1 done")]);
    assert_finds(&[Kind::LostWrite], &[("END", "f read first 9 e")]);
}

#[test]
fn a_record_that_is_stored_or_handed_out_twice_is_a_duplicate() {
    let again = "verify stored source 7 x 7; verify marker source 8 7 abort";
    assert_finds(&[Kind::Duplicate], &[("END", again)]);
    assert_finds(&[Kind::Duplicate], &[("END", "r read readers 6 d")]);
}

#[test]
fn records_out_of_order_are_found_in_the_log_the_reads_and_the_output() {
    let swapped = [("t send b source 2 -", ""), ("t commit 2", "t send b source 2 -; t commit 2")];
    assert_finds(&[Kind::Reordering], &swapped);
    assert_finds(&[Kind::Reordering], &[("END", "r read readers 3 b")]);
    let crossed = [("b2 sink 1 1", "b2 sink 1 2"), ("c2 sink 1 2", "c2 sink 1 1")];
    assert_finds(&[Kind::Reordering], &crossed);
}

#[test]
fn a_reader_may_start_again_where_its_group_says() {
    let rebalance = "r committed_offset 2; r read readers 4 c; r fetch 9 readers; r fetched 9 4";
    assert_finds(&[], &[("r committed_offset 2", rebalance)]);
}

#[test]
fn an_aborted_read_is_shown_with_the_record_and_its_marker() {
    let entries = edited(&[("END", "f read first 1 x")]);
    let [found] = &check(&entries)[..] else { panic!("not one anomaly") };
    assert_eq!(found.kind, Kind::AbortedRead);
    let shown = Vec::from_iter(found.evidence.iter().map(|line| entries[*line].clone()));
    let expected =
        ["verify stored source 1 x 7", "verify marker source 2 7 abort", "f read first 1 x"];
    assert_eq!(shown, expected.map(entry));
}

#[test]
fn a_transaction_that_counts_in_part_is_torn() {
    assert_finds(&[Kind::TornTransaction], &[("t commit 2", "t send e source 2 -; t commit 2")]);
    assert_finds(&[Kind::TornTransaction], &[("s commit 1", "s send e sink 1 -; s commit 1")]);
}

#[test]
fn what_failed_or_was_never_committed_must_not_be_readable() {
    assert_finds(&[Kind::FailedButWritten], &[("p sent a done 0", "p sent a failed -")]);
    assert_finds(&[Kind::FailedButWritten], &[("f committed 1 done", "f committed 1 failed")]);
    assert_finds(&[Kind::FailedButWritten], &[("s commit 1", "s abort 1")]);
    assert_finds(&[Kind::FailedButWritten], &[("s commit 1", "")]);
}

#[test]
fn two_records_at_one_offset_conflict() {
    assert_finds(&[Kind::OffsetConflict], &[("p sent d done 6", "p sent d done 0")]);
    assert_finds(&[Kind::OffsetConflict], &[("p sent d done 6", "p sent d done 5")]);
    assert_finds(&[Kind::OffsetConflict], &[("f read first 0 a", "f read first 0 d")]);
}

#[test]
fn a_record_that_nobody_sent_is_unknown() {
    assert_finds(&[Kind::UnknownRecord], &[("END", "verify stored sink 5 z -")]);
}

#[test]
fn a_record_that_is_passed_over_or_committed_unprocessed_is_skipped() {
    assert_finds(&[Kind::SkippedRecord], &[("r read readers 4 c", "")]);
    assert_finds(&[Kind::SkippedRecord], &[("r commit_offset 2 4", "r commit_offset 2 5")]);
}

#[test]
fn a_committed_offset_must_not_move_back() {
    for behind in [
        "r commit_offset 4 4; r committed_offset 4",
        "r fetch 4 readers; r fetched 4 4",
        "g fetch 1 first; g fetched 1 4",
    ] {
        assert_finds(&[Kind::OffsetMovedBack], &[("END", behind)]);
    }
}

#[test]
fn a_late_plain_commit_or_a_concurrent_fetch_is_no_move_back() {
    let goes_on = "r fetch 4 readers; r fetched 4 4; r commit_offset 5 5; r committed_offset 5";
    assert_finds(&[], &[("r committed_offset 2", ""), ("END", goes_on)]);
    let asked = "q fetch 1 readers; r committed_offset 3";
    assert_finds(&[], &[("r committed_offset 3", asked), ("END", "q fetched 1 4")]);
}

#[test]
fn an_input_with_no_output_or_two_was_not_processed_once() {
    let none = [("s send b2 sink 1 1", ""), ("verify stored sink 1 b2 9", "")];
    assert_finds(&[Kind::NotProcessedOnce], &none);
    let again =
        "z send d3 sink 1 3; z commit 1; verify stored sink 5 d3 4; verify marker sink 6 4 commit";
    assert_finds(&[Kind::NotProcessedOnce], &[("END", again)]);
}

#[test]
fn a_silent_writer_a_lagging_group_and_an_endless_transaction_are_no_progress() {
    assert_finds(&[Kind::NoProgress], &[("p sent d done 6", "")]);
    assert_finds(&[Kind::NoProgress], &[("verify final readers 7", "verify final readers 6")]);
    assert_finds(&[Kind::NoProgress], &[("END", "verify hung r")]);
    let open = "t send e source 3 -; verify stored source 7 e 7";
    assert_finds(&[Kind::NoProgress], &[("END", open)]);
}

#[test]
fn a_client_that_dies_by_itself_is_a_crash() {
    assert_finds(&[Kind::Crash], &[("END", "verify crashed p")]);
}

/// The edits that give the sound history a deadline for its recovery, and then these.
fn with_deadline<'a>(edits: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let deadline = ("healed p,t", "healed p,t r,f,s 1");
    [&[deadline, ("s commit 1", "s commit 1; s committed 1 done")], edits].concat()
}

#[test]
fn a_recovery_may_take_until_its_deadline() {
    assert_finds(&[], &with_deadline(&[("p sent d done 6", "p sent d done 6 @1000")]));
    let late = with_deadline(&[("p sent d done 6", "p sent d done 6 @1001")]);
    assert_finds(&[Kind::NoProgress], &late);
    // The member is late, and so is its group.
    let late = with_deadline(&[("f committed 1 done", "f committed 1 done @1001")]);
    assert_finds(&[Kind::NoProgress; 2], &late);
}

#[test]
fn every_member_must_work_again_although_its_group_does() {
    let anomalies = check(&edited(&with_deadline(&[("r,f,s", "r,q,f,s")])));
    let [found] = &anomalies[..] else { panic!("{anomalies:#?}") };
    assert_eq!(found.what, "q did not work again, with 1 s allowed");
}

#[test]
fn every_writer_and_group_must_work_again_in_every_partition() {
    assert_finds(&[Kind::NoProgress; 5], &with_deadline(&[("r,f,s 1", "r,f,s 2")]));
}

#[test]
fn a_commit_of_nothing_new_and_an_uncommitted_write_are_no_recovery() {
    let again = "q read readers 6 d; q commit_offset 1 0; q committed_offset 1; r fetch 1 readers";
    let edits = [("r,f,s", "r,q,f,s"), ("r fetch 1 readers", again)];
    assert_finds(&[Kind::NoProgress], &with_deadline(&edits));
    let stored = ("t committed 2 done", "t sent b done 3; t committed 2 unknown");
    assert_finds(&[Kind::NoProgress], &with_deadline(&[stored]));
}

#[test]
fn work_from_before_a_round_ended_does_not_count_for_it() {
    let second = ("p sent d done 6", "verify healed p r 1; p sent d done 6");
    let anomalies = check(&edited(&with_deadline(&[second])));
    let of_p = anomalies.iter().filter(|found| found.what.starts_with("p did not work again"));
    assert_eq!(of_p.count(), 2, "{anomalies:#?}");
}

#[test]
fn a_connection_must_not_be_trusted_long_after_it_should_have_been_closed() {
    assert_finds(&[], &[("END", "verify used r 25000")]);
    assert_finds(&[Kind::IdleConnection], &[("END", "verify used r 25001")]);
}

#[test]
fn an_offset_that_has_expired_has_moved_back() {
    assert_finds(&[Kind::OffsetMovedBack], &[("END", "g fetch 1 first; g fetched 1 -1")]);
    assert_finds(&[Kind::OffsetMovedBack], &[("END", "r fetch 4 readers; r fetched 4 -1")]);
}
