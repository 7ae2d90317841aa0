//! Sets and views, as Rust sees them.

mod plans;
mod types;

use std::path::Path;

use dspack::{OwnedValue, Pack};
use dspack_set::{Finder, JoinOptions, OpenOptions, PackSet, Permutation, SaveOptions, View};
use dspack_write::{Key, OnDuplicate, Options, Progress, Writer};

fn row(id: i64, name: &str) -> OwnedValue {
    OwnedValue::object([("id", id.into()), (name, OwnedValue::Bytes(vec![id as u8; 300]))])
}

fn write(path: &Path, ids: impl Iterator<Item = i64>, name: &str) -> Pack {
    let mut options = Options::default();
    (options.key, options.overwrite) = (Some(Key::new("id")), true);
    let mut writer = Writer::create(path, options).unwrap();
    ids.for_each(|id| writer.push_owned(&row(id, name)).unwrap());
    writer.finish().unwrap();
    Pack::open(path).unwrap()
}

fn twelve_parts() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for part in 0..12 {
        write(&folder.path().join(format!("{part}.dspack")), part * 5..part * 5 + 5, "data");
    }
    folder
}

#[test]
fn threads_read_more_parts_than_stay_open() {
    let (folder, mut options) = (twelve_parts(), OpenOptions::default());
    options.max_open = 3;
    let view = View::from(options.open(folder.path()).unwrap());
    std::thread::scope(|scope| {
        for stride in [1, 7, 11, 13] {
            let view = &view;
            scope.spawn(move || {
                for index in (0..300).map(|step| step * stride % 60) {
                    assert_eq!(view.row(index).unwrap(), row(index as i64, "data"));
                }
            });
        }
    });
    assert!(view.row(60).is_err());
}

#[test]
#[cfg(unix)]
fn a_part_with_no_descriptor_outlives_its_replacement() {
    let (folder, mut options) = (twelve_parts(), OpenOptions::default());
    options.max_open = 1;
    let set = options.open(folder.path()).unwrap();
    let part = set.part(11).unwrap();
    write(&folder.path().join("11.dspack"), 100..105, "data");
    assert_eq!(part.row(0).unwrap().to_owned_value().unwrap(), row(55, "data"));
    set.part(0).unwrap();
    assert!(set.part(11).unwrap_err().to_string().contains("is not the part"));
}

#[test]
fn views_compose_and_save() {
    let folder = twelve_parts();
    let set = View::from(PackSet::open(folder.path()).unwrap());
    let even = View::from(write(&folder.path().join("even"), (0..60).step_by(2), "more"));
    let mut options = JoinOptions::default();
    assert!(even.join(&even, &options).is_err() && set.join(&even, &options).is_err());
    options.drop_missing = true;
    let joined = set.join(&even, &options).unwrap().slice(29, -1, 30).unwrap();
    let view = joined.take(&[3, 0]).unwrap();
    let view = view.select(&["id", "more"]).unwrap();
    assert_eq!((view.find(58).unwrap(), view.find(56).unwrap()), (Some(1), None));
    view.save(folder.path().join("saved"), &SaveOptions::default()).unwrap();
    let saved = View::from(Pack::open(folder.path().join("saved")).unwrap());
    for (index, id) in [52, 58].into_iter().enumerate() {
        assert_eq!(view.row(index).unwrap(), row(id, "more"));
        assert_eq!(saved.row(index).unwrap(), row(id, "more"));
    }
}

#[test]
fn lookups_of_a_repeated_key_do_not_walk_its_rows() {
    let folder = tempfile::tempdir().unwrap();
    let mut options = Options::default();
    options.key = Some(Key::new("id").on_duplicate(OnDuplicate::Last));
    let mut writer = Writer::create(folder.path().join("hot"), options).unwrap();
    (0..2000).for_each(|_| writer.push_owned(&OwnedValue::object([("id", 7.into())])).unwrap());
    writer.finish().unwrap();
    let whole = View::from(Pack::open(folder.path().join("hot")).unwrap());
    let middle = whole.slice(900, 1, 200).unwrap();
    for (view, most_examined) in [(whole, 200), (middle, 2000)] {
        let mut finder = Finder::new(&view, None, &Progress::default());
        (0..100).for_each(|_| assert_eq!(finder.find(7.into()).unwrap(), Some(view.len() - 1)));
        assert!(finder.rows_examined() <= most_examined);
    }
}

#[test]
fn a_permutation_can_be_undone() {
    for (len, key) in [(1, 0), (128, 1), (129, u64::MAX), (1000, 3), (70_001, u64::MAX - 9)] {
        let permutation = Permutation::new(len, key);
        assert!((0..len).all(|index| permutation.index_of(permutation.at(index)) == index));
    }
}
