//! Parses and merges kubeconfig files.

use std::{
    fs,
    io::ErrorKind,
    path::{self, Component, Path, PathBuf},
};

use kube::config::Kubeconfig;
use serde_json::json;
use serde_saphyr::{Budget, DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};
use trimtab_decision::document::{Document, DocumentError};

use super::{fields::File, provider};

/// A kubeconfig's own fields are seven levels deep. Each level takes much of the parser's stack.
const MAX_DEPTH: usize = 20;

/// Merges files as `KUBECONFIG` does: the first to set a value wins, and a missing file is skipped.
pub fn read(paths: &[PathBuf]) -> Result<Kubeconfig, String> {
    let (mut merged, mut is_found) = (Kubeconfig::default(), false);
    for path in paths {
        let unreadable = |error| format!("cannot read {}: {error}", path.display());
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            read => read.map_err(unreadable)?,
        };
        let mut file = parse(&bytes).map_err(|why| format!("{} {why}", path.display()))?;
        let path = path::absolute(path).map_err(unreadable)?;
        resolve_paths(&mut file, &path);
        provider::note_origins(&mut file, &path);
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
    let (mut merged, mut text) = (Kubeconfig::default(), document.text().as_bytes());
    for (index, file) in
        serde_saphyr::read_with_options::<_, File>(&mut text, options()).enumerate()
    {
        let file = match file {
            Ok(file) => file,
            // kubectl reads only the first YAML document, so anything may follow it.
            Err(_) if index > 0 => break,
            Err(error) => return Err(malformed(&error)),
        };
        let file = serde_json::from_value(json!(file)).map_err(|_| "is malformed")?;
        merged = merged.merge(file).map_err(|error| format!("is malformed: {error}"))?;
    }
    Ok(merged)
}

fn options() -> Options {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.legacy_octal_numbers = true;
    // A short commit hash in an extension, such as 5e81234, looks like a number that is too large.
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options
}

/// The parser's own message shows the lines around the mistake, tokens and keys included.
fn malformed(error: &serde_saphyr::Error) -> String {
    match error.location() {
        Some(at) => format!("is malformed at line {}, column {}", at.line(), at.column()),
        None => "is malformed".into(),
    }
}

/// A relative path starts from the kubeconfig's folder. A command without a slash is looked up in `PATH`.
fn resolve_paths(file: &mut Kubeconfig, kubeconfig: &Path) {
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
    for path in paths.into_iter().filter(|path| Path::new(path).is_relative()) {
        *path = without_dots(&kubeconfig.with_file_name(&path)).to_string_lossy().into_owned();
    }
}

/// kubectl resolves `..` as text, which matters where `~/.kube` is a symbolic link.
fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_the_place_and_no_value() {
        let nested = format!("extensions: {}{}", "[".repeat(5000), "]".repeat(5000));
        for (text, why) in [
            ("hunter2", "is malformed at line 1"),
            ("users:\n- user: {token: *hunter2}\n", "is malformed at line 2"),
            ("users: [{user: {as-groups: hunter2}}]", "is malformed at line 1, column 28"),
            (&nested, "is malformed"),
        ] {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(error.starts_with(why) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_name_keeps_its_spelling_whatever_is_around_it() {
        let aliases = format!("x: &x {{}}\ny: [{}]\ncurrent-context: a", "*x,".repeat(200));
        for (text, name) in [
            ("current-context: 0123", "0123"),
            (
                "current-context: 5e81234\nclusters: [cluster: {extensions: [extension: 5e81234]}]",
                "5e81234",
            ),
            ("current-context: oN", "oN"),
            ("{\n\t\"current-context\":\t\"a\"\n}", "a"),
            ("current-context: a\n---\nnotes: [", "a"),
            ("users: []\n---\ncurrent-context: a", "a"),
            (
                "current-context: a\nusers: [user: {auth-provider: {}, exec: {interactiveMode: never}}]",
                "a",
            ),
            (&aliases, "a"),
        ] {
            assert_eq!(parse(text.as_bytes()).expect(text).current_context.unwrap(), name);
        }
    }

    #[test]
    fn a_null_argument_keeps_its_place() {
        let mut file = parse(b"users: [user: {exec: {args: [--a, null, --b]}}]").unwrap();
        let plugin = file.auth_infos.remove(0).auth_info.unwrap().exec.unwrap();
        assert_eq!(plugin.args.unwrap(), ["--a", "", "--b"]);
    }

    #[test]
    fn relative_paths_start_from_the_file_and_a_bare_command_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        let users = "users:
- {name: a, user: {client-key: tls.key, tokenFile: /token, exec: {command: ./gone/../bin/login}}}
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
