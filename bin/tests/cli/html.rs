use std::fs;

use klamm::wire::{Api, Frame, Value};
use klamm::{Client, Record};

use crate::harness::{KAFKA, Klamm, eventually, offline, topic, unique};
use crate::staging::{self, block_on};
use crate::tap::Tap;

const RECORDING: &[u8] = include_bytes!("../data/transaction-v1.klamm");

/// Every element that klamm's own templates have.
const ELEMENTS: &str = "!DOCTYPE html head meta title style body header h1 main footer p code div \
    span b strong small details summary figure figcaption table tr th td";

/// The page that the command writes, and that holds no element or link but klamm's own.
fn page(command: Klamm, code: i32) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    command.arg("--html").arg(file.path()).run().exited(code);
    let page = fs::read_to_string(file.path()).unwrap();
    for tag in page.split('<').skip(1).map(|rest| rest.split_once('>').unwrap().0) {
        let name = tag.trim_start_matches('/').split(' ').next().unwrap();
        assert!(ELEMENTS.split(' ').any(|own| own == name), "<{tag}>");
        assert!(!tag.contains("src=") && !tag.contains("href=") && !tag.contains(" on"), "<{tag}>");
    }
    assert!(!page.contains("url(") && !page.contains("@import"));
    page
}

/// What stands between each `before` and the next `after`.
fn all_between<'a>(page: &'a str, before: &str, after: &str) -> Vec<&'a str> {
    page.split(before).skip(1).map(|rest| rest.split_once(after).unwrap().0).collect()
}

fn strip(page: &str) -> Vec<&str> {
    all_between(page, r#"<details class="batch "#, "\"")
}

#[test]
fn a_lesson_has_lanes_arrows_with_their_bytes_and_a_strip() {
    let page = page(offline("learn isolation --replay"), 0);
    assert_eq!(all_between(&page, r#""client"><b>"#, "<"), ["shop", "reader"]);
    let servers = all_between(&page, r#""server"><b>"#, "<");
    assert_eq!(servers, ["partition leader", "transaction coordinator"]);
    let states = ["committed", "commit_marker", "aborted", "abort_marker", "open", "plain"];
    assert_eq!(strip(&page), states);
    assert!(page.contains("last stable offset<b>4</b>") && page.contains("This is a recording"));

    let arrows = all_between(&page, r#"<details class="arrow"#, "</details>");
    assert!(arrows[0].contains("--from:0;--span:2") && arrows[0].contains("<b>Produce</b>"));
    let tea = "<td>74 65 61\n</td><td class=\"nested\">Value</td><td>&quot;tea&quot;</td>";
    assert!(arrows[0].contains(tea), "{}", arrows[0]);
}

#[test]
fn a_recording_has_an_arrow_for_each_frame_that_the_filters_show() {
    let arrows = |page: &str| page.matches(r#"<details class="arrow"#).count();
    let whole = page(offline("decode").input(RECORDING), 0);
    assert_eq!(arrows(&whole), offline("decode -J").input(RECORDING).succeeds().json().len());
    assert_eq!(strip(&whole), ["committed", "commit_marker"]);

    let unfetched = page(offline("decode --api Produce,EndTxn").input(RECORDING), 0);
    assert_eq!((arrows(&unfetched), strip(&unfetched)), (4, vec!["committed"]));
    assert_eq!(strip(&page(offline("decode --api Produce").input(RECORDING), 0)), ["open"]);
    let cut_off = page(offline("decode").input(&RECORDING[..RECORDING.len() - 20]), 1);
    assert_eq!(strip(&cut_off), strip(&whole));
    offline("decode --html unwritten.html").fails(1, "nothing to draw");
}

#[test]
fn markup_in_records_and_names_stays_text() {
    let marked = |what: &str| format!("\"'></td><{what} title=x>&amp;\u{202e}");
    let (name, tap) = (topic(1), Tap::start(&format!("-b {}", KAFKA.bootstrap())));
    block_on(async {
        let client = Client::builder().bootstrap(&tap.address).client_id(marked("client"));
        let builder = client.connect().await.unwrap().producer();
        let mut producer = builder.transactional(unique(&marked("id"))).await.unwrap();
        let transaction = producer.begin().await.unwrap();
        let record = Record::to(&name).key(marked("key")).value(marked("value"));
        transaction.send(record.header(marked("name"), marked("note"))).await.unwrap();
        transaction.abort().await.unwrap();
    });
    let tapped = tap.stop();
    let renamed = tapped.recording().with_file_name("<file title=x>");
    fs::rename(tapped.recording(), &renamed).unwrap();

    let page = page(offline("decode").arg(renamed), 0);
    for what in ["client", "id", "key", "value", "name", "note", "file"] {
        assert!(page.contains(&format!("&lt;{what} title=x&gt;")), "{what}");
    }
    assert!(page.contains("&amp;amp;") && !page.contains('\u{202e}'));
    assert_eq!(strip(&page), ["aborted"]);
}

#[test]
fn a_segment_is_a_strip_in_which_a_gap_leaves_a_fate_unknown() {
    let (name, id) = (topic(1), unique("drawn"));
    staging::end(&name, staging::begin(&name, &id, &["kept"]), true);
    staging::end(&name, staging::begin(&name, &id, &["void"]), false);
    let _open = staging::begin(&name, &id, &["undecided"]);
    eventually("all is stored", || staging::high_watermark(&name) == 5);
    let file = KAFKA.brokers()[0].log_dir().join(format!("{name}-0/{:020}.log", 0));
    let whole = page(offline("decode").arg(&file), 0);
    assert_eq!(strip(&whole), ["committed", "commit_marker", "aborted", "abort_marker", "open"]);

    // Without its own marker, the first batch must not be taken to end with the next one.
    let batches = klamm::wire::Batches::new(fs::read(file).unwrap().into()).flatten();
    let kept = batches.filter(|batch| batch.base_offset() != 1);
    let bytes: Vec<u8> = kept.flat_map(|batch| batch.bytes().to_vec()).collect();
    let holed = page(offline("decode").input(bytes), 0);
    assert_eq!(strip(&holed), ["transactional", "aborted", "abort_marker", "open"]);
    assert!(holed.contains("<b>1</b>not seen"));
}

#[test]
fn a_page_that_would_be_too_long_says_what_it_leaves_out() {
    let api = Api::from_name("ApiVersions").unwrap();
    let frame = |id| Frame::request(api, 0, id, None, &Value::empty()).unwrap().encode();
    let page = page(offline("decode").input((0..2007).flat_map(frame).collect::<Vec<_>>()), 0);
    assert!(page.contains("2,000 frames") && page.contains("no room for the last 7 frames"));
}
