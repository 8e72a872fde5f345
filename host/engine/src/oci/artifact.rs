use std::{fmt, str::FromStr};

use crate::Digest;

/// `oci://REGISTRY/REPO`, with a tag, a manifest's digest, or both. The digest wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    pub(super) registry: String,
    pub(super) repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

impl Artifact {
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn is_pinned(&self) -> bool {
        self.digest.is_some()
    }

    pub fn pinned_to(&self, manifest: Digest) -> Self {
        Self { digest: Some(manifest), ..self.clone() }
    }

    /// What the registry is asked for.
    pub(super) fn version(&self) -> String {
        self.digest.as_ref().map(Digest::to_string).or(self.tag.clone()).unwrap_or_default()
    }

    pub(super) fn is_plain_http(&self, insecure: &[String]) -> bool {
        trimtab_net::proxy::is_loopback(host_of(&self.registry))
            || insecure.contains(&self.registry)
    }
}

pub(super) fn host_of(registry: &str) -> &str {
    let with_port = registry.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    with_port.map_or(registry, |(host, _)| host)
}

/// Each part goes into a URL, so none may hold anything that means something there.
fn is_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl FromStr for Artifact {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "write oci://REGISTRY/REPO:TAG or oci://REGISTRY/REPO@sha256:DIGEST";
        let (registry, rest) =
            text.strip_prefix("oci://").and_then(|rest| rest.split_once('/')).ok_or(FORM)?;
        let (rest, digest) = match rest.split_once('@') {
            Some((rest, digest)) => {
                (rest, Some(digest.parse().map_err(|_| "a digest is sha256: and 64 hex digits")?))
            }
            None => (rest, None),
        };
        let (repository, tag) =
            rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        let host = host_of(registry);
        let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_host = is_word(host)
            || in_brackets.is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok());
        if !is_host || !repository.split('/').all(is_word) || !tag.map_or(digest.is_some(), is_word)
        {
            return Err(FORM);
        }
        if repository.contains(char::is_uppercase) {
            return Err("a repository's name is in lower case");
        }
        Ok(Self {
            registry: registry.into(),
            repository: repository.into(),
            tag: tag.map(Into::into),
            digest,
        })
    }
}

impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_only_for_loopback_and_named_registries() {
        for (registry, is_plain) in [
            ("127.0.0.1:5000", true),
            ("[::1]:5000", true),
            ("localhost", true),
            ("named.test:5000", true),
            ("named.test", false),
            ("localhost.example.test", false),
            ("127.0.0.1.example.test:80", false),
            ("192.0.2.1:5000", false),
        ] {
            let artifact: Artifact = format!("oci://{registry}/a:1").parse().unwrap();
            assert_eq!(artifact.is_plain_http(&["named.test:5000".into()]), is_plain, "{registry}");
        }
    }
}
