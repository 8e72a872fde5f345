//! Parses and merges kubeconfig files.
//!
//! kube's own reader refuses a whole file for a repeated key, a null or a missing field in any entry, even
//! in one that is not used. Templates and hand edits leave all three, and kubectl accepts them.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use kube::config::Kubeconfig;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, Options};
use trimtab_decision::document::{Document, DocumentError};

/// A kubeconfig's own fields are seven levels deep. Each level takes much of the parser's stack.
const MAX_DEPTH: usize = 20;

/// Merges files as `KUBECONFIG` does: the first to set a value wins, and a missing file is skipped.
pub fn read(paths: &[PathBuf]) -> Result<Kubeconfig, String> {
    let (mut merged, mut is_found) = (Kubeconfig::default(), false);
    for path in paths {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            read => read.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        };
        let mut file = parse(&bytes).map_err(|why| format!("{} {why}", path.display()))?;
        resolve_paths(&mut file, path.parent().unwrap_or(path));
        merged = merged.merge(file).map_err(|error| error.to_string())?;
        is_found = true;
    }
    if !is_found {
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        return Err(format!("there is no file {}", names.join(" or ")));
    }
    Ok(merged)
}

/// An error completes the sentence "the kubeconfig …".
pub fn parse(bytes: &[u8]) -> Result<Kubeconfig, String> {
    let document = match Document::decode(bytes) {
        Err(DocumentError::Empty) => return Ok(Kubeconfig::default()),
        decoded => decoded.map_err(|error| format!("cannot be read: {error}"))?,
    };
    let mut merged = Kubeconfig::default();
    for mut value in yaml_documents(document.text())? {
        drop_empty_fields(&mut value);
        add_required_fields(&mut value);
        merged = merged.merge(typed(&value)?).map_err(|error| format!("is malformed: {error}"))?;
    }
    Ok(merged)
}

fn yaml_documents(text: &str) -> Result<Vec<Value>, String> {
    let (mut options, mut budget) = (Options::default(), Budget::default());
    budget.max_depth = MAX_DEPTH;
    (options.budget, options.duplicate_keys) = (Some(budget), DuplicateKeyPolicy::LastWins);
    // The parser's message shows the lines around the mistake, tokens and keys included.
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        match error.location() {
            Some(at) => format!("is malformed at line {}, column {}", at.line(), at.column()),
            None => "is malformed".into(),
        }
    })
}

/// To kubectl a null or an empty string is an absent field.
fn drop_empty_fields(value: &mut Value) {
    if let Some(items) = value.as_array_mut() {
        items.retain(|item| !item.is_null());
        items.iter_mut().for_each(drop_empty_fields);
    }
    if let Some(fields) = value.as_object_mut() {
        // An extension is another program's, and an exec plugin is given it as it is.
        fields.retain(|key, field| key == "extension" || !(field.is_null() || field == ""));
        for (_, field) in fields.iter_mut().filter(|(key, _)| *key != "extension") {
            drop_empty_fields(field);
        }
    }
}

/// Adds the fields that only kube requires, and removes the two that it compares between files.
fn add_required_fields(file: &mut Value) {
    let Some(file) = file.as_object_mut() else { return };
    file.remove("kind");
    file.remove("apiVersion");
    for list in ["clusters", "contexts", "users"] {
        let entries = file.get_mut(list).and_then(Value::as_array_mut);
        for entry in entries.into_iter().flatten().filter_map(Value::as_object_mut) {
            entry.entry("name").or_insert("".into());
            if let Some(Value::Object(context)) = entry.get_mut("context") {
                context.entry("cluster").or_insert("".into());
            }
        }
    }
}

/// An error names the field, and never its value.
fn typed(value: &Value) -> Result<Kubeconfig, String> {
    let mut track = serde_path_to_error::Track::new();
    // Unlike serde_json, the YAML reader takes `name: 1234` for text, as kube does.
    let parsed = serde_saphyr::with_deserializer_from_str(&value.to_string(), |reader| {
        Kubeconfig::deserialize(serde_path_to_error::Deserializer::new(reader, &mut track))
    });
    parsed.map_err(|_| match track.path() {
        path if path.iter().len() == 0 => "is not a kubeconfig".into(),
        path => format!("is malformed at {path}"),
    })
}

/// A relative path starts from the kubeconfig's folder. A command without a slash is looked up in `PATH`.
fn resolve_paths(file: &mut Kubeconfig, folder: &Path) {
    let mut paths = Vec::new();
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        paths.extend(&mut cluster.certificate_authority);
    }
    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        paths.extend(&mut user.client_certificate);
        paths.extend(&mut user.client_key);
        paths.extend(&mut user.token_file);
        let command = user.exec.as_mut().and_then(|plugin| plugin.command.as_mut());
        paths.extend(command.filter(|command| command.contains('/')));
    }
    for path in paths {
        *path = folder.join(&path).to_string_lossy().into_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_the_place_and_no_value() {
        let nested = format!("extensions: {}{}", "[".repeat(5000), "]".repeat(5000));
        for (text, why) in [
            ("hunter2", "is not a kubeconfig"),
            ("users:\n- user: {token: *hunter2}\n", "is malformed at line 2"),
            ("users: [{user: {as-groups: hunter2}}]", "is malformed at users[0].user.as-groups"),
            (&nested, "is malformed"),
        ] {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(error.starts_with(why) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_number_is_a_name_and_json_may_be_indented_with_tabs() {
        for text in ["current-context: 1234", "{\n\t\"current-context\":\t\"1234\"\n}"] {
            assert_eq!(parse(text.as_bytes()).unwrap().current_context.unwrap(), "1234");
        }
    }

    #[test]
    fn relative_paths_start_from_the_file_and_a_bare_command_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        let users = "users:
- {name: a, user: {client-key: tls.key, tokenFile: /token, exec: {command: bin/login}}}
- {name: b, user: {client-key: '', exec: {command: login}}}";
        fs::write(&path, users).unwrap();
        let users = read(&[path]).unwrap().auth_infos;
        let [a, b] = [0, 1].map(|index| users[index].auth_info.clone().unwrap());
        let inside = |name| folder.path().join(name).to_str().map(String::from);
        assert_eq!((a.client_key, a.token_file), (inside("tls.key"), Some("/token".into())));
        assert_eq!(a.exec.unwrap().command, inside("bin/login"));
        assert_eq!((b.client_key, b.exec.unwrap().command), (None, Some("login".into())));
    }
}
