//! Batches by length.

use dspack::{Logical, OwnedValue, TimeUnit, Value};
use dspack_load::order::{Batch, ByLength, Options, Part, Remainder, State};

use crate::support::{
    batches, changed, indices, options, order, pack_of, ranks, sorted, utterances, written,
};

fn within(budget: f64, pool_size: u64) -> Options {
    options(|it| it.by_length.insert(ByLength::new("duration", budget)).pool_size = pool_size)
}

fn longest(batch: &Batch, durations: &[f64]) -> f64 {
    batch.picks.iter().map(|pick| durations[pick.row]).fold(0.0, f64::max)
}

fn padded(batch: &Batch, durations: &[f64]) -> f64 {
    batch.picks.len() as f64 * longest(batch, durations)
}

#[test]
fn batches_fill_the_budget_waste_little_and_come_in_no_order() {
    let (pack, durations) = utterances(20_000, 0);
    let options = options(|it| it.by_length = Some(ByLength::new("duration", 300.0)));
    let all = batches(&order(&[Part::pack(pack)], &options), State::start(0));
    assert_eq!(sorted(indices(&all)), Vec::from_iter(0..20_000));
    assert!(all.iter().all(|batch| padded(batch, &durations) <= 300.0));

    let speech: f64 = durations.iter().sum();
    assert!(speech / all.iter().map(|batch| padded(batch, &durations)).sum::<f64>() > 0.99);
    assert!(speech / (300.0 * all.len() as f64) > 0.97);
    let rises =
        all.windows(2).filter(|it| longest(&it[0], &durations) < longest(&it[1], &durations));
    assert!((0.45..0.55).contains(&(rises.count() as f64 / all.len() as f64)));
}

#[test]
fn a_smaller_budget_holds_from_the_first_batch_after_resuming() {
    let (pack, durations) = utterances(1000, 1);
    let parts = [Part::pack(pack)];
    let (before, after) = (order(&parts, &within(200.0, 500)), order(&parts, &within(50.0, 500)));
    let first = &batches(&before, State::start(0))[..5];
    let rest = batches(&after, after.restore(before.save(first[4].state)).unwrap());
    assert!(rest.iter().all(|batch| padded(batch, &durations) <= 50.0));
    assert_eq!(sorted(indices(first.iter().chain(&rest))), Vec::from_iter(0..1000));
}

#[test]
fn the_last_batches_are_split_so_that_every_rank_has_one() {
    let row = OwnedValue::Object(vec![("duration".into(), 1.into())]);
    let parts = [Part::pack(pack_of(vec![row; 50]))];
    let sizes = |options: &Options| -> Vec<Vec<usize>> {
        let all = ranks(&parts, options).into_iter().map(|it| batches(&it, State::start(0)));
        all.map(|own| own.iter().map(|batch| batch.picks.len()).collect()).collect()
    };
    let plain = changed(&within(10.0, 100), |it| (it.world_size, it.shuffle) = (4, false));
    assert_eq!(sizes(&plain), [[10, 2], [10, 3], [10, 2], [10, 3]]);
    assert_eq!(sizes(&changed(&plain, |it| it.drop_last = true)), [[10]; 4]);

    let two_rows_over = |remainder| {
        sizes(&changed(&within(12.0, 100), |it| {
            (it.world_size, it.shuffle, it.remainder) = (4, false, remainder)
        }))
    };
    assert_eq!(two_rows_over(Remainder::Drop), [[12]; 4]);
    assert_eq!(two_rows_over(Remainder::Pad), [[12, 1]; 4]);
    assert_eq!(two_rows_over(Remainder::Exact), [&[12, 1][..], &[12, 1], &[12], &[12]]);
    let even = two_rows_over(Remainder::Even);
    assert_eq!(even, [[12, 1], [12, 1], [12, 1], [10, 1]]);
}

#[test]
fn steady_epochs_have_equally_many_steps_lose_nothing_and_resume() {
    let (pack, durations) = utterances(600, 2);
    let parts = [Part::pack(pack)];
    for (world_size, weights) in [(1, None), (3, None), (2, Some(vec![1.0]))] {
        let mut options = changed(&within(60.0, 100), |it| it.world_size = world_size);
        options.epoch_size = weights.is_some().then_some(400);
        options.weights = weights;
        let varying = order(&parts, &options);
        let counts = Vec::from_iter((0..12).map(|it| varying.count(State::start(it)).unwrap()));
        assert!(counts.iter().any(|&count| count != counts[0]));

        let steps = varying.steady_steps(counts[0]);
        options.by_length.as_mut().unwrap().steps = steps;
        let ranks = ranks(&parts, &options);
        for start in (0..12).map(State::start) {
            let all: Vec<_> = ranks.iter().map(|order| batches(order, start)).collect();
            assert!(all.iter().all(|own| Some(own.len() as u64) == steps));
            assert!(all.iter().flatten().all(|batch| padded(batch, &durations) <= 60.0));
            let rows = indices(all.iter().flatten()).len() as u64;
            assert!(varying.epoch_size() - rows < world_size as u64);
            for done in [1, all[0].len() - 3] {
                let resumed = order(&parts, &options);
                assert_eq!(batches(&resumed, all[0][done - 1].state), all[0][done..]);
            }
        }
    }
}

#[test]
fn a_row_over_the_budget_is_alone_and_the_batch_size_bounds_empty_rows() {
    let lengths = [0.0, 99.0, -0.0, 5.0, 0.0, 5.0, 0.0, 0.0, 1e300];
    let parts = [Part::pack(pack_of(lengths.map(OwnedValue::from)))];
    let options = options(|it| {
        (it.by_length, it.batch_size, it.shuffle) = (Some(ByLength::new("", 10.0)), Some(3), false)
    });
    let all = batches(&order(&parts, &options), State::start(0));
    let too_long: Vec<_> = all.iter().map(|batch| batch.is_over_budget).collect();
    assert_eq!(too_long, [true, true, false, false, false]);
    let all: Vec<_> = all.iter().map(|batch| indices([batch])).collect();
    assert_eq!(all, [&[8][..], &[1], &[3, 5], &[0, 2, 4], &[6, 7]]);
}

#[test]
fn decimals_count_by_their_value_and_durations_in_their_unit() {
    let decimal = Logical::Decimal { precision: 5, scale: 2 };
    for (logical, budget) in [(decimal, 5.0), (Logical::Duration(TimeUnit::Millisecond), 500.0)] {
        let pack = written(|writer| {
            for _ in 0..6 {
                writer.push_value(Value::Logical(logical, 250)).unwrap();
            }
        });
        let options = options(|it| it.by_length = Some(ByLength::new("", budget)));
        assert_eq!(order(&[Part::pack(pack)], &options).count(State::start(0)).unwrap(), 3);
    }
}

#[test]
fn rounding_never_takes_a_batch_over_the_budget() {
    let lengths = Vec::from_iter((1..60).flat_map(|it| [f64::from(it) / 100.0; 40]));
    let parts = [Part::pack(pack_of(lengths.iter().map(|&it| it.into())))];
    for budget in (6..40).map(|it| f64::from(it) / 10.0) {
        let options = options(|it| it.by_length = Some(ByLength::new("", budget)));
        let all = batches(&order(&parts, &options), State::start(0));
        assert!(all.iter().all(|batch| padded(batch, &lengths) <= budget), "{budget}");
    }
}
