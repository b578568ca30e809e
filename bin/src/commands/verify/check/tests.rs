//! Each test spoils a sound history in one way, and expects exactly that to be found.

use super::{Kind, check};
use crate::commands::verify::history::{Entry, Event, Group, Outcome, RecoveryDeadline, Topic};

/// Two plain records and a committed transaction with an aborted one in between, all read and taken
/// through both stages. A line is a client, an event, its fields, and perhaps `@` and a time.
/// In a value, `~` stands for a space.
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
    let words = Vec::from_iter(line.split_whitespace().map(|word| word.replace('~', " ")));
    let words = Vec::from_iter(words.iter().map(String::as_str));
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
        ["share"] => Event::ShareStarted,
        ["share_fetch", request] => Event::ShareFetch { request: count(request) },
        ["acquired", request, first, last] => Event::Acquired {
            request: count(request),
            partition,
            first: number(first),
            last: number(last),
        },
        ["delivered", offset, value] => {
            Event::Delivered { partition, offset: number(offset), value: value.into(), delivery: 1 }
        }
        ["accept", offset] => Event::Accept { partition, offset: number(offset) },
        ["accepted", offset, outcome] => {
            Event::Accepted { partition, offset: number(offset), outcome: name(outcome) }
        }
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
            let ledger_partitions = u8::from(words[3].contains('l'));
            let deadline =
                Some(RecoveryDeadline { members, partitions, ledger_partitions, within_ms: 1_000 });
            Event::Healed { writers: list(writers), deadline }
        }
        ["used", process, idle_ms] => Event::DroppedConnectionUsed {
            process: process.into(),
            api: "JoinGroup".into(),
            idle_ms: count(idle_ms),
        },
        ["crashed", process] => Event::Crashed { process: process.into(), status: "101".into() },
        ["hung", process] => Event::Hung { process: process.into() },
        ["ledger_committed", offset] => {
            Event::LedgerCommitted { partition, offset: number(offset) }
        }
        ["change", offset, key, ref value @ ..] => Event::Stored {
            topic: Topic::Changelog,
            partition,
            offset: number(offset),
            key: Some(key.into()),
            value: value.concat(),
            producer: Some(5),
        },
        ["stored", topic, offset, value, producer] => Event::Stored {
            topic: name(topic),
            partition,
            offset: number(offset),
            key: None,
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

/// A deposit, a transfer that is retried once and overtaken, an invalid payment, a flaky one that runs
/// out of retries, a closing and an audit. One payment is aborted, and so is one step of the ledger.
const LEDGER: &str = "
    p send 1~sound~a~gets~5 payments - -
    p send 2~flaky~a~pays~2~b payments - -
    p send 3~sound~c~gets~7 payments - -
    p send 4~invalid~a~gets~1 payments - -
    p send 5~flaky~a~gets~1 payments - -
    p send 6~sound~c~joins~b payments - -
    p send 7~sound~a~audits payments - -
    t send 8~sound~d~gets~1 payments 3 -
    l read ledger 0 1~sound~a~gets~5
    l ledger_committed 7
    verify stored payments 0 1~sound~a~gets~5 -
    verify stored payments 1 2~flaky~a~pays~2~b -
    verify stored payments 2 3~sound~c~gets~7 -
    verify stored payments 3 4~invalid~a~gets~1 -
    verify stored payments 4 5~flaky~a~gets~1 -
    verify stored payments 5 6~sound~c~joins~b -
    verify stored payments 6 7~sound~a~audits -
    verify stored payments 7 8~sound~d~gets~1 7
    verify marker payments 8 7 abort
    verify stored ledger-retry-1 0 2~flaky~a~pays~2~b 5
    verify stored ledger-retry-1 1 5~flaky~a~gets~1 5
    verify marker ledger-retry-1 9 5 commit
    verify stored ledger-retry-2 0 5~flaky~a~gets~1 5
    verify marker ledger-retry-2 9 5 commit
    verify stored receipts 0 1~sound~a~gets~5~=~[5] 5
    verify marker receipts 1 5 abort
    verify stored receipts 2 1~sound~a~gets~5~=~[5] 5
    verify stored receipts 3 3~sound~c~gets~7~=~[7] 5
    verify stored receipts 4 2~flaky~a~pays~2~b~=~[3,2] 5
    verify stored receipts 5 6~sound~c~joins~b~=~[null,9] 5
    verify stored receipts 6 7~sound~a~audits~=~[3,9,null,null,null,null,null,null,null,null,null,null] 5
    verify marker receipts 9 5 commit
    verify stored dead-letters 0 4~invalid~a~gets~1 5
    verify stored dead-letters 1 5~flaky~a~gets~1 5
    verify marker dead-letters 9 5 commit
    verify change 0 c 7
    verify change 1 a 3
    verify change 2 b 9
    verify change 3 c
    verify marker ledger-accounts-changelog 7 5 commit
    verify change 8 a 4
    verify marker ledger-accounts-changelog 9 5 abort
    verify final ledger 7";

#[track_caller]
fn assert_finds_in_ledger(kinds: &[Kind], edits: &[(&str, &str)]) {
    assert_finds(kinds, &[&[("END", LEDGER)], edits].concat());
}

/// The edit that adds a readable record at the end of one of the ledger's topics.
fn appended(topic: &str, value: &str) -> (&'static str, String) {
    let lines = format!("verify stored {topic} 10 {value} 5; verify marker {topic} 11 5 commit");
    ("verify final ledger", format!("{lines}; verify final ledger"))
}

#[test]
fn a_sound_ledger_has_no_anomaly_even_if_its_changelog_is_compacted() {
    assert_finds_in_ledger(&[], &[]);
    assert_finds_in_ledger(&[], &[("verify change 0 c 7", "")]);
    assert_finds_in_ledger(&[], &[("verify change 0 c 7", ""), ("verify change 3 c", "")]);
}

#[test]
fn a_payment_needs_exactly_one_receipt_or_dead_letter() {
    for lost in ["0 4~invalid~a~gets~1 5", "1 5~flaky~a~gets~1 5"] {
        let line = format!("verify stored dead-letters {lost}");
        assert_finds_in_ledger(&[Kind::NotProcessedOnce], &[(&line, "")]);
    }
    for (topic, again) in [
        ("dead-letters", "4~invalid~a~gets~1"),
        ("dead-letters", "2~flaky~a~pays~2~b"),
        ("ledger-retry-1", "2~flaky~a~pays~2~b"),
    ] {
        let (old, new) = appended(topic, again);
        assert_finds_in_ledger(&[Kind::NotProcessedOnce], &[(old, &new)]);
    }
}

#[test]
fn a_payment_that_counts_twice_is_found_although_the_balances_add_up() {
    let (old, new) = appended("receipts", "1~sound~a~gets~5~=~[8]");
    let edits = [(old, &*new), ("change 1 a 3", "change 1 a 8")];
    assert_finds_in_ledger(&[Kind::NotProcessedOnce], &edits);
}

#[test]
fn a_payment_beyond_the_committed_offset_is_only_late() {
    let unpaid =
        "p send 9~sound~a~gets~1 payments - -; verify stored payments 9 9~sound~a~gets~1 -";
    let edit = format!("{unpaid}; verify final ledger");
    assert_finds_in_ledger(&[Kind::NoProgress], &[("verify final ledger", &edit)]);
}

#[test]
fn a_payment_must_take_the_way_of_its_failure() {
    let retried_too_little = ("verify stored ledger-retry-2 0 5~flaky~a~gets~1 5", "");
    assert_finds_in_ledger(&[Kind::Misrouted], &[retried_too_little]);
    let skipped = ("ledger-retry-1 0 2~flaky", "ledger-retry-2 1 2~flaky");
    assert_finds_in_ledger(&[Kind::Misrouted], &[skipped]);
    for never_retried in ["4~invalid~a~gets~1", "3~sound~c~gets~7"] {
        let (old, new) = appended("ledger-retry-1", never_retried);
        assert_finds_in_ledger(&[Kind::Misrouted], &[(old, &new)]);
    }
    let (old, new) = appended("receipts", "4~invalid~a~gets~1~=~[4]");
    let paid = [
        (old, &*new),
        ("verify stored dead-letters 0 4~invalid~a~gets~1 5", ""),
        ("change 1 a 3", "change 1 a 4"),
    ];
    assert_finds_in_ledger(&[Kind::Misrouted, Kind::Reordering], &paid);
}

#[test]
fn what_the_ledger_makes_of_an_aborted_payment_or_of_none_is_unknown() {
    for (topic, value) in
        [("dead-letters", "8~sound~d~gets~1"), ("receipts", "1~sound~a~gets~5~=~[]")]
    {
        let (old, new) = appended(topic, value);
        assert_finds_in_ledger(&[Kind::UnknownRecord], &[(old, &new)]);
    }
}

#[test]
fn only_a_payment_in_a_retry_topic_may_be_overtaken() {
    let in_place = ("verify stored ledger-retry-1 0 2~flaky~a~pays~2~b 5", "");
    assert_finds_in_ledger(&[Kind::Reordering], &[in_place]);
}

#[test]
fn a_balance_that_does_not_follow_is_shown_once_with_the_receipt_before_it() {
    // As after a restore that missed the deposit.
    let stale = [("[3,2]", "[-2,2]"), ("[3,9,", "[-2,9,"), ("change 1 a 3", "change 1 a -2")];
    let entries = edited(&[&[("END", LEDGER)], &stale[..]].concat());
    let [found] = &check(&entries)[..] else { panic!("not one anomaly") };
    assert_eq!(found.kind, Kind::WrongState);
    let shown = Vec::from_iter(found.evidence.iter().map(|line| entries[*line].clone()));
    let expected = [
        "verify stored receipts 2 1~sound~a~gets~5~=~[5] 5",
        "verify stored receipts 4 2~flaky~a~pays~2~b~=~[-2,2] 5",
    ];
    assert_eq!(shown, expected.map(entry));
}

#[test]
fn a_lost_update_of_another_key_and_an_account_that_comes_back_are_wrong_state() {
    let lost = [("[null,9]", "[null,7]"), ("[3,9,", "[3,7,"), ("change 2 b 9", "change 2 b 7")];
    assert_finds_in_ledger(&[Kind::WrongState], &lost);
    let back = [("[3,9,null", "[3,9,7"), ("verify change 3 c", "")];
    assert_finds_in_ledger(&[Kind::WrongState], &back);
}

#[test]
fn the_changelog_must_end_as_the_receipts_do() {
    for edit in [
        ("change 1 a 3", "change 1 a 5"),
        ("verify change 2 b 9", ""),
        ("verify change 3 c", ""),
        ("change 0 c 7", "change 0 z 7"),
        ("changelog 9 5 abort", "changelog 9 5 commit"),
    ] {
        assert_finds_in_ledger(&[Kind::WrongState], &[edit]);
    }
}

#[test]
fn the_ledger_must_commit_what_it_has_read_after_a_round() {
    let member = ("r,f,s 1", "r,f,s,l 1");
    assert_finds_in_ledger(&[], &with_deadline(&[member]));
    let renewed = with_deadline(&[member, ("ledger_committed 7", "ledger_committed 0")]);
    assert_finds_in_ledger(&[Kind::NoProgress; 2], &renewed);
}

#[test]
fn a_share_group_must_accept_all_that_is_readable_and_get_nothing_else_or_again() {
    let with = |more: &str| {
        format!(
            "q share; q accept 0; q accept 3; q accept 4; q share_fetch 1; q accepted 3 done; {more}; END"
        )
    };
    assert_finds(
        &[],
        &[("END", &with("q acquired 1 3 6; q delivered 6 d; q accept 6; q accepted 6 unknown"))],
    );
    assert_finds(&[Kind::SkippedRecord], &[("END", &with("q accept 6; q accepted 6 failed"))]);
    assert_finds(
        &[Kind::Duplicate],
        &[("END", &with("q accept 6; q share_fetch 2; q acquired 2 0 6"))],
    );
    assert_finds(&[Kind::AbortedRead], &[("END", &with("q accept 6; q delivered 1 x"))]);
}
