//! The manual's links lead somewhere, and its troubleshooting page knows every reason.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use regex::Regex;

use crate::fixture::{assert_mentions, in_repository};

fn pages() -> Result<Vec<PathBuf>> {
    let mut pages = ["README.md", "CONTRIBUTING.md", "SECURITY.md"].map(in_repository).to_vec();
    for entry in fs::read_dir(in_repository("docs"))? {
        pages.push(entry?.path());
    }
    Ok(pages)
}

/// The anchor of each heading, as GitHub makes it.
fn anchors(page: &Path) -> Result<Vec<String>> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    Ok(fs::read_to_string(page)?.lines().filter(|line| line.starts_with('#')).map(anchor).collect())
}

#[test]
fn each_link_leads_to_a_file_and_a_heading_and_the_readme_lists_each_page() -> Result<()> {
    let link = Regex::new(r"\]\(([a-zA-Z0-9_./-]*)(?:#([a-z0-9_-]+))?\)")?;
    let readme = fs::read_to_string(in_repository("README.md"))?;
    for page in pages()? {
        for found in link.captures_iter(&fs::read_to_string(&page)?) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name("").join(&found[1])
            };
            let place = format!("{} links to {}", page.display(), &found[0]);
            assert!(target.exists(), "{place}");
            if let Some(anchor) = found.get(2) {
                assert!(anchors(&target)?.iter().any(|other| other == anchor.as_str()), "{place}");
            }
        }
        if !page.ends_with("README.md") {
            assert_mentions(
                &readme,
                &format!("{})", page.file_name().unwrap_or_default().display()),
            );
        }
    }
    Ok(())
}

#[test]
fn the_troubleshooting_page_has_each_reason() -> Result<()> {
    let source = fs::read_to_string(in_repository("host/api/src/reason.rs"))?;
    let list = source.split_once("\nreasons! {").and_then(|(_, rest)| rest.split_once('}'));
    let lines = list.context("no list of reasons")?.0.lines().filter(|line| !line.contains("//"));
    let reasons: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    assert!(reasons.contains(&"BlockedByPod"));
    let page = fs::read_to_string(in_repository("docs/troubleshooting.md"))?;
    let missing: Vec<_> =
        reasons.iter().filter(|reason| !page.contains(&format!("`{reason}`"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
    Ok(())
}
