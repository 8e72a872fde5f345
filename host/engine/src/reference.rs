use std::{fmt, path::PathBuf, str::FromStr};

use crate::oci::Artifact;

/// Where a plugin comes from, written the same in a policy and on the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PluginRef {
    Builtin(String),
    File(PathBuf),
    ConfigMap { name: String, key: String },
    Oci(Artifact),
}

#[derive(Debug, thiserror::Error)]
#[error("{reference:?} is not a plugin reference: {expected}")]
pub struct BadReference {
    reference: String,
    expected: &'static str,
}

impl PluginRef {
    /// As [`FromStr`], but text that names no source is a path.
    pub fn from_argument(text: &str) -> Result<Self, BadReference> {
        match text.split_once(':') {
            Some(("builtin" | "file" | "configmap" | "oci", _)) => text.parse(),
            _ if text.is_empty() || text.contains("://") => text.parse(),
            _ => Ok(Self::File(text.into())),
        }
    }
}

impl FromStr for PluginRef {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let bad = |expected| BadReference { reference: text.into(), expected };
        match text.split_once(':') {
            Some(("builtin", name)) if !name.is_empty() => Ok(Self::Builtin(name.into())),
            Some(("file", path)) if !path.is_empty() => Ok(Self::File(path.into())),
            Some(("configmap", place)) => place
                .split_once('/')
                .filter(|(name, key)| is_plain(name) && is_plain(key))
                .map(|(name, key)| Self::ConfigMap { name: name.into(), key: key.into() })
                .ok_or_else(|| bad("write configmap:NAME/KEY")),
            Some(("oci", _)) => text.parse().map(Self::Oci).map_err(bad),
            _ => Err(bad(
                "write builtin:NAME, file:PATH, configmap:NAME/KEY or oci://REGISTRY/REPO:TAG",
            )),
        }
    }
}

/// A ConfigMap's name goes into a URL, so it may hold nothing that means something there.
fn is_plain(word: &str) -> bool {
    word.contains(|c: char| c != '.')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl fmt::Display for PluginRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::ConfigMap { name, key } => write!(f, "configmap:{name}/{key}"),
            Self::Oci(artifact) => artifact.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_print_as_they_were_written() {
        for text in [
            "builtin:union",
            "file:team/a b.wasm",
            "configmap:a.b/plugin.wasm",
            "oci://r.test:5000/a/b:1.2",
        ] {
            assert_eq!(text.parse::<PluginRef>().unwrap().to_string(), text);
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_refused_or_prints_as_it_was_written(text in "(builtin:|file:|configmap:|oci:|oci://|)(\\PC{0,12}|[a-bA./:@?#%\\[\\]0-1]{0,16})") {
            if let Ok(reference) = text.parse::<PluginRef>() {
                assert_eq!(reference.to_string(), text);
                assert_eq!(PluginRef::from_argument(&text).unwrap(), reference);
                let is_in_a_url = matches!(reference, PluginRef::ConfigMap { .. } | PluginRef::Oci(_));
                assert!(!is_in_a_url || !(text.contains(['?', '#', '%', ' ']) || text.contains("/../")));
            }
        }

        #[test]
        fn every_well_formed_artifact_is_accepted(text in r"oci://([a-z][a-z0-9.-]{0,9}|\[::1\])(:[1-9][0-9]{0,3})?(/[a-z0-9][a-z0-9_.-]{0,5}){1,3}(:[A-Za-z0-9_][A-Za-z0-9_.-]{0,9}|(:v1)?@sha256:[0-9a-f]{64})") {
            assert_eq!(text.parse::<PluginRef>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        let texts = [
            "",
            "builtin:",
            "file:",
            "configmap:a",
            "configmap:a/b/c",
            "configmap:../k",
            "configmap:a?x/k",
            "https://a/b",
            "oci:a/b:1",
            "oci://r.test/a",
            "oci://r.test/../a:1",
            "oci://u@r.test/a:1",
            "oci://r.test/a@sha256:0",
        ];
        for text in texts {
            assert!(text.parse::<PluginRef>().is_err(), "{text}");
            assert!(PluginRef::from_argument(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_path_works_only_as_an_argument() {
        assert!("a:b.wasm".parse::<PluginRef>().is_err());
        let parsed = PluginRef::from_argument("a:b.wasm").unwrap();
        assert_eq!(parsed, PluginRef::File("a:b.wasm".into()));
    }
}
