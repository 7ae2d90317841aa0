//! The converter's modules lie in layers, and none uses one that is beside or above it.

use std::fs;
use std::path::Path;

/// From the bottom up, as ARCHITECTURE.md has them.
const LAYERS: &[&[&str]] = &[
    &["options", "summary"],
    &["io"],
    &["text", "archive"],
    &["run"],
    &["format"],
    &["listing", "arrays", "columnar", "speech"],
    &["sources"],
    &["detect", "folders"],
    &["reading"],
    &["convert", "merge", "select"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// The code of a file, or of all files in a folder, without comments.
fn code_in(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The names that follow `crate::`, alone or in braces.
fn imports(code: &str) -> impl Iterator<Item = &str> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    code.split("crate::").skip(1).flat_map(move |rest| {
        let end =
            if rest.starts_with('{') { rest.find(';') } else { rest.find(|c| !is_in_name(c)) };
        rest[..end.unwrap()].split(move |c| !is_in_name(c))
    })
}

#[test]
fn no_module_uses_one_beside_or_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
    // What the crate exports can be imported from its root, and counts as its module.
    let exporter_of = |name: &str| {
        let mut exports =
            lib.split("pub use ").skip(1).filter_map(|it| it.split_once(';')?.0.split_once("::"));
        let has_name = |names: &str| names.split(['{', '}', ',', ':']).any(|it| it.trim() == name);
        exports.find(|(_, names)| !name.is_empty() && has_name(names)).map(|(module, _)| module)
    };
    for entry in fs::read_dir(&source).unwrap().map(Result::unwrap) {
        let path = entry.path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" {
            continue;
        }
        let layer = layer_of(module).unwrap_or_else(|| panic!("give `{module}` a layer"));
        for name in imports(&code_in(&path)) {
            let used =
                if layer_of(name).is_some() { name } else { exporter_of(name).unwrap_or("") };
            assert!(
                used == module || layer_of(used).is_none_or(|it| it < layer),
                "`{module}` uses `{used}`"
            );
        }
    }
}
