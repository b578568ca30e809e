//! The rules of a share consumer, with no broker.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::acquired::{merge, split};
use super::demand::Pace;
use super::messages::AckType::{self, Accept, Gap, Reject, Release, Renew};
use super::messages::{
    AckBatch, Acquired, CLOSE, OPEN, PartitionId, PartitionReply, Purpose, SessionReply,
    SessionRequest,
};
use super::session::{LINGER, Session, SessionNeeds, SessionSettings};
use crate::config::Backoff;
use crate::consumer::BatchReader;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::record::{Compression, Record};
use crate::wire::batch::{BatchBuilder, SizedRecord};
use crate::wire::{BatchRecords, Limits};

const ID: PartitionId = (7, 0);
const SECOND: Duration = Duration::from_secs(1);
const LOCK: Duration = Duration::from_secs(10);
const HUNGRY: SessionNeeds = SessionNeeds { records: Some(5), is_urgent: false, is_closing: false };
const BUSY: SessionNeeds = SessionNeeds { records: None, ..HUNGRY };

fn reply(acquired: impl IntoIterator<Item = (i64, i64)>) -> SessionReply {
    let records = || Ok(BatchRecords::default());
    let acquired = acquired.into_iter().map(|(first, last)| Acquired {
        offsets: first..=last,
        delivery_count: 1,
        records: records(),
    });
    let partition = PartitionReply {
        id: ID,
        acknowledged: Ok(()),
        acquired: acquired.collect(),
        fetch_error: None,
    };
    SessionReply { lock_duration: Some(LOCK), can_renew: true, partitions: vec![partition] }
}

/// A session whose first fetch has acquired the offsets 0 to 4.
fn session() -> (Session, Instant) {
    let backoff = Backoff { first: SECOND, longest: SECOND };
    let settings = SessionSettings { fetch_max_wait: SECOND, renew_for: 2 * LOCK, backoff };
    let (mut session, now) = (Session::new(settings), Instant::now());
    session.wanted.insert(ID);
    assert_eq!(session.poll_request(now, BUSY), None);
    assert_eq!(session.poll_request(now, HUNGRY).unwrap().epoch, OPEN);
    assert_eq!(session.poll_request(now, HUNGRY), None, "one request goes at a time");
    assert_eq!(session.handle_reply(now, Ok(reply([(0, 4)]))).len(), 1);
    (session, now)
}

fn acks(request: &SessionRequest) -> Vec<(i64, i64, AckType)> {
    request
        .acks
        .iter()
        .flat_map(|(_, batches)| batches)
        .map(|it| (it.first, it.last, it.kind))
        .collect()
}

#[test]
fn acknowledgments_are_sorted_and_merged_and_travel_with_a_brief_fetch() {
    let (mut session, now) = session();
    let order = [(3, Reject), (1, Accept), (0, Accept), (4, Release)];
    let receipts = order.map(|(offset, kind)| session.handle_ack((ID, 1, offset), kind).unwrap().0);
    assert_eq!(session.poll_request(now, BUSY), None);
    assert_eq!(session.wake_at(now), Some(now + LINGER));
    let request = session.poll_request(now, HUNGRY).unwrap();
    assert_eq!(
        (request.epoch, acks(&request)),
        (1, vec![(0, 1, Accept), (3, 3, Reject), (4, 4, Release)])
    );
    assert!(matches!(request.purpose, Purpose::Fetch { wait: LINGER, .. }));
    assert!(!receipts[0].initialized());
    session.handle_reply(now, Ok(reply([])));
    assert!(receipts.iter().all(|receipt| receipt.get().unwrap().is_ok()));
}

#[test]
fn a_lock_is_renewed_half_way_and_runs_out_after_the_limit() {
    let (mut session, start) = session();
    let (mut now, mut renewals) = (start, 0);
    while session.holds(ID, 1, 2) {
        now = session.wake_at(now).unwrap();
        if let Some(request) = session.poll_request(now, BUSY) {
            assert_eq!((&request.purpose, acks(&request)), (&Purpose::Renew, vec![(0, 4, Renew)]));
            session.handle_reply(now, Ok(reply([])));
            renewals += 1;
        }
    }
    assert_eq!((renewals, now - start), (3, LOCK * 5 / 2));
    assert!(session.handle_ack((ID, 1, 2), Accept).is_none());
    assert_eq!(session.failure.unwrap().kind(), ErrorKind::Rebalanced);
}

#[test]
fn a_refused_renewal_is_not_repeated_and_spoils_no_acknowledgment() {
    let (mut session, now) = session();
    let receipt = session.handle_ack((ID, 1, 0), Accept).unwrap().0;
    assert_eq!(acks(&session.poll_request(now + LOCK / 2, BUSY).unwrap()), [(1, 4, Renew)]);
    let mut refusal = reply([]);
    refusal.partitions[0].acknowledged = Err(Error::refused(ErrorCode::INVALID_RECORD_STATE, None));
    session.handle_reply(now + LOCK / 2, Ok(refusal));
    assert_eq!(acks(&session.poll_request(now + LOCK * 3 / 4, BUSY).unwrap()), [(0, 0, Accept)]);
    session.handle_reply(now + LOCK * 3 / 4, Ok(reply([])));
    assert!(receipt.get().unwrap().is_ok());
    assert_eq!(session.wake_at(now), Some(now + LOCK));
}

#[test]
fn a_lost_request_is_in_doubt_and_ends_the_session_with_all_its_locks() {
    let (mut session, now) = session();
    let sent = session.handle_ack((ID, 1, 0), Accept).unwrap().0;
    session.poll_request(now, SessionNeeds { is_urgent: true, ..BUSY }).unwrap();
    let unsent = session.handle_ack((ID, 1, 1), Accept).unwrap().0;
    session.handle_reply(now, Err(Error::timeout("no reply").with_maybe_written(true)));
    assert_eq!(
        [sent, unsent].map(|it| it.get().unwrap().clone().unwrap_err().maybe_written()),
        [true, false]
    );
    assert!(!session.holds(ID, 1, 2));
    let request = session.poll_request(now + 2 * SECOND, HUNGRY).unwrap();
    assert!(request.epoch == OPEN && request.acks.is_empty());
    assert!(matches!(request.purpose, Purpose::Fetch { added, .. } if added == [ID]));
}

#[test]
fn a_partition_that_has_gone_is_acknowledged_before_it_is_forgotten() {
    let (mut session, now) = session();
    session.wanted = [(7, 1)].into();
    session.handle_ack((ID, 1, 0), Accept);
    assert_eq!(session.poll_request(now, HUNGRY).unwrap().purpose, Purpose::Acknowledge);
    session.handle_reply(now, Ok(reply([])));
    let purpose = session.poll_request(now, HUNGRY).unwrap().purpose;
    assert!(
        matches!(purpose, Purpose::Fetch { added, forgotten, .. } if added == [(7, 1)] && forgotten == [ID])
    );
    session.handle_reply(now, Ok(reply([])));
    let closing = SessionNeeds { is_closing: true, ..HUNGRY };
    assert_eq!(session.poll_request(now, closing).unwrap().epoch, CLOSE);
    session.handle_reply(now, Ok(reply([])));
    assert!(!session.is_open() && session.poll_request(now, closing).is_none());
}

/// The broker here forgets its locks now and then, as in a new leader epoch, and replies get lost.
#[test]
fn no_request_names_an_offset_twice_and_a_confirmed_record_is_held_no_more() {
    for seed in 0..200 {
        let (mut random, (mut session, mut now)) = (fastrand::Rng::with_seed(seed), session());
        let (mut taken, mut receipts) =
            (Vec::from_iter((0..5).map(|offset| (1, offset))), Vec::new());
        let (mut accepted, mut underway) = (BTreeMap::new(), None::<SessionRequest>);
        for _ in 0..200 {
            now += Duration::from_millis(random.u64(..400));
            if random.bool() && !taken.is_empty() {
                let (fetch, offset) = taken.swap_remove(random.usize(..taken.len()));
                receipts.extend(
                    session.handle_ack((ID, fetch, offset), Accept).map(|it| (offset, it.0)),
                );
            } else if let Some(request) = underway.take() {
                let batches: &[AckBatch] = request.acks.first().map_or(&[], |it| &it.1);
                assert!(batches.windows(2).all(|pair| pair[0].last < pair[1].first), "{batches:?}");
                let offsets =
                    batches.iter().filter(|it| it.kind == Accept).flat_map(|it| it.first..=it.last);
                accepted.extend(offsets.map(|offset| (offset, ())));
                let is_fetch = matches!(request.purpose, Purpose::Fetch { .. });
                let free = (0..60)
                    .filter(|it| is_fetch && !accepted.contains_key(it) && random.u8(..20) == 0);
                let reply = Ok(reply(Vec::from_iter(free.map(|offset| (offset, offset)))));
                let reply = if random.u8(..20) == 0 { Err(Error::timeout("lost")) } else { reply };
                let records = session.handle_reply(now, reply);
                taken.extend(
                    records.iter().map(|(_, it)| (session.fetch_number, *it.offsets.start())),
                );
            } else {
                underway = session.poll_request(now, if random.bool() { HUNGRY } else { BUSY });
            }
            for (offset, _) in receipts.iter().filter(|(_, it)| it.get().is_some_and(Result::is_ok))
            {
                assert!(accepted.contains_key(offset), "seed {seed}");
                assert!(
                    taken.iter().all(|it| it.1 != *offset || !session.holds(ID, it.0, it.1)),
                    "seed {seed}"
                );
            }
        }
        session.handle_abandoned(now, &Error::closed("closed"));
        assert!(
            !receipts.is_empty() && receipts.iter().all(|(_, it)| it.initialized()),
            "seed {seed}"
        );
    }
}

#[test]
fn every_acquired_offset_is_a_record_a_gap_or_released() {
    let batch = |base: i64| {
        let (mut builder, mut bytes) = (BatchBuilder::default(), Vec::new());
        (0..4).for_each(|_| builder.push(&SizedRecord::new(&Record::to("").value("tea")), 0));
        let sealed = builder.seal(Compression::None);
        sealed.put_header(&mut bytes, None, false);
        bytes[..8].copy_from_slice(&base.to_be_bytes());
        [bytes, sealed.pieces().concat()].concat()
    };
    let mut bytes = [batch(0), batch(10), batch(14)].concat();
    *bytes.last_mut().unwrap() ^= 1;
    let ranges = merge(vec![(2, 2, 1), (1, 1, 1), (3, 11, 2), (13, 1 << 60, 1)]).unwrap();
    let (pieces, error) = split(&BatchReader::new(true, Limits::default()), bytes.into(), ranges);
    let pieces = pieces
        .into_iter()
        .map(|it| (it.offsets, it.records.map(|records| records.first_offset().unwrap())));
    let expected = [
        (1..=2, Ok(1)),
        (3..=3, Ok(3)),
        (4..=9, Err(Gap)),
        (10..=11, Ok(10)),
        (13..=13, Ok(13)),
        (14..=17, Err(Release)),
        (18..=1 << 60, Err(Release)),
    ];
    assert_eq!(Vec::from_iter(pieces), expected);
    assert_eq!(error.unwrap().kind(), ErrorKind::CorruptBatch);
    for unsound in
        [vec![(2, 1, 1)], vec![(-1, 1, 1)], vec![(0, i64::MAX, 1)], vec![(0, 3, 1), (3, 4, 1)]]
    {
        assert!(merge(unsound).is_err());
    }
}

#[test]
fn quick_work_doubles_its_fetches_and_slow_work_takes_one_record() {
    let (mut pace, now) = (Pace::default(), Instant::now());
    assert_eq!(pace.handle_wait(now, 0), 0);
    pace.handle_record(|| now + LOCK, 0);
    assert_eq!(pace.handle_wait(now + LOCK + LINGER, 8), 16);
    pace.handle_record(|| now + 2 * LOCK, 8);
    assert_eq!(pace.handle_wait(now + 2 * LOCK + 16 * SECOND, 24), 0);
}
