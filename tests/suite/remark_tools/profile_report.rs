//! `toyprof html`, in a real browser, on the profiles of real runs.

use std::fmt::Write;

use serde_json::json;
use toyprof::html::{Options, Report};
use toyprof::profile::{Inexact, Profile};
use toyprof::remarks::{Kind, Store};

use super::browser::Browser;
use super::{create_remark, format_yaml, with_hotness};
use crate::support::{Run, Target, TestDirectory};

const PROGRAM: &str = "\
static int leaf(int n) {
  if (n % 4 == 0)
    return 1;
  return n < 0 ? 2 : 0;
}
int main(void) {
  int sum = 0;
  for (int i = 0; i < 2000; i++)
    sum += leaf(i);
  if (sum == 0)
    return 1;
  return 0;
}
";

/// A directory with `p.toy`, and `p.toyprof` from one run of it.
fn profile_program(source: &str, mode: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("p.toy", source);
    directory
        .toycc()
        .args([&format!("-fprofile={mode}"), "p.toy"])
        .succeeds();
    directory
        .create_program_command(Target::HOST, "p")
        .succeeds();
    directory
}

fn open_report(directory: &TestDirectory, options: &[&str]) -> Option<Browser> {
    directory
        .toyprof()
        .args(["html", "-o", "out", "p.toyprof"])
        .args(options)
        .succeeds();
    let mut browser = Browser::start()?;
    browser.open_page(&directory.join("out/index.html"));
    Some(browser)
}

#[test]
fn lines_branches_graphs_and_spills_show_their_counts() {
    let directory = profile_program(PROGRAM, "edges");
    let spills = [
        (7, "regalloc", "rare"),
        (4000, "regalloc", "`sum` is spilled"),
        (9000, "inline", "no spill"),
    ];
    directory.write(
        "r.yaml",
        format_yaml(&spills.map(|(count, pass, words)| {
            with_hotness(
                count,
                create_remark(Kind::Missed, pass, "main", "./p.toy:9:12", words),
            )
        })),
    );
    let Some(mut browser) = open_report(&directory, &["--remarks", "r.yaml"]) else {
        return;
    };
    assert_eq!(
        browser.get_texts(".spill .count, .spill .message"),
        ["4,000", "`sum` is spilled", "7", "rare"]
    );
    assert_eq!(browser.get_texts(".tile strong")[1], "2,001");
    assert!(browser.get_texts(".inexact, .flames, .notice").is_empty());

    browser.follow_link("a.ranked");
    assert_eq!(
        browser.get_texts("#L1 .count, #L3 .count, #L4 .count, #L8 .count, .never .count"),
        ["2,000", "500", "1,500", "2,001", "0"]
    );
    assert_eq!(
        browser.get_texts(".branch"),
        ["25.0% true", "0% true", ">99.9% true", "0% true"]
    );
    assert_eq!(
        browser.get_texts("#L9 + .below .hotness"),
        ["9,000", "4,000", "7"]
    );
    assert_eq!(
        browser.get_texts(".block .total")[..3],
        ["2,000", "500", "1,500"]
    );
    assert!(
        browser
            .get_texts(".label text")
            .contains(&"F 75.0%".to_owned())
    );

    browser.eval_script("one('#L9 code').click(); await until(() => one('.block.current')?.textContent.includes('sum += leaf(i)'))");
    assert_eq!(browser.get_texts(".panel option:checked"), ["main"]);
}

#[test]
fn a_hot_path_is_traced_in_the_source_and_the_graph() {
    let directory = profile_program(PROGRAM, "paths");
    let Some(mut browser) = open_report(&directory, &[]) else {
        return;
    };
    browser.follow_link("a[href$='#L1,path=1']");
    assert_eq!(browser.get_texts(".path .count"), ["1,500", "500"]);
    assert_eq!(
        browser.get_texts(".path[aria-pressed=true] .what"),
        ["L1 → L2 true → returns"]
    );
    assert_eq!(browser.get_texts(".line.on-path .number"), ["1", "2", "3"]);
    assert_eq!(browser.get_texts(".block.on-path .total"), ["2,000", "500"]);
    assert_eq!(browser.get_texts(".edge.on-path"), ["true: 500 times"]);
}

#[test]
fn the_flame_graph_zooms() {
    let directory = profile_program(PROGRAM, "contexts");
    let Some(mut browser) = open_report(&directory, &[]) else {
        return;
    };
    let widths = "return Array.from(document.querySelectorAll('.frame'), (frame) => [frame.ariaLabel, frame.style.width === '100%'])";
    assert_eq!(
        browser.eval_script(widths),
        json!([["all", true], ["main", true], ["leaf", false]])
    );
    browser.eval_script("one('[aria-label=leaf]').click()");
    assert_eq!(browser.eval_script(widths)[2], json!(["leaf", true]));
    assert!(browser.get_texts(".caption")[0].ends_with("6,000 of them its own, in 2,000 calls"));
}

#[test]
fn inexact_counts_are_marked_wherever_they_are_shown() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    for mode in ["paths", "contexts"] {
        let directory = profile_program(PROGRAM, mode);
        let mut profile = Profile::load(&directory.join("p.toyprof")).unwrap();
        profile
            .functions
            .iter_mut()
            .for_each(|function| function.inexact = Some(Inexact::LostFrame));
        let report = Report {
            title: "p",
            remarks: &Store::default(),
            profile: Some(&profile),
        };
        report
            .write_pages(&directory.join("out"), &Options::default())
            .unwrap();

        browser.open_page(&directory.join("out/index.html"));
        for figures in [
            ".count, .share, .tile strong, .frame small",
            ".count, .share, .branch, .block .total, .panel .faint",
        ] {
            let figures = browser.get_texts(figures);
            assert!(
                figures.len() > 10 && figures.iter().all(|figure| figure.starts_with('~')),
                "{figures:?}"
            );
            assert!(
                browser
                    .get_texts(".label text, .edge title")
                    .iter()
                    .all(|label| label.contains('~'))
            );
            assert!(browser.get_texts(".notice")[0].contains("inexact: a frame or thread"));
            browser.follow_link("nav a:not([aria-current])");
        }
    }
}

#[test]
fn a_changed_or_missing_source_is_reported_and_the_counts_stay() {
    let directory = profile_program(PROGRAM, "edges");
    directory.write("p.toy", "// edited\n");
    directory
        .toyprof()
        .args(["html", "absent.toyprof"])
        .fails_with("absent.toyprof: No such file");
    for warning in ["has changed", "cannot read the source"] {
        assert!(
            directory
                .toyprof()
                .args(["html", "p.toyprof"])
                .succeeds()
                .stderr
                .contains(warning)
        );
        if let Some(mut browser) = open_report(&directory, &[]) {
            browser.follow_link("a.ranked");
            assert!(browser.get_texts(".notice")[0].contains(warning));
            assert_eq!(browser.get_texts("#L3 .count"), ["500"]);
            assert!(!browser.get_texts(".block").is_empty());
        }
        let _ = std::fs::remove_file(directory.join("p.toy"));
    }
}

/// Finds a block that overlaps another, or that an edge runs through.
const FIND_COLLISION: &str = r#"
    const blocks = Array.from(document.querySelectorAll(".block"), (block) => {
        const [{e, f}, {width, height}] = [block.transform.baseVal[0].matrix, block.firstChild.getBBox()];
        return {left: e + 2, top: f + 2, right: e + width - 2, bottom: f + height - 2, text: block.textContent};
    });
    const overlapped = blocks.find((a) => blocks.some((b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom));
    const points = Array.from(document.querySelectorAll(".edge path:not(.arrow)")).flatMap((path) =>
        Array.from({length: 40}, (_, step) => path.getPointAtLength(path.getTotalLength() * step / 40)));
    const crossed = blocks.find((a) => points.some(({x, y}) => a.left < x && x < a.right && a.top < y && y < a.bottom));
    return (overlapped ?? crossed)?.text ?? null;
"#;

#[test]
fn no_graph_has_blocks_that_collide() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    for example in ["interp", "tokenizer", "avltree", "compress"] {
        let directory = TestDirectory::new();
        directory.copy_example(&format!("{example}.toy"), "p.toy");
        directory.toycc().args(["-fprofile", "p.toy"]).succeeds();
        directory
            .create_program_command(Target::HOST, "p")
            .arg("3")
            .succeeds();
        directory.toyprof().args(["html", "p.toyprof"]).succeeds();
        browser.open_page(&directory.join("html/index.html"));
        browser.follow_link("a.ranked");
        for index in 0..browser.get_texts(".panel option").len() {
            browser.eval_script(&format!(
                "const menu = one('.panel select');
                 if (menu.selectedIndex === {index}) return;
                 menu.selectedIndex = {index}; menu.dispatchEvent(new Event('change')); await until(() => !menu.isConnected)"
            ));
            assert_eq!(
                browser.eval_script(FIND_COLLISION),
                json!(null),
                "{example}: {:?}",
                browser.get_texts(".panel option:checked")
            );
        }
    }
}

#[test]
fn of_a_huge_function_the_hottest_blocks_are_drawn() {
    let mut source = "int main(int n, char **words) {\n".to_owned();
    for value in 2..1500 {
        writeln!(source, "  if (n == {value}) n += 7;").unwrap();
    }
    source += "  for (;;) if (n++ == 5000) return 0;\n}\n";
    let directory = profile_program(&source, "edges");
    let Some(mut browser) = open_report(&directory, &[]) else {
        return;
    };
    browser.follow_link("a.ranked");
    let totals = browser.get_texts(".block .total");
    assert!(totals.len() == 300 && totals.contains(&"5,000".to_owned()));
    assert!(browser.get_texts(".notice")[0].starts_with("Only the hottest 300 blocks"));
}
