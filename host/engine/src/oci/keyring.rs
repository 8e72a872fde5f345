//! Matches the keys of a pull secret with an artifact, by the kubelet's rules for an image.

use std::cmp::Reverse;

use wildmatch::WildMatch;

use super::artifact::host_of;

/// The keys that match, in the order to try them: a longer path before a shorter, a name before `*`.
pub fn matching<'a>(
    keys: impl Iterator<Item = &'a String>,
    registry: &str,
    repository: &str,
) -> Vec<&'a String> {
    let mut keys: Vec<_> = keys.filter(|key| matches(key, registry, repository)).collect();
    keys.sort_by_key(|key| Reverse(split(key)));
    keys
}

/// Whether the key names this very registry, whatever its path.
pub fn is_for_registry(key: &str, registry: &str) -> bool {
    split(key).0 == usual_name(registry)
}

/// Docker Hub has three names.
fn usual_name(registry: &str) -> &str {
    if matches!(registry, "index.docker.io" | "registry-1.docker.io") {
        "docker.io"
    } else {
        registry
    }
}

/// The registry and the path of a key. docker's keys may have a scheme, and the API's version.
fn split(key: &str) -> (&str, &str) {
    let key = key.strip_prefix("https://").or(key.strip_prefix("http://")).unwrap_or(key);
    let (registry, path) = key.split_once('/').unwrap_or((key, ""));
    (usual_name(registry), path.strip_prefix("v1/").or(path.strip_prefix("v2/")).unwrap_or(path))
}

fn matches(key: &str, registry: &str, repository: &str) -> bool {
    let (pattern, path) = split(key);
    let ((patterns, wanted_port), (labels, port)) = (parts(pattern), parts(usual_name(registry)));
    wanted_port == port
        && patterns.len() == labels.len()
        && patterns
            .iter()
            .zip(labels)
            .all(|(pattern, label)| WildMatch::new(pattern).matches(label))
        && repository.starts_with(path)
}

/// The labels of a registry's name, and its port. A `*` stands within one label.
fn parts(registry: &str) -> (Vec<&str>, &str) {
    let host = host_of(registry);
    (host.split('.').collect(), &registry[host.len()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_match_as_the_kubelet_s_do_and_the_closest_is_first() {
        let keys = [
            "*.corp.test",
            "*.test",
            "*.*.test:5000",
            "e*.corp.*",
            "eu.corp.test",
            "eu.corp.test/other",
            "eu.corp.test:443",
            "https://eu.corp.test/v2/team/",
            "eu.corp.test/team/canary",
            "corp.test",
            "https://index.docker.io/v1/",
        ]
        .map(String::from);
        let matching = |registry: &str| matching(keys.iter(), registry, "team/canary");
        assert_eq!(
            matching("eu.corp.test"),
            [
                "eu.corp.test/team/canary",
                "https://eu.corp.test/v2/team/",
                "eu.corp.test",
                "e*.corp.*",
                "*.corp.test"
            ]
        );
        assert_eq!(matching("eu.corp.test:5000"), ["*.*.test:5000"]);
        assert!(matching("eu.corp.test.example").is_empty());
        assert_eq!(matching("docker.io"), ["https://index.docker.io/v1/"]);
    }
}
