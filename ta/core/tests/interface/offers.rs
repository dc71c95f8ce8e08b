//! Chunks that a call brings before its scan wants them.

use crate::documents::rows;
use crate::engine::*;
use crate::lane::*;
use tidelock_core::Refusal::*;

/// A lane that has begun to export two sealed arrays, and waits for one's second chunk.
fn merging(test: impl FnOnce(&mut Lane, [&Chunks; 2], usize)) {
    let mut lane = Lane::ready(&branches([keep(crate::plans::TEXT, ORDERED, &[0, 1])]));
    let [ordered, ..] = lane.pack_rows(&[rows(0, 0..1000), rows(0, 0..1000)].concat());
    let [Packed(a), Packed(b)] = &ordered[..] else { panic!("two frames give two arrays") };
    let mut scan = Scan::start(&mut lane, [&ordered, &[]], Export(0));
    while scan.reply.status == MORE {
        scan.step(&mut lane);
    }
    test(&mut lane, [a, b], scan.reply.wanted().0);
}

fn statuses(lane: &mut Lane, commands: &[Command]) -> Vec<u8> {
    let input: Vec<u8> = commands.iter().flat_map(|command| command.encode()).collect();
    Reply::all(&lane.enter(CALL, &input).unwrap()).iter().map(|reply| reply.status).collect()
}

#[test]
fn a_scan_takes_what_it_wants_of_the_offers_in_one_call() {
    merging(|lane, arrays, _| {
        let offers = (0..2).flat_map(|input| (1..arrays[input].len()).map(move |index| (input, index)));
        let offers: Vec<_> =
            offers.rev().map(|(input, index)| Offer { input, index, chunk: &arrays[input][index] }).collect();
        let statuses = statuses(lane, &[&offers[..], &[Next; 20]].concat());
        assert_eq!(statuses.iter().filter(|&&status| status == TAKEN).count(), offers.len());
        assert!(statuses.ends_with(&[DONE, OutOfOrder as u8]) && !statuses.contains(&WANTS), "{statuses:?}");
    });
}

#[test]
fn an_offer_does_not_outlast_its_call() {
    merging(|lane, arrays, input| {
        lane.done(Offer { input, index: 1, chunk: &arrays[input][1] });
        assert_eq!(lane.call(Next).status, WANTS);
    });
}

#[test]
fn an_offer_is_checked_as_a_supply_is() {
    for (other, index, damage, refusal) in [(1, 1, 0, OutOfOrder), (0, 0, 0, OutOfOrder), (0, 1, 1, Unauthentic)] {
        merging(|lane, arrays, input| {
            let mut chunk = arrays[input ^ other][index].clone();
            chunk[100] ^= damage;
            assert_eq!(statuses(lane, &[Offer { input, index: 1, chunk: &chunk }, Next]), [DONE, TAKEN, refusal as u8]);
            lane.refuses(Next, OutOfOrder);
        });
    }
}

#[test]
fn offers_have_limits() {
    merging(|lane, _, input| {
        lane.refuses(Offer { input, index: 1, chunk: &[0; (128 << 10) + 1] }, Malformed);
        assert_eq!(statuses(lane, &[Offer { input, index: 1, chunk: &[] }; 65])[63..], [DONE, Malformed as u8]);
    });
}
