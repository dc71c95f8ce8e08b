//! The TA's half of the frozen vectors. `wire/testdata/README.md` describes them, and Go reads what these answers mean.

use crate::documents::*;
use crate::lane::*;
use crate::plans::{NODE, PANE, Plan};
use crate::platform::{Fixed, counting};
use std::collections::BTreeMap;
use std::{env, fs};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../wire/testdata/v1");
const NEW_YEAR: i64 = 1_704_067_200_000_000;
const HOUR: i64 = 3_600_000_000;
/// The sender's index in the frozen plans.
const GATEWAY: u16 = 1;
/// Where evidence has the build: after the header, the nonce and the back end.
pub const BUILD: std::ops::Range<usize> = 49..81;

/// The lines of a file whose values are in hex.
pub fn frozen(file: &str) -> BTreeMap<String, Vec<u8>> {
    let text = fs::read_to_string(format!("{FOLDER}/{file}")).unwrap();
    let lines = text.lines().filter_map(|line| line.split_once(' '));
    lines.filter_map(|(name, value)| Some((name.into(), hex::decode(value).ok()?))).collect()
}

/// All that crosses the TA's boundary, by name.
struct Transcript {
    lane: Lane,
    lines: Vec<(String, Vec<u8>)>,
}

impl Transcript {
    fn keep(&mut self, name: &str, bytes: &[u8]) {
        self.lines.push((name.into(), bytes.into()));
    }

    fn start(&mut self, name: &str, entry: u32, request: &[u8]) {
        self.lane = Lane::unopened();
        let answer = self.lane.enter(entry, request).unwrap();
        self.keep(name, &answer);
    }

    fn call(&mut self, name: &str, commands: &[Command]) -> Vec<Reply> {
        let input: Vec<u8> = commands.iter().flat_map(|command| command.encode()).collect();
        let output = self.lane.enter(CALL, &input).unwrap();
        self.keep(&format!("{name}.commands"), &input);
        self.keep(&format!("{name}.replies"), &output);
        Reply::all(&output)
    }
}

fn transcript() -> Vec<(String, Vec<u8>)> {
    Fixed::restart(0);
    let inputs = frozen("inputs.txt");
    let session = Session { sender: GATEWAY, floor: NEW_YEAR - 1, hello: &inputs["hello"] };
    let ingest = |name: &str| Ingest { sender: GATEWAY, frame: &inputs[name] };
    let mut t = Transcript { lane: Lane::unopened(), lines: Vec::new() };
    t.start("evidence", ATTEST, &inputs["request-attest"]);

    t.start("lane-start", OPEN, &inputs["request-open"]);
    let panes =
        t.call("ingest", &[session, ingest("frame-narrow"), ingest("frame-wide"), ingest("frame-end")])[2].arrays();
    let window = t.call("merge", &[Merge { into: 0, from: panes[0] }])[0].reference();
    let exported = t.call("export", &[Merge { into: window, from: panes[1] }, Export(window), Flush]);
    t.keep("chunk", &exported[1].answer);
    t.keep("segment-0", &exported[2].answer);
    let imported = t.call("import", &[Release(panes[1]), Import(&exported[1].answer)])[1].reference();
    let array = t.call("run", &[Run { stage: 1, window: NEW_YEAR, from: imported }])[0].reference();
    let notes = [Cite(counting(0xd0), 5), Gap(GATEWAY, counting(0xb0), 300), Forget(counting(0xe0), 6)];
    let emit = Emit { window: NEW_YEAR, array, last: true };
    // The lane refuses `Next`, as nothing is under way, and so never reaches the second flush.
    let emitted = t.call("emit", &[emit, notes[0], notes[1], notes[2], Flush, Next, Flush]);
    t.keep("part-folds", &emitted[0].answer);
    t.keep("segment-1", &emitted[4].answer);

    // One total is just over 2^53, so ten doublings overflow it.
    for _ in 0..10 {
        let from = t.lane.done(Merge { into: 0, from: window }).reference();
        t.lane.done(Merge { into: window, from });
    }
    let array = t.lane.done(Run { stage: 1, window: NEW_YEAR, from: window }).reference();
    let part = t.lane.done(Emit { window: NEW_YEAR, array, last: true });
    t.keep("part-failed", &part.answer);

    t.start("lane-start-ops", OPEN, &open_request(1 << 20, &inputs["plan-ops"]));
    t.lane.done(session);
    let array = t.lane.done(ingest("frame-narrow")).arrays()[0];
    let part = t.lane.done(Emit { window: 0, array, last: true });
    t.keep("part-ops", &part.answer);
    let flushed = t.call("flush", &[Flush]);
    t.keep("segment-ops", &flushed[0].answer);
    t.lines
}

fn transcript_of_scans() -> Vec<(String, Vec<u8>)> {
    Fixed::restart(0);
    let (inputs, plan) = (frozen("inputs.txt"), &frozen("../v2/inputs.txt")["plan-graph"]);
    let session = Session { sender: GATEWAY, floor: NEW_YEAR - 1, hello: &inputs["hello"] };
    let ingest = |name: &str| Ingest { sender: GATEWAY, frame: &inputs[name] };
    let input = |array, right, spent| Resident { array, right, spent };
    let run = |stage| Run { stage, window: NEW_YEAR, from: 0 };
    let mut t = Transcript { lane: Lane::unopened(), lines: Vec::new() };
    t.start("lane-start-graph", OPEN, &open_request(1 << 20, plan));

    let made = t.call("scan-ingest", &[session, ingest("frame-narrow"), ingest("frame-wide")])[2].ingested(2);
    let [a, b, c, d] = [0, 1, 2, 3].map(|at| made[at].array);
    let packed = t.call("scan-pack", &[input(a, false, true), input(b, false, true), Export(0), Usage]);
    let left = Sealed { chunk: &packed[2].answer, right: false };
    let joined = t.call("scan-join", &[left, input(c, true, false), input(d, true, false), run(2), run(3), Flush]);
    t.keep("segment-join", &joined[5].answer);
    let [pairs, state] = [3, 4].map(|at| joined[at].reference());

    // Arrays of one small block fill the lane, but for two blocks that lie apart. Even seven rows then spill.
    let copy = || Some(t.lane.call(Import(&packed[2].answer))).filter(|reply| reply.status == DONE);
    let mut copies: Vec<_> = std::iter::from_fn(copy).map(|reply| Release(reply.reference())).collect();
    [copies.remove(20), copies.remove(10), Flush].into_iter().for_each(|command| _ = t.lane.done(command));
    let spilled =
        t.call("scan-spill", &[input(state, false, true), input(pairs, false, false), run(4), Next, Next, Flush]);
    t.keep("segment-spill", &spilled[5].answer);
    copies.into_iter().chain([Flush]).for_each(|command| _ = t.lane.done(command));

    let emit = Emit { window: NEW_YEAR, array: 0, last: true };
    t.call("scan-wants", &[Sealed { chunk: &spilled[2].answer, right: false }, emit]);
    let emitted = t.call("scan-supply", &[Supply(&spilled[3].answer), Settle(NEW_YEAR + HOUR), Flush]);
    t.keep("part-graph", &emitted[0].answer);
    t.keep("segment-emit", &emitted[2].answer);
    t.lines
}

/// The forms of codec 1 that the other transcripts do not reach.
fn transcript_of_extremes() -> Vec<(String, Vec<u8>)> {
    let session = Session { sender: 0, floor: PANE, hello: &HELLO };
    Fixed::restart(0);
    let mut t = Transcript { lane: Lane::unopened(), lines: Vec::new() };
    t.start("lane-start-extremes", OPEN, &open_request(4 << 20, &Plan::default().signed()));
    t.lane.done(session);
    let from = t.lane.ingest(&frame(0, &rows(100, 0..1)))[0];
    let copies: Vec<_> = (1..1024).map(|_| t.lane.done(Merge { into: 0, from }).reference()).collect();
    t.lane.done(Flush);

    // With every slot taken, the frame stops at the first row of its second pane.
    let mut plain = columns(&[rows(0, 0..100), rows(100, 0..3), rows(200, 0..2)].concat());
    plain[24..28].fill(0xff); // the count of rejected rows
    let ingest = Ingest { sender: 0, frame: &seal_frame(1, 1, plain) };
    assert_eq!(t.lane.call(ingest).status, MORE);
    let cites = [1, 2, 3, 4, 5, 6, 7, 1, 8, 1, 8].map(|lane| Cite([lane; 16], u64::from(lane) << 61));
    let commands = [&[Release(copies[0]), ingest][..], &cites, &[Flush]].concat();
    let input: Vec<u8> = commands.iter().flat_map(|command| command.encode()).collect();
    let replies = Reply::all(&t.lane.enter(CALL, &input).unwrap());
    t.keep("segment-extremes", &replies[commands.len() - 1].answer);
    t.lines
}

/// A window goes out in three parcels, and each comes into a lane of the pipeline that reads it.
fn transcript_of_links() -> Vec<(String, Vec<u8>)> {
    Fixed::restart(0);
    let (inputs, linked) = (frozen("inputs.txt"), frozen("../v2/links.txt"));
    let mut t = Transcript { lane: Lane::unopened(), lines: Vec::new() };
    t.start("lane-start-outlets", OPEN, &open_request(1 << 20, &linked["plan-outlets"]));
    t.lane.done(Session { sender: GATEWAY, floor: NEW_YEAR - 1, hello: &inputs["hello"] });
    let from = t.lane.done(Ingest { sender: GATEWAY, frame: &inputs["frame-narrow"] }).arrays()[0];
    let array = t.lane.done(Run { stage: 1, window: NEW_YEAR, from }).reference();
    let sealed = t.lane.transfer(Emit { window: NEW_YEAR, array, last: true });
    let segment = t.call("dispatch", &[Flush]).remove(0).answer;
    t.keep("segment-dispatch", &segment);

    t.start("lane-start-linked", OPEN, &open_request(1 << 20, &linked["plan-linked"]));
    let hello = FLEET.sign(&hello("pipeline:rooms:edge-1.lab", linked["schema"][..].try_into().unwrap(), &INSTANCE));
    t.keep("hello-centre", &hello);
    for (index, parcel) in (0..).zip(&sealed[..3]) {
        t.lane.done(Session { sender: 0, floor: DAWN, hello: &hello }); // as one session has the key of one outlet
        let times = [NEW_YEAR, NEW_YEAR + HOUR, NEW_YEAR + 2 * HOUR, NEW_YEAR + 1];
        let frame = seal_frame_of_version(2, index, 3, false, cargo(times, &linked["origin"], NODE, parcel));
        t.keep(&format!("parcel-{index}"), parcel);
        t.keep(&format!("frame-cargo-{index}"), &frame);
        // The last partition has no rows.
        if let Some(&array) = t.lane.ingest(&frame).first() {
            let part = t.lane.done(Emit { window: 0, array, last: true }).answer;
            t.keep(&format!("part-linked-{index}"), &part);
        }
    }
    let segment = t.call("origin", &[Flush]).remove(0).answer;
    t.keep("segment-origin", &segment);
    t.lines.retain(|(name, _)| !name.contains('.'));
    t.lines
}

#[test]
fn parcels_are_the_frozen_ones() {
    assert_frozen("../v2/parcels.txt", "", &transcript_of_links());
}

/// A publisher's run goes to a subscriber. Then another lane start does the same, with the first one's tickets.
fn transcript_of_a_relay() -> Vec<(String, Vec<u8>)> {
    Fixed::restart(0);
    let inputs = frozen("../v3/relay.txt");
    let (request, passes) =
        (open_request(1 << 20, &inputs["plan-relay"]), [&inputs["pass-publisher"], &inputs["pass-subscriber"]]);
    let mut t = Transcript { lane: Lane::unopened(), lines: Vec::new() };
    t.start("lane-start-relay", OPEN, &request);
    let publisher = t.lane.done(Issue { pass: passes[0], hello: &inputs["hello-publisher"] }).answer;
    let issued = t.lane.done(Issue { pass: passes[1], hello: &[] }).answer;
    let (subscriber, letter) = issued.split_at(TICKET_BYTES);
    t.keep("ticket-publisher", &publisher);
    t.keep("issued-subscriber", &issued);
    t.keep("ticket-subscriber", subscriber);
    t.keep("letter", letter);

    let relay = |t: &mut Transcript, suffix: &str| {
        t.lane.done(Admit { handle: 1, pass: passes[0], ticket: &publisher });
        t.lane.done(Admit { handle: 2, pass: passes[1], ticket: subscriber });
        for name in ["first", "retained", "last"] {
            t.lane.done(Take(1, &inputs[&format!("message-{name}")]));
            let delivery = t.lane.done(Deliver(2)).answer;
            t.keep(&format!("delivery-{name}{suffix}"), &delivery);
        }
    };
    relay(&mut t, "");
    let segment = t.call("relay", &[Flush]).remove(0).answer;
    t.keep("segment-relay", &segment);
    t.start("lane-start-relay-restarted", OPEN, &request);
    relay(&mut t, "-restarted");
    t.lines.retain(|(name, _)| !name.contains('.'));
    t.lines
}

#[test]
fn deliveries_are_the_frozen_ones() {
    assert_frozen("../v3/deliveries.txt", "", &transcript_of_a_relay());
}

/// The segments of all transcripts, as they are written now.
const CODEC_1: &str = "../v2/codec-1.txt";

#[test]
fn segments_are_the_frozen_ones() {
    let mut lines = [transcript(), transcript_of_scans(), transcript_of_extremes()].concat();
    lines.retain(|(name, _)| name.starts_with("segment-") || name == "lane-start-extremes");
    assert_frozen(CODEC_1, ".codec-1", &lines);
}

fn assert_frozen(file: &str, suffix: &str, lines: &[(String, Vec<u8>)]) {
    let text: String = lines.iter().map(|(name, bytes)| format!("{name}{suffix} {}\n", hex::encode(bytes))).collect();
    let (path, text) = (format!("{FOLDER}/{file}"), format!("# Frozen. See ../README.md.\n{text}"));
    if env::var("TIDELOCK_VECTORS").is_ok_and(|value| value == "write") {
        fs::write(&path, &text).unwrap();
    }
    assert_eq!(text, fs::read_to_string(path).unwrap());
}

/// A transcript from the time of codec 0, with each segment replaced by the one that stands for it now.
fn frozen_with_codec_1(file: &str) -> BTreeMap<String, Vec<u8>> {
    let (old, new) = (frozen(file), frozen(CODEC_1));
    let renew = |bytes: &Vec<u8>| match old.iter().find(|(name, line)| name.starts_with("segment-") && *line == bytes) {
        Some((name, _)) => new[&format!("{name}.codec-1")].clone(),
        None => bytes.clone(),
    };
    let renew_reply = |reply: &Reply| [vec![reply.status], blob(renew(&reply.answer))].concat();
    let renew_line = |name: &str, line: &Vec<u8>| match name.ends_with(".replies") {
        true => Reply::all(line).iter().flat_map(renew_reply).collect(),
        false => renew(line),
    };
    old.iter().map(|(name, line)| (name.clone(), renew_line(name, line))).collect()
}

#[test]
fn answers_to_scans_are_the_frozen_ones() {
    let lines = transcript_of_scans();
    let stored = frozen_with_codec_1("../v2/scans.txt");
    assert_eq!(lines.len(), stored.len());
    for (name, bytes) in lines {
        assert_eq!(hex::encode(bytes), hex::encode(&stored[&name]), "{name} has changed");
    }
}

#[test]
fn answers_are_the_frozen_ones() {
    let lines = transcript();
    let mut stored = frozen_with_codec_1("ta.txt");
    // The build changes with every edit of the TA. Signing is deterministic, so the rest can still be exact.
    let mut evidence = unsigned(&stored["evidence"]).to_vec();
    evidence[BUILD].copy_from_slice(&lines[0].1[BUILD]);
    stored.insert("evidence".into(), Key::from_seed(&frozen("keys.txt")["device.seed"]).sign(&evidence));

    assert_eq!(lines.len(), stored.len());
    for (name, bytes) in lines {
        assert_eq!(hex::encode(bytes), hex::encode(&stored[&name]), "{name} has changed");
    }
}

/// A checkpoint outlives an upgrade, so this must hold even if a release answers in another way.
#[test]
fn another_lane_start_imports_the_frozen_chunk() {
    Fixed::restart(1);
    let (inputs, stored) = (frozen("inputs.txt"), frozen("ta.txt"));
    let mut lane = Lane::unopened();
    assert_ne!(lane.enter(OPEN, &inputs["request-open"]).unwrap(), stored["lane-start"]);
    let from = lane.done(Import(&stored["chunk"])).reference();
    let array = lane.done(Run { stage: 1, window: NEW_YEAR, from }).reference();
    assert_eq!(lane.done(Emit { window: NEW_YEAR, array, last: true }).answer.len(), stored["part-folds"].len());
}

#[test]
fn another_lane_start_scans_the_frozen_packed_chunk() {
    Fixed::restart(1);
    let mut lane = Lane::open(&frozen("../v2/inputs.txt")["plan-graph"], 1 << 20).unwrap();
    let chunk = &Reply::all(&frozen("../v2/scans.txt")["scan-pack.replies"])[2].answer;
    lane.done(Sealed { chunk, right: false });
    assert_eq!(lane.done(Export(0)).answer.len(), chunk.len());
}

#[test]
fn keys_derive_as_they_do_in_go() {
    let (keys, inputs) = (frozen("keys.txt"), frozen("inputs.txt"));
    for name in ["fleet", "sender", "reader-1", "reader-2", "device", "instance"] {
        assert_eq!(Key::from_seed(&keys[&format!("{name}.seed")]).points, keys[&format!("{name}.points")], "{name}");
    }
    assert_eq!(INSTANCE.points, keys["instance.points"]);
    assert_eq!(open_request(1 << 20, &inputs["plan-folds"]), inputs["request-open"]);
}
