//! Reads the objects in a file or a folder, as `kubectl apply -f` would.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use serde_json::Value;
use trimtab_decision::document::{Document, DocumentError};
use trimtab_plan::{json::str_or_empty, object};

use crate::{failure::Failure, input};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A document with none of these is no attempt at a manifest.
const MANIFEST_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata", "spec"];

/// One object, which has an `apiVersion` and a `kind`.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The file that it is in, which is `-` for standard input.
    pub path: PathBuf,
    pub object: Value,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        str_or_empty(&self.object["apiVersion"])
    }

    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        str_or_empty(&self.object["kind"])
    }

    pub fn name(&self) -> &str {
        str_or_empty(&self.object["metadata"]["name"])
    }

    pub fn namespace(&self) -> Option<&str> {
        self.object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    /// Says `why` of this object, after its file, kind and name.
    pub fn blame(&self, why: impl std::fmt::Display) -> String {
        let what = format!("{} {}", self.kind(), self.name());
        format!("{}: {}: {why}", input::file_name(&self.path), what.trim_end())
    }
}

/// The group of an `apiVersion`, which is empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Reads a file, standard input for `-`, or the YAML and JSON files directly in a folder.
pub fn read(path: &Path) -> Result<Vec<Manifest>, Failure> {
    read_as_kubectl(path, false)
}

/// As [`read`]. With `is_recursive`, the folders within a folder are read too.
pub fn read_as_kubectl(path: &Path, is_recursive: bool) -> Result<Vec<Manifest>, Failure> {
    if path == Path::new("-") || !path.is_dir() {
        return parse(path, &input::text(path)?, false).map_err(input::blame(path));
    }
    let files =
        files_in(path, is_recursive).map_err(DocumentError::from).map_err(input::blame(path))?;
    let mut manifests = Vec::new();
    for file in files {
        let parsed = match File::open(&file).map_err(DocumentError::from).and_then(Document::read) {
            Ok(document) => parse(&file, &document, true),
            Err(DocumentError::Empty) => continue,
            Err(error) => Err(error),
        };
        manifests.extend(parsed.map_err(input::blame(&file))?);
    }
    if manifests.is_empty() {
        let place = if is_recursive { "under it" } else { "directly in it" };
        let why = format!("there is no manifest in the .yaml, .yml and .json files {place}");
        return Err(Failure::bad_input(format!("{}: {why}", path.display())));
    }
    Ok(manifests)
}

fn files_in(folder: &Path, is_recursive: bool) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if is_recursive && entry.file_type()?.is_dir() {
            files.extend(files_in(&path, true)?);
        }
        let extension = path.extension().unwrap_or_default();
        if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// A folder may hold case files and the like too, so there what is plainly no manifest is passed over.
pub fn parse(
    path: &Path,
    file: &Document,
    is_in_folder: bool,
) -> Result<Vec<Manifest>, DocumentError> {
    let mut objects = Vec::new();
    for (index, document) in file.split_as_kubectl().iter().enumerate() {
        let mut value = document.parse_as_kubectl()?;
        make_integers(&mut value);
        let is_other = MANIFEST_FIELDS.iter().all(|field| value.get(field).is_none());
        if value.is_null() || (is_in_folder && is_other && !holds_manifests(&value)) {
            continue;
        }
        unwrap_lists(value, &mut objects)
            .map_err(|why| DocumentError::Content(format!("document {}: {why}", index + 1)))?;
    }
    Ok(objects.into_iter().map(|object| Manifest { path: path.into(), object }).collect())
}

/// Helm writes large numbers as `1.2e+06`, and the API server stores a whole number as an integer.
fn make_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_integers),
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or(f64::NAN);
            if float == (float as i64) as f64 {
                *value = Value::from(float as i64);
            }
        }
        _ => {}
    }
}

/// Whether this is a bare list of objects. It must be refused, since to skip it might lift a freeze.
fn holds_manifests(value: &Value) -> bool {
    let list = value.get("items").unwrap_or(value);
    trimtab_plan::json::items(list).any(|item| item.get("apiVersion").is_some())
}

/// Adds `value` to `objects` or, if it is a List, its items.
fn unwrap_lists(mut value: Value, objects: &mut Vec<Value>) -> Result<(), String> {
    if !value.is_object() {
        return Err("it is not an object, so it is no manifest".into());
    }
    for field in ["apiVersion", "kind"] {
        if str_or_empty(&value[field]).is_empty() {
            return Err(format!("it has no {field}, so it is no manifest"));
        }
    }
    // As in kubectl, whatever has items is a list. A custom kind may end in "List" and be none.
    if value["kind"] != "List" && !value["items"].is_array() {
        objects.push(value);
        return Ok(());
    }
    let items = match value.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(Value::Null) => Vec::new(),
        _ => return Err("a List needs a list of items".into()),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        object::fill_in_type(&mut item, &value);
        unwrap_lists(item, objects).map_err(|why| format!("items[{index}]: {why}"))?;
    }
    Ok(())
}

/// The manifests in `text`, as if it were the file `team.yaml`.
#[cfg(test)]
pub fn of_text(text: &str) -> Vec<Manifest> {
    parse("team.yaml".as_ref(), &Document::decode(text.as_bytes()).unwrap(), false).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(text: &str, is_in_folder: bool) -> Option<String> {
        let document = Document::decode(text.as_bytes()).unwrap();
        parse("f".as_ref(), &document, is_in_folder).err().map(|error| error.to_string())
    }

    #[test]
    fn lists_are_unwrapped_and_empty_documents_are_passed_over() {
        let found = of_text(
            "---\n# Source: chart/templates/empty.yaml\n---\nnull\n---\n\
             {apiVersion: v1, kind: list, items: [\
               {apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}]}\n---\n\
             {apiVersion: x.test/v1, kind: AllowList, metadata: {name: b}}\n",
        );
        let found: Vec<_> = found.iter().map(|one| (one.group(), one.kind(), one.name())).collect();
        assert_eq!(found, [("", "ConfigMap", "a"), ("x.test", "AllowList", "b")]);
    }

    #[test]
    fn what_may_be_a_broken_manifest_is_refused_even_in_a_folder() {
        for (text, words) in [
            ("apiVersion: v1\nKind: ConfigMap", "document 1: it has no kind"),
            ("{apiVersion: v1, kind: List, items: [{kind: X}]}", "items[0]: it has no apiVersion"),
            ("{apiVersion: v1, kind: List, item: []}", "needs a list of items"),
            ("- {apiVersion: v1, kind: ConfigMap}", "not an object"),
            ("apiVersion: v1\nkind: X\n---\na: [", "line 4"),
        ] {
            let error = error_of(text, true).unwrap();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_case_file_is_passed_over_only_in_a_folder() {
        let cases = "decision: batch\ncases: []";
        assert_eq!(error_of(cases, true), None);
        assert!(error_of(cases, false).unwrap().contains("no manifest"));
    }
}
