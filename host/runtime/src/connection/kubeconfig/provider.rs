//! Reads the settings of an `auth-provider` from its kubeconfig, and saves new tokens there.
//!
//! An issuer may take each refresh token only once. If its successor were not saved, the user would be
//! logged out of kubectl too.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use kube::config::Kubeconfig;
use serde_json::json;
use serde_saphyr::granit_parser::{Event, Parser};
use trimtab_decision::document::Document;

use super::parse;

/// kube's `Config` has no other place for where a user came from, so it travels among the settings.
const FILE_KEY: &str = "trimtab.dev/kubeconfig";
const USER_KEY: &str = "trimtab.dev/user";

/// An `auth-provider`'s `config`, trimmed, and without its empty values.
pub type Settings = HashMap<String, String>;

pub(super) fn note_origins(file: &mut Kubeconfig, path: &Path) {
    // `--kubeconfig <(…)` can be read only once.
    if !path.is_file() {
        return;
    }
    for named in &mut file.auth_infos {
        let user = named.auth_info.as_mut();
        if let Some(provider) = user.and_then(|user| user.auth_provider.as_mut()) {
            provider.config.insert(FILE_KEY.into(), path.to_string_lossy().into());
            provider.config.insert(USER_KEY.into(), named.name.clone());
        }
    }
}

/// Where a provider's settings are written. Each error completes the sentence "the kubeconfig …".
pub struct Origin {
    pub path: PathBuf,
    user: String,
}

impl Origin {
    pub fn of(settings: &Settings) -> Option<Self> {
        Some(Self { path: settings.get(FILE_KEY)?.into(), user: settings.get(USER_KEY)?.clone() })
    }

    /// Opens the file to save tokens, and waits for any other trimtab that has done so.
    pub fn lock(&self) -> Result<File, String> {
        let file = File::options().write(true).open(&self.path).map_err(unwritable)?;
        file.lock().map_err(unwritable)?;
        Ok(file)
    }

    /// The settings as they are now. kubectl may have refreshed the tokens since we started.
    pub fn read(&self) -> Result<Settings, String> {
        self.settings_in(&self.text()?)
    }

    /// Returns the file's text with other values for some settings. A setting that it lacks is not added.
    pub fn edited(&self, changes: &[(&str, &str)]) -> Result<String, String> {
        let mut text = self.text()?;
        let mut expected = self.settings_in(&text)?;
        for (key, new) in changes {
            if let Some(old) = expected.get_mut(*key) {
                text = replace(&text, key, old, new);
                *old = new.to_string();
            }
        }
        if self.settings_in(&text) != Ok(expected) {
            return Err("has its tokens in a form that only kubectl can rewrite".into());
        }
        Ok(text)
    }

    /// Writes in place, as kubectl does, which keeps the file's owner, its mode and any link to it.
    pub fn save(&self, changes: &[(&str, &str)]) -> Result<(), String> {
        let text = self.edited(changes)?;
        overwrite(&self.path, text.as_bytes()).map_err(unwritable)
    }

    fn text(&self) -> Result<String, String> {
        let bytes = fs::read(&self.path).map_err(|error| format!("cannot be read: {error}"))?;
        let document = Document::decode(&bytes).map_err(|why| format!("cannot be read: {why}"))?;
        Ok(document.text().into())
    }

    fn settings_in(&self, text: &str) -> Result<Settings, String> {
        let users = parse(text.as_bytes())?.auth_infos;
        let user = users.into_iter().find(|named| named.name == self.user);
        let provider = user.and_then(|named| named.auth_info?.auth_provider);
        let mut settings = provider.ok_or("no longer has this user's auth-provider")?.config;
        settings.values_mut().for_each(|value| *value = value.trim().into());
        settings.retain(|_, value| !value.is_empty());
        Ok(settings)
    }
}

fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    // The file first grows by blank lines, so that a full disk stops us before anything is damaged.
    let length = file.metadata()?.len();
    file.write_all_at(&b"\n".repeat(bytes.len().saturating_sub(length as usize)), length)?;
    file.write_all_at(bytes, 0)?;
    file.set_len(bytes.len() as u64)
}

fn unwritable(error: io::Error) -> String {
    format!("cannot be written: {error}")
}

/// Changes each `key: old` and nothing else, so comments stay. Users who share a token all get the new one.
fn replace(text: &str, key: &str, old: &str, new: &str) -> String {
    let (mut places, mut is_after_key) = (Vec::new(), false);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Event::Scalar(value, ..) = event else { continue };
        if is_after_key && value.trim() == old {
            places.extend(span.byte_range());
        }
        is_after_key = value == key;
    }
    let mut text = text.to_owned();
    for place in places.into_iter().rev() {
        let written = &text[place.clone()];
        // A block scalar cannot take quotes, and it ends with a line break that must stay.
        let is_block = text[..place.start].trim_end().ends_with(['|', '>', '-', '+']);
        let replacement =
            if is_block { written.replacen(old, new, 1) } else { json!(new).to_string() };
        text.replace_range(place, &replacement);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(text: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let origin = Origin { path: folder.path().join("config"), user: "u".into() };
        fs::write(&origin.path, text).unwrap();
        origin.save(&[("refresh-token", "new"), ("id-token", "absent")]).expect(text);
        fs::read_to_string(&origin.path).unwrap()
    }

    #[test]
    fn only_the_token_changes_however_it_is_written() {
        let yaml = |value: &str| {
            format!(
                "# é older\nusers:\n- name: u\n  user:\n    auth-provider:\n      config:\n        client-id: older\n        refresh-token: {value}\n        last: 0123\n"
            )
        };
        for (before, after) in [
            ("older", r#""new""#),
            ("'older' # mine", r#""new" # mine"#),
            (r#""old\u0065r""#, r#""new""#),
            ("&token older", r#"&token "new""#),
            (">-\n          older", ">-\n          new"),
            ("|\n          older", "|\n          new"),
        ] {
            assert_eq!(saved(&yaml(before)), yaml(after));
            let windows = |value| yaml(value).replace('\n', "\r\n");
            assert_eq!(saved(&windows(before)), windows(after));
        }
    }

    #[test]
    fn a_user_who_shares_the_token_gets_the_new_one_too() {
        let file = |tokens: [&str; 3]| {
            let user = |(name, token)| json!({"name": name, "user": {"auth-provider": {"config": {"refresh-token": token}}}});
            let users: Vec<_> = ["twin", "u", "other"].into_iter().zip(tokens).map(user).collect();
            json!({"users": users}).to_string()
        };
        assert_eq!(saved(&file(["old", "old", "older"])), file(["new", "new", "older"]));
    }
}
