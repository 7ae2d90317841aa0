//! Options, lengths and states that are refused, each with its cause.

use dspack::OwnedValue;
use dspack_load::order::{Blocks, ByLength, Options, Order, Part, Remainder, State};

use crate::support::{batches, changed, options, order, pack_of, utterances};

type Change = fn(&mut Options);

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: dspack_load::order::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
}

#[test]
fn options_that_make_no_sense() {
    let (pack, _) = utterances(10, 0);
    let parts = vec![Part::pack(pack.clone()), Part::rows(0)];
    let cases: [(Change, &str); 16] = [
        (|it| it.world_size = 0, "`world_size` is at least 1"),
        (|it| it.world_size = usize::MAX, "`world_size` is at most"),
        (|it| it.rank = 1, "`rank` is from 0 to 0"),
        (|it| it.batch_size = Some(0), "`batch_size` is at least 1"),
        (|it| it.blocks = Some(Blocks::new(0)), "`block_size` is at least 1"),
        (|it| (it.blocks, it.shuffle) = (Some(Blocks::new(1)), false), "`shuffle` is off"),
        (|it| it.epoch_size = Some(5), "needs `weights`"),
        (|it| (it.remainder, it.drop_last) = (Remainder::Exact, true), "with `drop_last`"),
        (
            |it| (it.remainder, it.weights) = (Remainder::Exact, Some(vec![1., 0.])),
            "with `weights`",
        ),
        (|it| it.weights = Some(vec![1.0]), "one number per pack: 2, not 1"),
        (|it| it.weights = Some(vec![f64::NAN, 0.0]), "not NaN"),
        (|it| it.weights = Some(vec![0.0, 0.0]), "no pack has a weight"),
        (|it| it.weights = Some(vec![1.0, 1.0]), "pack 1 has a weight but no rows"),
        (|it| it.by_length = Some(ByLength::new("duration", 0.0)), "`budget` is a number above 0"),
        (|it| it.by_length = Some(ByLength::new("length", 1.0)), "there is `duration`"),
        (|it| it.by_length = Some(ByLength::new("duration", 1.0)), "need the pack itself"),
    ];
    for (change, cause) in cases {
        assert_refused(Order::new(parts.clone(), options(change)), cause);
    }
    let starved = options(|it| it.weights = Some(vec![1.0, 0.001]));
    assert_refused(Order::new(vec![Part::rows(9); 2], starved), "gives pack 1 no row");
    assert_refused(Order::new(vec![Part::rows(usize::MAX); 2], Options::default()), "too many");
}

#[test]
fn a_row_with_no_length() {
    let cases: [(OwnedValue, &str); 4] = [
        (OwnedValue::Null, "in row 2: it is null or absent"),
        ((-1).into(), "in row 2: it is -1"),
        (f64::NAN.into(), "in row 2: it is NaN"),
        (true.into(), "in row 2: it is a boolean"),
    ];
    for (value, cause) in cases {
        let parts = [Part::pack(pack_of([1.into(), 2.into(), value]))];
        let mut options = options(|it| it.by_length = Some(ByLength::new("", 10.0)));
        let mut all = order(&parts, &options).batches(State::start(0));
        assert_refused(all.next().unwrap(), cause);
        assert!(all.next().is_none());

        options.by_length.as_mut().unwrap().missing = Some(0.0);
        assert_eq!(batches(&order(&parts, &options), State::start(0))[0].picks.len(), 3);
    }
}

#[test]
fn a_state_of_other_options() {
    let parts = [Part::pack(utterances(30, 0).0), Part::pack(utterances(20, 1).0)];
    let base = options(|it| {
        (it.weights, it.blocks) = (Some(vec![1.0, 1.0]), Some(Blocks::new(4)));
        it.by_length = Some(ByLength::new("duration", 50.0));
    });
    let saved = order(&parts, &base).save(State::start(0));
    let cases: [(Change, &str); 9] = [
        (|it| it.seed = 7, "with `seed` 0, not 7"),
        (|it| (it.shuffle, it.blocks) = (false, None), "with `shuffle` on, not off"),
        (|it| it.blocks = None, "with `block_size`, which is not in use here"),
        (|it| it.blocks.as_mut().unwrap().window = 2, "with `block_window` 16, not 2"),
        (|it| it.weights = Some(vec![1.0, 2.0]), "with other `weights`"),
        (|it| it.epoch_size = Some(60), "another `epoch_size`"),
        (|it| it.by_length = None, "with `length`, which is not in use here"),
        (|it| it.by_length.as_mut().unwrap().missing = Some(0.0), "`missing_length`"),
        (|it| it.by_length.as_mut().unwrap().pool_size = 9, "with `pool_size` 16384, not 9"),
    ];
    for (change, cause) in cases {
        assert_refused(order(&parts, &changed(&base, change)).restore(saved.clone()), cause);
    }
    let plain = order(&parts, &Options::default()).save(State::start(0));
    assert_refused(order(&parts, &base).restore(plain), "saved without `block_size`");
}

#[test]
fn a_state_of_other_data() {
    let (pack, _) = utterances(30, 0);
    let of = |part| order(&[part], &Options::default());
    let mut saved = of(crate::support::slice(pack.clone(), 0, 1, 20)).save(State::start(3));
    assert_refused(of(Part::pack(pack.clone())).restore(saved.clone()), "for 20 rows, not 30");
    assert_refused(
        of(crate::support::slice(pack, 1, 1, 20)).restore(saved.clone()),
        "other slices",
    );
    let other = of(Part::pack(utterances(20, 1).0));
    assert_refused(other.restore(saved.clone()), "other packs");

    assert_eq!(of(Part::rows(20)).restore(saved.clone()).unwrap(), State::start(3));
    saved.retain(|&(name, _)| name != "data");
    assert_eq!(other.restore(saved).unwrap(), State::start(3));
}

#[test]
fn a_state_that_was_tampered_with() {
    let options = options(|it| it.by_length = Some(ByLength::new("duration", 50.0)));
    let order = order(&[Part::pack(utterances(30, 0).0)], &options);
    let saved = order.save(order.after(State::start(0), 2).unwrap().unwrap());
    let with = |name: &'static str, value: Option<u64>| {
        let others = saved.iter().copied().filter(|&(other, _)| other != name);
        order.restore(others.chain(value.map(|value| (name, value))))
    };
    assert_refused(with("version", Some(2)), "version 2");
    assert_refused(with("position", None), "no `position`");
    assert_refused(with("position", Some(31)), "past the epoch's end");
    assert_refused(with("pool_budget", None), "`pool_budget`");
    assert_refused(with("pool_budget", Some(u64::MAX)), "`pool_budget`");
    assert_refused(with("pool_batch_size", Some(0)), "`pool_budget`");
    assert_refused(with("step", Some(1)), "unknown entry `step`");
    for (name, _) in &saved {
        for value in [0, 1, 29, f64::INFINITY.to_bits(), u64::MAX] {
            let rest = with(name, Some(value)).map(|state| batches(&order, state));
            assert!(rest.unwrap_or_default().len() <= 30);
        }
    }
}
