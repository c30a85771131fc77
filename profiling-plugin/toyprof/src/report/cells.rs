//! How counts, shares and places are worded in reports.

use std::borrow::Cow;

use crate::listing::Branch;
use crate::profile::{Inexact, Place, Profile};

/// A count, with `~` before it if it is inexact.
pub fn format_count(count: u64, inexact: Option<Inexact>) -> String {
    format!("{}{count}", if inexact.is_some() { "~" } else { "" })
}

/// A sum that stops at the largest count.
pub fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// A percentage that reads 0% or 100% only when it is exactly that.
pub fn format_share(part: u64, whole: u64) -> String {
    let percent = 100.0 * part as f64 / whole as f64;
    match part {
        _ if whole == 0 => "-".to_owned(),
        0 => "0%".to_owned(),
        _ if part == whole => "100%".to_owned(),
        _ if percent < 0.05 => "<0.1%".to_owned(),
        _ if part < whole && percent >= 99.95 => ">99.9%".to_owned(),
        _ => format!("{percent:.1}%"),
    }
}

/// `1 run` or `2 runs`.
pub fn format_plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The path of a place's file, as the compiler was given it.
pub fn get_path(profile: &Profile, place: Place) -> Cow<'_, str> {
    let file = profile.files.get(place.file as usize);
    file.map_or("?".into(), |file| file.path.to_string_lossy())
}

/// `FILE:LINE`.
pub fn format_line(profile: &Profile, place: Place) -> String {
    format!("{}:{}", get_path(profile, place), place.line)
}

/// `FILE:LINE:COLUMN`.
pub fn format_location(profile: &Profile, place: Place) -> String {
    format!("{}:{}", format_line(profile, place), place.column)
}

/// The way that a branch went most often, with its share.
pub fn most_frequent_outcome(branch: &Branch) -> String {
    let arm = branch.arms.iter().rev().max_by_key(|arm| arm.count);
    arm.map_or_else(String::new, |arm| {
        format!(
            "{} {}",
            format_share(arm.count, branch.count),
            shorten_text(arm.label, 20)
        )
    })
}

/// At most `width` characters of a text.
pub fn shorten_text(text: &str, width: usize) -> Cow<'_, str> {
    if text.chars().nth(width).is_none() {
        return text.into();
    }
    (text.chars().take(width - 3).collect::<String>() + "...").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_never_rounds_to_all_or_nothing() {
        let shares = [0, 1, 33_333, 99_999, 100_000].map(|part| format_share(part, 100_000));
        assert_eq!(shares, ["0%", "<0.1%", "33.3%", ">99.9%", "100%"]);
        assert_eq!(format_share(0, 0), "-");
    }
}
