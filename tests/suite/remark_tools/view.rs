//! `toyprof remarks view`, in a real browser.

use serde_json::json;
use toyprof::remarks::{Arg, Change, Kind, Location, Remark};

use super::browser::Browser;
use super::{create_remark, format_yaml, with_hotness};
use crate::support::{Run, TestDirectory};

#[test]
fn the_list_is_hottest_first_and_leads_to_the_source_and_the_callee() {
    let directory = TestDirectory::new();
    directory.write(
        "src/a.cpp",
        "/* a\nreturn */\n\tauto s = \"é\"; return twice(1);\n",
    );
    directory.write("src/twice.rs", "\nfn twice() {}\n");
    let mut inlined = with_hotness(
        u64::MAX,
        create_remark(
            Kind::Passed,
            "inline",
            "_ZN2ns4workEi",
            "a.cpp:3:24",
            "inlined ",
        ),
    );
    inlined
        .args
        .push(Arg::new("Callee", "_RNvCs1234_5maths5twice").at(Location::new("twice.rs", 2, 0)));
    let mut rough = with_hotness(
        70,
        create_remark(Kind::Missed, "regalloc", "b", "a.cpp:1:0", "spilled"),
    );
    rough.mark_inexact();
    directory.write(
        "r.yaml",
        format_yaml(&[
            with_hotness(
                3,
                create_remark(Kind::Analysis, "size", "c", "a.cpp:2:0", "small"),
            ),
            inlined,
            rough,
        ]),
    );
    directory
        .create_remarks_command("view -o out -s src r.yaml")
        .succeeds();

    let Some(mut browser) = Browser::start() else {
        return;
    };
    browser.open_page(&directory.join("out/index.html"));
    assert_eq!(
        browser.get_texts(".hotness"),
        ["18,446,744,073,709,551,615", "~70", "3"]
    );
    assert_eq!(browser.get_texts(".context"), ["ns::work(int)", "b", "c"]);
    let mut after = |action: &str| {
        browser.eval_script(&format!(
            "const row = one('tbody tr'); {action}; await until(() => !row.isConnected)"
        ));
        browser.get_texts(".pass").join(" ")
    };
    assert_eq!(
        after("one('.by-location button').click()"),
        "regalloc size inline"
    );
    assert_eq!(
        after("one('.by-location button').click()"),
        "inline size regalloc"
    );
    assert_eq!(after("one('.chip.missed').click()"), "inline size");
    assert_eq!(
        after(
            "one('.search').value = 'MATHS work'; one('.search').dispatchEvent(new Event('input'))"
        ),
        "inline"
    );

    browser.follow_link("a.place");
    assert_eq!(browser.get_texts(".line.current .number"), ["3"]);
    assert_eq!(
        browser.get_texts("#L2 .c, #L3 .k"),
        ["return */", "auto", "return"]
    );
    assert_eq!(
        browser.get_texts("#L3 + .below .message"),
        ["inlined maths::twice"]
    );
    let offset = browser.eval_script("return one('#L3 + .below .indent').getBoundingClientRect().right - one('#L3 .f').getBoundingClientRect().left");
    assert!(
        offset.as_f64().unwrap().abs() < 1.0,
        "the remark is {offset} pixels from its column"
    );
    browser.follow_link(".message a");
    assert_eq!(browser.get_texts(".line.current .k"), ["fn"]);

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.prefer_colours(scheme);
        browser.eval_script("return getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_eq!(
        browser.eval_script(
            "one('.theme').click(); return getComputedStyle(document.body).backgroundColor"
        ),
        backgrounds[0]
    );
}

#[test]
fn what_trips_opt_viewer_is_shown() {
    const MARKUP: &str = "Vec<T> <!--<script>alert(1)</script>&amp;";
    const ODD_PATH: &str = "<img src=x onerror=alert(1)>\"#?%41.c";
    let directory = TestDirectory::new();
    directory.write("x/y.c", "int nested;\n");
    directory.write("x_y.c", "int flat;\n");
    directory.write("latin.c", b"/* caf\xe9 */\r\nint after;");
    directory.write(ODD_PATH, MARKUP);
    let places = [
        "x/y.c:1:1",
        "x_y.c:1:99",
        "latin.c:2:0",
        "gone.c:7:1",
        "./x_y.c:0:0",
        "x_y.c:4000000000:1",
        "",
    ];
    let mut remarks: Vec<_> = places
        .iter()
        .map(|place| create_remark(Kind::Missed, "", "f", place, &format!("at {place}")))
        .collect();
    remarks.push(Remark {
        change: Some(Change::Added),
        ..create_remark(
            Kind::Passed,
            MARKUP,
            MARKUP,
            &format!("{ODD_PATH}:1:1"),
            MARKUP,
        )
    });
    directory.write("r.yaml", format_yaml(&remarks));
    let outcome = directory.create_remarks_command("view r.yaml").succeeds();
    assert!(outcome.stderr.contains("gone.c: cannot find the source"));

    let Some(mut browser) = Browser::start() else {
        return;
    };
    let index = directory.join("html/index.html");
    browser.open_page(&index);
    assert_eq!(browser.get_texts("tbody tr").len(), remarks.len());
    assert_eq!(
        browser.get_texts("tbody tr:last-child td"),
        ["no location", "(no pass)", "f", "at "]
    );
    assert_eq!(browser.get_texts("tr.added .pass"), [format!("+ {MARKUP}")]);
    let pages: [(&str, &[&str]); 5] = [
        ("x/y.c", &["int nested;", "at x/y.c:1:1"]),
        (
            "x_y.c",
            &[
                "remarks without a line",
                "at ./x_y.c:0:0",
                "int flat;",
                "at x_y.c:1:99",
                "",
                "at x_y.c:4000000000:1",
            ],
        ),
        (
            "latin.c",
            &["/* caf\u{fffd} */", "int after;", "at latin.c:2:0"],
        ),
        ("gone.c", &["", "at gone.c:7:1"]),
        (ODD_PATH, &[MARKUP, MARKUP]),
    ];
    for (path, expected) in pages {
        browser.open_page(&index);
        browser.follow_link(&format!(".files a[title='{path}']"));
        assert_eq!(browser.get_texts(".line code, .message"), expected);
        assert_eq!(browser.eval_script("return document.images.length"), 0);
    }
}

#[test]
fn a_long_source_is_drawn_as_it_is_needed() {
    let directory = TestDirectory::new();
    let source: String = (1..=30_000).map(|line| format!("int v{line};\n")).collect();
    directory.write("big.c", format!("/*{source}*/"));
    let remarks: Vec<_> = (1..=30_000)
        .map(|line| {
            create_remark(
                Kind::Missed,
                "p",
                "f",
                &format!("big.c:{line}:1"),
                &format!("note #{line}."),
            )
        })
        .collect();
    directory.write("r.yaml", format_yaml(&remarks));
    directory.create_remarks_command("view r.yaml").succeeds();

    let Some(mut browser) = Browser::start() else {
        return;
    };
    browser.open_page(&directory.join("html/index.html#q=note+20000."));
    assert_eq!(browser.get_texts(".status"), ["1 of 30,000 remarks"]);
    browser.follow_link("a.place");
    assert_eq!(
        browser.get_texts(".line.current .c, .line.current + .below .message"),
        ["int v20000;", "note #20000."]
    );
    assert!(browser.get_texts(".line").len() < 3000);
    let in_view = "const top = one('.line.current').getBoundingClientRect().top; return top > 0 && top < innerHeight";
    assert_eq!(browser.eval_script(in_view), true);
    let find = "one('.search').value = 'note #9876.'; one('.search').dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'}));
                await until(() => one('.status').textContent.startsWith('line')); return texts('.line.current .number')";
    assert_eq!(browser.eval_script(find), json!(["9876"]));
    assert_eq!(browser.eval_script(in_view), true);
    browser
        .eval_script("scrollTo(0, document.body.scrollHeight); await until(() => one('#L30001'))");
}

#[test]
fn paths_lead_to_no_write_outside_the_directory_and_to_no_secret_in_it() {
    let directory = TestDirectory::new();
    directory.write("secret", "hunter2\n");
    std::os::unix::fs::symlink("secret", directory.join("link.c")).unwrap();
    let absolute = directory.join("absolute.c").display().to_string();
    let long = "long".repeat(200);
    let paths = [
        "../up.c",
        "a/../../../up.c",
        "..",
        "",
        "index",
        "report.js",
        "a\0b",
        &absolute,
        &long,
        "secret",
        "link.c",
    ];
    directory.write(
        "r.yaml",
        format_yaml(
            &paths.map(|path| create_remark(Kind::Missed, "p", "f", &format!("{path}:1:1"), "")),
        ),
    );
    directory
        .create_remarks_command("view -o deep/out r.yaml")
        .succeeds();
    assert_eq!(
        directory.list_names("."),
        ["deep", "link.c", "r.yaml", "secret"]
    );
    assert_eq!(directory.list_names("deep"), ["out"]);
    let leaks = || {
        directory.list_names("deep/out").iter().any(|name| {
            directory
                .read(format!("deep/out/{name}"))
                .contains("hunter2")
        })
    };
    assert_eq!(directory.list_names("deep/out").len(), paths.len() + 3);
    assert!(!leaks());
    directory
        .create_remarks_command("view -o deep/out -s . r.yaml")
        .succeeds();
    assert!(leaks());
}

#[test]
fn the_flags_of_opt_viewer_work() {
    let directory = TestDirectory::new();
    directory.write("a.c", "return;\n");
    let remarks = [(1, "cold", "gvn"), (2, "warm", "gvn"), (3, "other", "licm")];
    directory.write(
        "r.yaml",
        format_yaml(&remarks.map(|(hotness, function, pass)| {
            with_hotness(
                hotness,
                create_remark(Kind::Missed, pass, function, "a.c:1:1", ""),
            )
        })),
    );
    let options = "view r.yaml --output-dir o --source-dir . -j 2 -n --filter gvn --no-highlight --max-hottest-remarks-on-index 1";
    directory
        .create_remarks_command(options)
        .args(["--demangler", "tr a-z A-Z"])
        .succeeds();
    let (index, source) = (
        directory.read("o/index.html"),
        directory.read(format!("o/{}", directory.list_names("o")[0])),
    );
    assert!(index.contains("WARM") && !index.contains("COLD") && !index.contains("OTHER"));
    assert!(source.contains("COLD") && source.contains(r#"["return;"]"#));
    directory
        .create_remarks_command("view r.yaml --demangler false")
        .fails_with("the demangler `false`: it failed");
    directory
        .create_remarks_command("view r.yaml -s absent")
        .fails_with("absent: no such source directory");
}
