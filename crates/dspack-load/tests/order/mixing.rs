//! Parts that are mixed by weight.

use dspack_load::order::{Options, Part, Pick, State};

use crate::support::{batches, changed, options, order, sorted};

fn weighted(weights: &[f64], epoch_size: Option<u64>) -> Options {
    options(|it| (it.weights, it.epoch_size) = (Some(weights.to_vec()), epoch_size))
}

fn picks(sizes: &[usize], options: &Options, epoch: u64) -> Vec<Pick> {
    let parts = Vec::from_iter(sizes.iter().map(|&size| Part::rows(size)));
    let all = batches(&order(&parts, options), State::start(epoch));
    all.into_iter().flat_map(|batch| batch.picks).collect()
}

fn counts<const PARTS: usize>(picks: &[Pick]) -> [usize; PARTS] {
    std::array::from_fn(|part| picks.iter().filter(|pick| pick.part == part).count())
}

#[test]
fn each_part_has_its_share_of_the_epoch_and_of_every_stretch_of_it() {
    let all = picks(&[100, 9000, 77, 900], &weighted(&[0.7, 0.2, 0.0, 0.1], None), 3);
    assert_eq!(counts(&all), [7000, 2000, 0, 1000]);
    for stretch in all.chunks_exact(256) {
        let found: [usize; 4] = counts(stretch);
        assert!(found.iter().zip([179, 51, 0, 26]).all(|(it, share)| it.abs_diff(share) <= 2));
    }
    assert!(all.iter().all(|pick| pick.index == [0, 100, 9100, 9177][pick.part] + pick.row));
    assert_eq!(counts(&picks(&[5, 5, 5], &weighted(&[1e308; 3], Some(10)), 0)), [4, 3, 3]);
}

#[test]
fn a_part_gives_all_its_rows_before_it_repeats_one_also_across_epochs() {
    let (sizes, options) = ([30, 1000], weighted(&[1.0, 1.0], Some(600)));
    let all: Vec<Pick> = (0..10).flat_map(|epoch| picks(&sizes, &options, epoch)).collect();
    for (part, size) in sizes.into_iter().enumerate() {
        let rows = Vec::from_iter(all.iter().filter(|it| it.part == part).map(|it| it.row));
        assert!(rows.chunks(size).all(|pass| sorted(pass.to_vec()) == Vec::from_iter(0..size)));
        assert_ne!(rows[..size], rows[size..2 * size]);
    }
}

#[test]
fn every_rank_sees_the_mixture() {
    let options = changed(&weighted(&[1.0, 1.0], None), |it| it.world_size = 2);
    let [first, second] = counts(&picks(&[2000, 2000], &options, 0));
    assert!(first.abs_diff(second) < 150, "{first} and {second}");
}

#[test]
fn without_a_shuffle_the_parts_take_turns() {
    let options = changed(&weighted(&[2.0, 1.0], Some(6)), |it| it.shuffle = false);
    let indices = Vec::from_iter(picks(&[3, 10], &options, 0).iter().map(|pick| pick.index));
    assert_eq!(indices, [0, 1, 3, 2, 0, 4]);
}
