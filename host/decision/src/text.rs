//! Text from plugins and clusters, made fit for a status or a terminal.

use std::borrow::Cow;

/// Kubernetes' limit on a condition's message.
pub const MESSAGE_BYTES: usize = 32_768;
/// Kubernetes' limit on a condition's reason.
pub const REASON_BYTES: usize = 1_024;
/// The limit on the message of an explanation or a fault. It is lower than a condition's, because
/// the message is repeated in several conditions of many subjects.
pub const EXPLANATION_BYTES: usize = 2_048;

/// Returns at most `limit` bytes of `text`, cut between characters and marked where it was cut.
pub fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    const MARK: &str = "…";
    if text.len() <= limit {
        return text.into();
    }
    let Some(room) = limit.checked_sub(MARK.len()) else {
        return "".into();
    };
    format!("{}{MARK}", &text[..text.floor_char_boundary(room)]).into()
}

/// Whether a terminal acts on `c` instead of showing it.
pub fn is_active(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text
}

/// Returns `text` on one line, with an escape for each character that a terminal would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_active(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// Whether Kubernetes accepts this as a condition's reason.
pub fn is_reason(reason: &str) -> bool {
    reason.len() <= REASON_BYTES
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && !reason.ends_with([',', ':'])
        && reason.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c))
}

/// Returns the closest thing to `text` that is a legal reason, or None if it holds no letter.
pub fn legal_reason(text: &str) -> Option<String> {
    let mut reason: String = text
        .chars()
        .skip_while(|c| !c.is_ascii_alphabetic())
        .map(|c| if c.is_ascii_alphanumeric() || ",:".contains(c) { c } else { '_' })
        .take(REASON_BYTES)
        .collect();
    reason.truncate(reason.trim_end_matches([',', ':']).len());
    if reason.is_empty() { None } else { Some(reason) }
}

/// Whether Kubernetes accepts this as a condition's type: a name, perhaps after `domain/`.
pub fn is_condition_type(text: &str) -> bool {
    fn is_word(word: &str, end: fn(char) -> bool, inner: &str) -> bool {
        word.starts_with(end)
            && word.ends_with(end)
            && word.chars().all(|c| end(c) || inner.contains(c))
    }
    let is_name =
        |name: &str| name.len() <= 63 && is_word(name, |c| c.is_ascii_alphanumeric(), "-_.");
    let is_label = |label| is_word(label, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    match text.split_once('/') {
        Some((domain, name)) => {
            text.len() <= 316
                && domain.len() <= 253
                && domain.split('.').all(is_label)
                && is_name(name)
        }
        None => is_name(text),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn cut_text_fits_and_keeps_its_start(text in ".{0,40}", limit in 0..60usize) {
            let short = cut(&text, limit);
            prop_assert!(short.len() <= limit);
            prop_assert!(text.starts_with(short.trim_end_matches('…')));
            prop_assert_eq!(short == text, text.len() <= limit);
        }

        #[test]
        fn any_text_with_a_letter_makes_a_reason(text in ".{0,9}[a-z].{0,9}[,:]?") {
            let reason = legal_reason(&text).unwrap();
            prop_assert!(is_reason(&reason));
            prop_assert_eq!(reason == text, is_reason(&text));
        }
    }

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\nß\u{202e}"), "a\\u{1b}[2J\\nß\\u{202e}");
    }

    #[test]
    fn reasons_follow_kubernetes() {
        for good in ["A", "Api_Down::Bus", "a,b"] {
            assert!(is_reason(good), "{good}");
        }
        for bad in ["", "1a", "_A", "A:", "two words", "web-0", &"A".repeat(1025)] {
            assert!(!is_reason(bad), "{bad}");
        }
    }

    #[test]
    fn condition_types_follow_kubernetes() {
        for good in ["Available", "example.test/Disk-Full", "a.b_c"] {
            assert!(is_condition_type(good), "{good}");
        }
        for bad in ["", "-A", "A b", "/A", "Big.test/A", "a/b/c", &"A".repeat(64)] {
            assert!(!is_condition_type(bad), "{bad}");
        }
    }
}
