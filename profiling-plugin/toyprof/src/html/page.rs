//! The one HTML file that every page is, around its data, and the files that all pages share.

use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Serialize, Serializer};

use super::site::Site;
use crate::atomic_file;

const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/lists.css"),
    include_str!("assets/source.css"),
);

// Modules do not load from `file://`, so the scripts share one scope.
const SCRIPT: &str = concat!(
    include_str!("assets/common.js"),
    include_str!("assets/remarks.js"),
    include_str!("assets/remark_list.js"),
    include_str!("assets/source_lines.js"),
    include_str!("assets/source_page.js"),
    include_str!("assets/layout.js"),
    include_str!("assets/graph.js"),
    include_str!("assets/graph_panel.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/overview.js"),
    include_str!("assets/main.js"),
);

const OPENING: &str = r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>toyprof</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="report.css">
<script defer src="report.js"></script>
</head>
<body>
<noscript>This report needs JavaScript. It uses no network.</noscript>
"#;

/// A page with more parts than this has them compressed, to about a fifth.
const MAX_PLAIN_PARTS: usize = 4;

pub(super) fn write_assets(directory: &Path) -> Result<()> {
    for (name, text) in [("report.css", STYLE), ("report.js", SCRIPT)] {
        atomic_file::write_file(&directory.join(name), |out| {
            Ok(out.write_all(text.as_bytes())?)
        })?;
    }
    Ok(())
}

/// Writes a page that the script for `view` draws from `data`, and from `parts` as it needs them.
pub(super) fn write_page(
    site: &Site,
    path: &Path,
    view: &str,
    data: impl Serialize,
    parts: &[String],
) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Head<'a, Data> {
        view: &'a str,
        title: &'a str,
        has_profile: bool,
        hottest_source: Option<String>,
        remark_list: Option<&'a str>,
        data: Data,
    }
    let head = Head {
        view,
        title: site.report.title,
        has_profile: site.report.profile.is_some(),
        hottest_source: site.hottest_line.map(|line| site.format_href(line.place)),
        remark_list: site.has_remark_list().then(|| site.remark_list_name()),
        data,
    };
    atomic_file::write_file(path, |out| {
        out.write_all(OPENING.as_bytes())?;
        out.write_all(embed_json(&head, 1).as_bytes())?;
        parts
            .iter()
            .try_for_each(|part| out.write_all(part.as_bytes()))?;
        Ok(out.write_all(b"</body>\n</html>\n")?)
    })
}

/// `value` as an element of a page that has `part_count` of them.
pub(super) fn embed_json(value: &impl Serialize, part_count: usize) -> String {
    let json = serde_json::to_string(value).expect("page data has only text for keys");
    if part_count > MAX_PLAIN_PARTS {
        let packed = BASE64.encode(miniz_oxide::deflate::compress_to_vec_zlib(
            json.as_bytes(),
            1,
        ));
        format!("<script class=\"data\" type=\"application/zlib\">{packed}</script>\n")
    } else {
        // Only `<` can end a script element, and JSON has it only inside strings.
        let inert = json.replace('<', "\\u003c");
        format!("<script class=\"data\" type=\"application/json\">{inert}</script>\n")
    }
}

/// A count that reaches the page digit for digit, with a `~` before it if it is not exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Count {
    pub value: u64,
    pub inexact: bool,
}

impl Count {
    /// `value`, inexact if there is a `doubt` about it.
    pub fn new<Reason>(value: u64, doubt: Option<Reason>) -> Self {
        Self {
            value,
            inexact: doubt.is_some(),
        }
    }
}

impl std::ops::Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = self.value.checked_add(other.value);
        Self {
            value: sum.unwrap_or(u64::MAX),
            inexact: self.inexact || other.inexact || sum.is_none(),
        }
    }
}

impl std::iter::Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, count| sum + count)
    }
}

impl Serialize for Count {
    /// As text, since JavaScript's numbers end at 2^53.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!(
            "{}{}",
            if self.inexact { "~" } else { "" },
            self.value
        ))
    }
}
