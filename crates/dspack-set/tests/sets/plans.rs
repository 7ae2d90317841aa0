//! Random plans, against lists of rows.

use std::path::Path;

use dspack::{OwnedValue, Pack};
use dspack_set::{JoinOptions, OpenOptions, SaveOptions, Size, Split, View};
use dspack_write::{Key, OnDuplicate, Options, Progress, Writer};
use fastrand::Rng;

const ROWS: i64 = 150;

/// What a view should give: the id of each row, and the names of the fields.
#[derive(Clone)]
struct Model {
    ids: Vec<i64>,
    fields: Vec<String>,
}

fn value(id: i64, field: &str) -> OwnedValue {
    match field {
        "id" => id.into(),
        "group" => (id % 7).into(),
        _ => format!("{field} of {id}").into(),
    }
}

fn row(id: i64, fields: &[String]) -> OwnedValue {
    OwnedValue::object(fields.iter().map(|name| (name.as_str(), value(id, name))))
}

fn write(path: &Path, model: &Model) -> Pack {
    let mut options = Options::default();
    options.key = Some(Key::new("id"));
    options.indexes.extend(model.fields.contains(&"group".into()).then(|| "group".into()));
    let mut writer = Writer::create(path, options).unwrap();
    model.ids.iter().for_each(|&id| writer.push_owned(&row(id, &model.fields)).unwrap());
    writer.finish().unwrap();
    Pack::open(path).unwrap()
}

fn model(ids: impl Iterator<Item = i64>, fields: &[&str]) -> Model {
    Model { ids: ids.collect(), fields: fields.iter().map(|&it| it.into()).collect() }
}

fn ids_of(view: &View) -> Vec<i64> {
    let id = |index| match view.resolve(index).unwrap().key().unwrap() {
        Some(dspack::Key::Int(id)) => id as i64,
        other => panic!("row {index} has the key {other:?}"),
    };
    (0..view.len()).map(id).collect()
}

/// Takes a random step in both. `other` lacks every tenth id, and has the fields `a` to `c`.
fn step(rng: &mut Rng, view: &View, model: &mut Model, other: &View, plain: &View) -> View {
    let len = model.ids.len();
    match rng.u8(..7) {
        0 | 1 => {
            let stride = rng.usize(1..3);
            let mut indices: Vec<_> = (rng.usize(..=len / 8)..len).step_by(stride).collect();
            let mut step = stride as isize;
            if rng.bool() {
                indices.reverse();
                step = -step;
            }
            model.ids = indices.iter().map(|&index| model.ids[index]).collect();
            view.slice(indices.first().copied().unwrap_or(0), step, indices.len()).unwrap()
        }
        2 => {
            let seed = rng.u64(..);
            let order = ids_of(&plain.slice(0, 1, len).unwrap().shuffled(seed));
            model.ids = order.into_iter().map(|index| model.ids[index as usize]).collect();
            view.shuffled(seed)
        }
        3 if len > 0 => {
            let indices: Vec<_> = (0..rng.usize(100..=150)).map(|_| rng.usize(..len)).collect();
            model.ids = indices.iter().map(|&index| model.ids[index]).collect();
            view.take(&indices).unwrap()
        }
        4 if len > 10 => {
            let mut split = Split::default();
            split.sizes.push(Size::Count(5));
            split.seed = rng.u64(..);
            let [rest, held] =
                view.split(&split, &Progress::default()).unwrap().try_into().unwrap();
            let mut both = [ids_of(&rest), ids_of(&held)].concat();
            both.sort_unstable();
            model.ids.sort_unstable();
            assert_eq!((both, held.len()), (model.ids.clone(), 5));
            model.ids = ids_of(&rest);
            rest
        }
        5 => {
            let name = ["a", "b", "c"][rng.usize(..3)].to_owned();
            if model.fields.contains(&name) {
                return view.clone();
            }
            let mut options = JoinOptions::default();
            options.drop_missing = true;
            let joined = view.join(&other.select(&[&name]).unwrap(), &options).unwrap();
            model.ids.retain(|id| id % 10 != 0);
            model.fields.push(name);
            joined
        }
        _ => {
            rng.shuffle(&mut model.fields);
            model.fields.retain(|name| name == "id" || rng.u8(..4) > 0);
            view.select(&model.fields).unwrap()
        }
    }
}

fn assert_is(view: &View, model: &Model) {
    let rows: Vec<_> = (0..view.len()).map(|index| view.row(index).unwrap()).collect();
    assert_eq!(rows, Vec::from_iter(model.ids.iter().map(|&id| row(id, &model.fields))));
    assert_eq!(ids_of(view), model.ids);
    for id in (0..ROWS).step_by(13) {
        assert_eq!(view.find(id).unwrap(), model.ids.iter().position(|&it| it == id));
    }
    let column = view.column(&"id".into(), None, |_, value| value.to_owned_value()).unwrap();
    assert_eq!(column.bytes, Vec::from_iter(model.ids.iter().flat_map(|id| id.to_le_bytes())));
    let names: Vec<_> = view.schema().unwrap().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, model.fields);
    let in_group = (0..view.len()).filter(|&index| model.ids[index] % 7 == 3);
    assert_eq!(view.rows_of(Some("group"), 3.into()).unwrap(), Vec::from_iter(in_group));
}

fn through_its_plan(view: &View, shares_lists: bool) -> View {
    let (plan, lists) = view.plan(shares_lists).unwrap();
    assert!(lists.len() <= view.sides().len() || !shares_lists);
    let plan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
    View::from_plan(&plan, &lists, &Progress::default()).unwrap()
}

#[test]
fn random_plans_give_the_rows_of_a_plain_model() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let fields = ["id", "group", "text"];
    let whole = model(0..ROWS, &fields);
    let pack = View::whole(write(&path("pack"), &whole).into());
    for (part, ids) in [0..40, 40..41, 41..41, 41..ROWS].into_iter().enumerate() {
        write(&path(&format!("{part}.dspack")), &model(ids, &fields));
    }
    let mut options = OpenOptions::default();
    options.max_open = 3;
    let set = View::from(options.open(folder.path()).unwrap());
    let other = model((0..ROWS).filter(|id| id % 10 != 0), &["id", "a", "b", "c"]);
    let other = View::from(write(&path("other"), &other)).shuffled(1);

    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let mut view = if seed % 2 == 0 { pack.clone() } else { set.clone() };
        let mut model = whole.clone();
        for _ in 0..rng.usize(1..16) {
            view = step(&mut rng, &view, &mut model, &other, &pack);
        }
        assert_is(&view, &model);
        for copy in [through_its_plan(&view, true), through_its_plan(&view, false)] {
            assert_is(&copy, &model);
            assert_eq!(copy.fingerprint(), view.fingerprint());
        }
        let mut options = SaveOptions::default();
        options.on_duplicate = Some(OnDuplicate::First);
        options.writer.overwrite = true;
        view.save(path("saved"), &options).unwrap();
        let saved = View::from(Pack::open(path("saved")).unwrap());
        assert_eq!(ids_of(&saved), model.ids, "seed {seed}");
        assert!((0..view.len()).all(|index| saved.row(index).unwrap() == view.row(index).unwrap()));
    }
}

#[test]
fn a_long_chain_of_steps_is_folded() {
    let folder = tempfile::tempdir().unwrap();
    let mut view = View::from(write(&folder.path().join("pack"), &model(0..ROWS, &["id"])));
    for seed in 0..ROWS as u64 - 1 {
        view = view.shuffled(seed).slice(1, 1, view.len() - 1).unwrap();
        let (plan, lists) = view.plan(true).unwrap();
        assert!(
            lists.len() <= 1
                && serde_json::to_string(&plan).unwrap().matches("Shuffle").count() <= 4
        );
    }
    assert_eq!(ids_of(&through_its_plan(&view, false)), ids_of(&view));
}

#[test]
fn what_lies_outside_a_view_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let view = View::from(write(&folder.path().join("pack"), &model(0..3, &["id"])));
    for (start, step, len) in
        [(3, 1, 1), (1, 1, 3), (3, -2, 3), (0, 0, 2), (0, isize::MIN, usize::MAX)]
    {
        assert!(view.slice(start, step, len).unwrap_err().to_string().contains("outside"));
    }
    assert!(view.slice(9, 1, 0).unwrap().is_empty());
    assert!(view.take(&[3]).is_err() && view.resolve(3).is_err() && view.select(&["x"]).is_err());
}
