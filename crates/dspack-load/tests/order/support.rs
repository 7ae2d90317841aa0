use dspack::{OwnedValue, Pack};
use dspack_load::order::{Batch, Options, Order, Part, State};
use dspack_write::Writer;

pub fn options(set: impl FnOnce(&mut Options)) -> Options {
    changed(&Options::default(), set)
}

pub fn changed(options: &Options, set: impl FnOnce(&mut Options)) -> Options {
    let mut options = options.clone();
    set(&mut options);
    options
}

pub fn order(parts: &[Part], options: &Options) -> Order {
    Order::new(parts.to_vec(), options.clone()).unwrap()
}

pub fn batches(order: &Order, from: State) -> Vec<Batch> {
    order.batches(from).map(Result::unwrap).collect()
}

pub fn indices<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Vec<usize> {
    batches.into_iter().flat_map(|batch| &batch.picks).map(|pick| pick.index).collect()
}

/// The indices that one rank gets in an epoch.
pub fn epoch(parts: &[Part], options: &Options, epoch: u64) -> Vec<usize> {
    indices(&batches(&order(parts, options), State::start(epoch)))
}

/// The order of each rank.
pub fn ranks(parts: &[Part], options: &Options) -> Vec<Order> {
    let of_rank = |rank| order(parts, &changed(options, |it| it.rank = rank));
    (0..options.world_size).map(of_rank).collect()
}

pub fn sorted(mut indices: Vec<usize>) -> Vec<usize> {
    indices.sort_unstable();
    indices
}

pub fn pack_of(rows: impl IntoIterator<Item = OwnedValue>) -> Pack {
    written(|writer| rows.into_iter().for_each(|row| writer.push_owned(&row).unwrap()))
}

pub fn written(fill: impl FnOnce(&mut Writer)) -> Pack {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.dspack");
    let mut writer = Writer::create(&path, dspack_write::Options::default()).unwrap();
    fill(&mut writer);
    writer.finish().unwrap();
    Pack::from_bytes(std::fs::read(path).unwrap()).unwrap()
}

pub fn slice(pack: Pack, start: usize, step: isize, len: usize) -> Part {
    Part::view(dspack_set::View::whole(pack.into()).slice(start, step, len).unwrap())
}

/// Rows with a `duration` from 1 to 16 seconds, and those durations.
pub fn utterances(len: usize, seed: u64) -> (Pack, Vec<f64>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let durations: Vec<f64> = (0..len).map(|_| f64::from(rng.u32(100..1600)) / 100.0).collect();
    let row = |&duration: &f64| OwnedValue::Object(vec![("duration".into(), duration.into())]);
    (pack_of(durations.iter().map(row)), durations)
}
