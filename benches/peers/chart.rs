//! A table's percentages as an SVG bar chart: a group for each program, a bar for each column.

use crate::table::Table;

/// Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
const COLOURS: [&str; 6] = [
    "#0072b2", "#e69f00", "#d55e00", "#009e73", "#999999", "#cc79a7",
];
const WIDTH: f64 = 760.0;
const LEFT: f64 = 120.0;
const RIGHT: f64 = 50.0;
const TOP: f64 = 60.0;
const BAR_HEIGHT: f64 = 9.0;

pub fn draw_svg(table: &Table, title: &str) -> String {
    let ratios = |cells: &[[f64; 2]]| cells.iter().map(|[base, build]| build / base).collect();
    let mut groups: Vec<(&str, Vec<f64>)> = vec![("geometric mean", table.mean_ratios())];
    groups.extend(
        table
            .rows
            .iter()
            .map(|(name, cells)| (name.as_str(), ratios(cells))),
    );
    let percent = |ratio: &f64| 100.0 * (ratio - 1.0);
    let all = || groups.iter().flat_map(|group| &group.1).map(percent);
    let (low, high) = (all().fold(0.0, f64::min), all().fold(1.0, f64::max));
    let x = |percent: f64| LEFT + (percent - low) / (high - low) * (WIDTH - LEFT - RIGHT);

    let group_height = BAR_HEIGHT * (table.columns.len() + 1) as f64;
    let height = TOP + group_height * groups.len() as f64;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        draw_text(10.0, 20.0, r#"font-size="15" font-weight="bold""#, title),
    ];
    let mut key_x = 10.0;
    for (name, colour) in table.columns.iter().zip(COLOURS) {
        parts.push(draw_bar(key_x, 34.0, 12.0, colour));
        parts.push(draw_text(key_x + 16.0, 43.0, "", name));
        key_x += 36.0 + 6.5 * name.len() as f64;
    }
    for (row, (name, ratios)) in groups.iter().enumerate() {
        let top = TOP + group_height * row as f64;
        parts.push(draw_text(
            LEFT - 8.0,
            top + group_height / 2.0,
            r#"text-anchor="end""#,
            name,
        ));
        for ((column, value), colour) in ratios.iter().map(percent).enumerate().zip(COLOURS) {
            let y = top + BAR_HEIGHT * column as f64;
            let (from, to) = (x(value.min(0.0)), x(value.max(0.0)));
            parts.push(draw_bar(from, y, (to - from).max(0.5), colour));
            parts.push(draw_text(
                to + 3.0,
                y + BAR_HEIGHT - 2.0,
                r#"font-size="8""#,
                &format!("{value:.1}%"),
            ));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}

fn draw_bar(x: f64, y: f64, width: f64, colour: &str) -> String {
    let height = BAR_HEIGHT - 1.0;
    format!(r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" fill="{colour}"/>"#)
}

fn draw_text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y}" {attributes}>{words}</text>"#)
}
