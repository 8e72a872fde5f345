//! Durations as flags and policies write them.

use std::time::Duration;

/// Long enough for any flag, and far from where adding it to a clock would overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads `10s`, `1m30s`, `500ms`, or a bare number of seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|d| d.try_into().ok()),
    };
    duration
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 10s or 2m, up to a year"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_style_durations_and_seconds() {
        for (text, millis) in
            [("0", 0), ("0s", 0), ("1.5s", 1500), ("1m30s", 90_000), ("2", 2000), ("20ms", 20)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1s", "-1", "soon", "inf", "1e18"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
