//! Epochs of every kind are stopped at random steps, and go on under other topologies.

use dspack::Pack;
use dspack_load::order::{Batch, Blocks, ByLength, Options, Part, Remainder, State};
use fastrand::Rng;

use crate::support::{batches, changed, epoch, indices, options, ranks, utterances};

fn random_parts(rng: &mut Rng, pack: &Pack) -> Vec<Part> {
    let most = rng.choice([3, 30, 150]).unwrap();
    let count = rng.usize(1..4);
    (0..count)
        .map(|_| crate::support::slice(pack.clone(), rng.usize(..100), 2, rng.usize(1..=most)))
        .collect()
}

/// What must stay the same for a state to be valid.
fn random_order(rng: &mut Rng, parts: usize) -> Options {
    options(|it| {
        (it.seed, it.shuffle) = (rng.u64(..), rng.u8(..4) > 0);
        if it.shuffle && rng.bool() {
            let blocks = it.blocks.insert(Blocks::new(rng.u64(1..40)));
            blocks.window = rng.u64(1..6);
        }
        if rng.u8(..3) == 0 {
            it.weights = Some((0..parts).map(|_| 0.5 + rng.f64()).collect());
            it.epoch_size = Some(rng.u64(10..600));
        }
        if rng.bool() {
            it.by_length.insert(ByLength::new("duration", 1.0)).pool_size = rng.u64(1..200);
        }
    })
}

/// What may change at every restart.
fn random_topology(rng: &mut Rng, order: &Options) -> Options {
    changed(order, |it| {
        it.world_size = rng.usize(1..7);
        it.batch_size = rng.bool().then(|| rng.usize(1..9));
        it.remainder = rng.choice([Remainder::Drop, Remainder::Pad, Remainder::Exact]).unwrap();
        if it.weights.is_some() && it.remainder == Remainder::Exact {
            it.remainder = Remainder::Drop;
        }
        if let Some(by_length) = &mut it.by_length {
            by_length.budget = 10.0 + 80.0 * rng.f64();
        }
    })
}

/// The rows that `expected` has more often than `found`, and those that it has less often.
fn lost_and_repeated(expected: &[usize], found: &[usize]) -> (usize, usize) {
    let mut balance = [0isize; 500];
    expected.iter().for_each(|&index| balance[index] += 1);
    found.iter().for_each(|&index| balance[index] -= 1);
    let total = |sign: isize| balance.iter().map(|it| (it * sign).max(0) as usize).sum();
    (total(1), total(-1))
}

#[test]
fn no_row_is_lost_or_repeated() {
    let (pack, _) = utterances(400, 0);
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let parts = random_parts(rng, &pack);
        let (order, number) = (random_order(rng, parts.len()), rng.u64(..50));
        let mut saved = ranks(&parts, &order)[0].save(State::start(number));
        let (mut seen, mut may_lose, mut may_repeat) = (Vec::new(), 0, 0);
        for restarts_left in (0..rng.usize(1..5)).rev() {
            let options = random_topology(rng, &order);
            let ranks = ranks(&parts, &options);
            let resume = |rank: usize| ranks[rank].restore(saved.clone()).unwrap();
            let rest = Vec::from_iter((0..ranks.len()).map(|it| batches(&ranks[it], resume(it))));
            let fewest = rest.iter().map(Vec::len).min().unwrap();
            let most_more = usize::from(options.remainder == Remainder::Exact);
            assert!(rest.iter().all(|own| own.len() <= fewest + most_more), "seed {seed}");

            let steps = if restarts_left > 0 { rng.usize(..=fewest) } else { usize::MAX };
            seen.extend(indices(rest.iter().flat_map(|own| own.iter().take(steps))));
            let remainder = options.world_size - 1;
            match options.remainder {
                // Without a shuffle, the rows that are dropped need not be the last.
                Remainder::Drop if restarts_left == 0 || !order.shuffle => may_lose += remainder,
                Remainder::Pad if steps >= fewest => may_repeat += remainder,
                _ => {}
            }
            if (1..=fewest).contains(&steps) {
                let rank = rng.usize(..ranks.len());
                saved = ranks[rank].save(rest[rank][steps - 1].state);
            }
        }
        let (lost, repeated) = lost_and_repeated(&epoch(&parts, &order, number), &seen);
        assert!(lost <= may_lose && repeated <= may_repeat, "seed {seed}: {lost}, {repeated}");
    }
}

#[test]
fn the_same_topology_goes_on_with_the_same_batches_from_any_rank() {
    let (pack, _) = utterances(400, 1);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let parts = random_parts(rng, &pack);
        let order = random_order(rng, parts.len());
        let mut options = random_topology(rng, &order);
        options.drop_last = options.remainder != Remainder::Exact && rng.bool();
        let (ranks, start) = (ranks(&parts, &options), State::start(rng.u64(..50)));
        let unbroken: Vec<Vec<Batch>> = ranks.iter().map(|order| batches(order, start)).collect();

        let saver = rng.usize(..ranks.len());
        let steps = rng.usize(..=unbroken[saver].len());
        let state = ranks[saver].after(start, steps as u64).unwrap().unwrap();
        for (order, own) in ranks.iter().zip(&unbroken) {
            let resumed = order.restore(ranks[saver].save(state)).unwrap();
            let rest = own.get(steps..).unwrap_or_default();
            assert_eq!(batches(order, resumed), rest, "seed {seed}");
            assert_eq!(order.count(resumed).unwrap(), rest.len() as u64, "seed {seed}");
            assert_eq!(order.after(resumed, rest.len() as u64 + 1).unwrap(), None, "seed {seed}");
            assert!(own.iter().all(|batch| !batch.picks.is_empty()), "seed {seed}");
            assert_eq!(order.batches(order.end(start.epoch())).count(), 0, "seed {seed}");
        }
    }
}
