//! How an epoch is shared out.

use std::collections::BTreeSet;

use dspack_load::order::{ByLength, Options, Part, Remainder, State};

use crate::support::{batches, changed, epoch, indices, options, order, ranks, sorted, utterances};

fn of_each_rank(len: usize, options: &Options, number: u64) -> Vec<Vec<usize>> {
    let of_rank = |order| indices(&batches(order, State::start(number)));
    ranks(&[Part::rows(len)], options).iter().map(of_rank).collect()
}

#[test]
fn ranks_take_turns_at_one_order_whatever_the_batch_size() {
    let whole = epoch(&[Part::rows(1000)], &Options::default(), 4);
    for (world_size, batch_size) in [(2, None), (3, Some(7)), (8, Some(200)), (1001, Some(2))] {
        let options = options(|it| {
            (it.world_size, it.batch_size, it.remainder) =
                (world_size, batch_size, Remainder::Exact)
        });
        for (rank, own) in of_each_rank(1000, &options, 4).into_iter().enumerate() {
            assert_eq!(own, Vec::from_iter(whole.iter().copied().skip(rank).step_by(world_size)));
        }
    }
}

#[test]
fn the_remainder_is_dropped_padded_or_kept() {
    let shared = |len, remainder| {
        let options =
            options(|it| (it.world_size, it.shuffle, it.remainder) = (3, false, remainder));
        of_each_rank(len, &options, 0)
    };
    assert_eq!(shared(4, Remainder::Drop), [[0], [1], [2]]);
    assert_eq!(shared(4, Remainder::Pad), [[0, 3], [1, 0], [2, 1]]);
    assert_eq!(shared(4, Remainder::Exact), [&[0, 3][..], &[1], &[2]]);
    assert_eq!(shared(1, Remainder::Pad), [[0], [0], [0]]);
    assert!(shared(0, Remainder::Pad).concat().is_empty());
}

#[test]
fn each_epoch_drops_other_rows_also_without_a_shuffle() {
    for shuffle in [true, false] {
        let options = options(|it| (it.world_size, it.shuffle) = (4, shuffle));
        let mut ever_dropped = BTreeSet::new();
        for number in 0..5 {
            let shares = of_each_rank(1003, &options, number);
            assert!(shares.iter().all(|own| own.len() == 250 && own.is_sorted() != shuffle));
            let kept = BTreeSet::from_iter(shares.concat());
            assert_eq!(kept.len(), 1000);
            ever_dropped.extend((0..1003).filter(|row| !kept.contains(row)));
        }
        assert_eq!(ever_dropped.len(), 15);
    }
}

#[test]
fn the_last_batch_is_short_unless_it_is_dropped() {
    let keeping = options(|it| (it.world_size, it.batch_size) = (2, Some(4)));
    let sizes = |options: &Options| -> Vec<usize> {
        let all = batches(&order(&[Part::rows(21)], options), State::start(0));
        all.iter().map(|batch| batch.picks.len()).collect()
    };
    assert_eq!(sizes(&keeping), [4, 4, 2]);
    assert_eq!(sizes(&changed(&keeping, |it| it.drop_last = true)), [4, 4]);
    assert_eq!(sizes(&changed(&keeping, |it| it.batch_size = Some(usize::MAX))), [10]);
}

#[test]
fn a_pick_names_its_part_and_its_index_there() {
    let (pack, _) = utterances(10, 0);
    let parts = [
        crate::support::slice(pack.clone(), 9, -3, 3),
        Part::rows(0),
        crate::support::slice(pack, 4, 1, 2),
    ];
    let all = batches(&order(&parts, &options(|it| it.shuffle = false)), State::start(0));
    let picks: Vec<_> = all.iter().map(|it| it.picks[0]).map(|it| (it.part, it.row)).collect();
    assert_eq!(picks, [(0, 0), (0, 1), (0, 2), (2, 0), (2, 1)]);
    assert_eq!(sorted(epoch(&parts, &Options::default(), 0)), [0, 1, 2, 3, 4]);
}

#[test]
fn an_even_remainder_gives_every_row_once_in_equally_many_batches() {
    for (len, world_size, batch_size) in
        (0..60).flat_map(|len| (1..6).flat_map(move |it| (1..5).map(move |size| (len, it, size))))
    {
        let options = options(|it| {
            it.world_size = world_size;
            it.batch_size = Some(batch_size);
            it.shuffle = false;
            it.remainder = Remainder::Even;
        });
        let ranks = ranks(&[Part::rows(len)], &options);
        let start = State::start(1);
        if len % world_size > 0 && (batch_size == 1 || len < world_size) {
            assert!(ranks.iter().all(|it| it.batches(start).next().unwrap().is_err()));
            continue;
        }
        let all: Vec<_> = ranks.iter().map(|order| batches(order, start)).collect();
        assert_eq!(sorted(indices(all.iter().flatten())), Vec::from_iter(0..len));
        for (order, own) in ranks.iter().zip(&all) {
            assert_eq!([own.len(), order.count(start).unwrap() as usize], [all[0].len(); 2]);
            for (step, batch) in own.iter().enumerate() {
                assert!((1..=batch_size).contains(&batch.picks.len()));
                assert_eq!(Some(batch.state), order.after(start, step as u64 + 1).unwrap());
                assert_eq!(batch.state, all[0][step].state);
            }
        }
    }
}

#[test]
fn a_row_that_comes_again_is_another_occurrence() {
    let parts = [Part::pack(utterances(3, 0).0), Part::pack(utterances(40, 1).0)];
    for by_length in [None, Some(ByLength::new("duration", 20.0))] {
        let options = options(|it| {
            it.weights = Some(vec![1.0, 1.0]);
            it.world_size = 50;
            it.remainder = Remainder::Pad;
            it.by_length = by_length;
        });
        let ranks = ranks(&parts, &options);
        let all = ranks.iter().flat_map(|order| batches(order, State::start(1)));
        let picks: Vec<_> = all.flat_map(|batch| batch.picks).collect();
        let different = BTreeSet::from_iter(picks.iter().map(|it| (it.index, it.occurrence)));
        assert_eq!((picks.len(), different.len()), (50, 50));
    }
}
