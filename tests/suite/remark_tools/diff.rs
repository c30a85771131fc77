//! `toyprof remarks diff`.

use std::collections::BTreeMap;

use fastrand::Rng;
use toyprof::remarks::{Arg, Change, Kind, Remark};

use super::{create_remark, format_yaml, oracle, with_hotness};
use crate::support::{Outcome, Run, TestDirectory};

fn create_missed_remark(line: u32, message: &str) -> Remark<'static> {
    create_remark(Kind::Missed, "gvn", "f", &format!("a.c:{line}:3"), message)
}

fn run_diff(old: &[Remark], new: &[Remark], options: &str) -> (Outcome, Vec<Remark<'static>>) {
    let directory = TestDirectory::new();
    directory.write("old", format_yaml(old));
    directory.write("new", format_yaml(new));
    let outcome = directory
        .create_remarks_command(&format!("diff old new -o out {options}"))
        .run();
    (
        outcome,
        oracle::read_remarks(&directory.read("out")).unwrap(),
    )
}

fn as_change(change: Change, remark: Remark<'static>) -> Remark<'static> {
    Remark {
        change: Some(change),
        ..remark
    }
}

#[test]
fn code_that_only_moved_is_no_change() {
    let directory = TestDirectory::new();
    directory.copy_example("hashtable.toy", "old/p.c");
    let spread = directory.read("old/p.c").replace(";\n", ";\n\n  ");
    directory.write("new/q.c", format!("// A new comment.\n{spread}"));
    if !(directory.clang_remarks("old/p.c", "-O2", "old/p")
        && directory.clang_remarks("new/q.c", "-O2", "new/q"))
    {
        return;
    }
    assert_eq!(
        directory
            .create_remarks_command("diff old new --fail-on any")
            .succeeds()
            .stdout,
        "no differences\n"
    );
    directory
        .create_remarks_command("diff old new --fail-on any --exact")
        .fails_with("the remarks differ");
}

#[test]
fn of_equal_remarks_the_one_in_new_code_is_reported() {
    let old = [
        create_missed_remark(10, "start"),
        create_missed_remark(11, "same"),
        create_missed_remark(13, "same"),
        create_missed_remark(14, "end"),
    ];
    // Everything moves down by one line, and the new remark lands where an old one was.
    let new = [
        create_missed_remark(11, "start"),
        create_missed_remark(12, "same"),
        create_missed_remark(13, "same"),
        create_missed_remark(14, "same"),
        create_missed_remark(15, "end"),
    ];
    let (outcome, changes) = run_diff(&old, &new, "--fail-on missed");
    assert_eq!(
        changes,
        [as_change(Change::Added, create_missed_remark(13, "same"))]
    );
    assert_eq!(outcome.status.code(), Some(4));
    assert_eq!(outcome.stderr, "error: 1 new missed optimisation\n");
    assert!(
        outcome
            .stdout
            .contains("Newly missed\n  + a.c:13:3: in f: same [gvn/Name]\n"),
        "{outcome:?}"
    );
    assert!(run_diff(&new, &old, "--fail-on missed").0.status.success());
}

#[test]
fn another_cost_is_a_change_but_not_a_new_miss() {
    let costing = |line, cost| {
        let mut remark = create_missed_remark(line, "cost=");
        remark.args.push(Arg::new("Cost", cost));
        remark
    };
    let (outcome, changes) = run_diff(
        &[costing(1, "300")],
        &[costing(2, "305")],
        "--fail-on missed",
    );
    assert!(
        outcome.status.success()
            && outcome
                .stdout
                .starts_with("0 added (0 missed), 0 removed, 1 changed\n")
    );
    assert_eq!(
        changes,
        [
            as_change(Change::Removed, costing(1, "300")),
            as_change(Change::Added, costing(2, "305"))
        ]
    );
}

#[test]
fn hotness_is_no_change_even_under_a_filter() {
    let mut new = [
        with_hotness(900, create_missed_remark(1, "warmer")),
        with_hotness(5, create_missed_remark(2, "new and cold")),
    ];
    new[0].mark_inexact();
    let (outcome, changes) = run_diff(
        &[with_hotness(1, create_missed_remark(1, "warmer"))],
        &new,
        "--min-hotness 100",
    );
    assert_eq!((&*outcome.stdout, changes.len()), ("no differences\n", 0));
}

#[test]
fn the_diff_is_the_surplus_of_each_message() {
    for seed in 0..10 {
        let random = &mut Rng::with_seed(seed);
        let mut surplus = BTreeMap::<String, i32>::new();
        let [old, new] = [-1, 1].map(|sign| {
            let lines: Vec<_> = (1..200).filter(|_| random.bool()).collect();
            let remarks: Vec<_> = lines
                .into_iter()
                .map(|line| create_missed_remark(line, &"x".repeat(random.usize(1..40))))
                .collect();
            remarks
                .iter()
                .for_each(|remark| *surplus.entry(remark.message()).or_default() += sign);
            remarks
        });
        let changes = run_diff(&old, &new, "-n").1;
        assert_eq!(
            changes.len() as i32,
            surplus.values().map(|count| count.abs()).sum::<i32>()
        );
        for change in changes {
            assert_eq!(
                surplus[&change.message()] > 0,
                change.change == Some(Change::Added)
            );
        }
    }
}

#[test]
fn the_exact_diff_is_opt_diffs_and_each_side_reads_the_other() {
    let directory = TestDirectory::new();
    directory.copy_example("quicksort.toy", "p.c");
    if !(directory.clang_remarks("p.c", "-O1", "a") && directory.clang_remarks("p.c", "-O3", "b")) {
        return;
    }
    let Some(mut script) = directory.llvm_script("opt-diff.py") else {
        return;
    };
    script
        .args(["a.opt.yaml", "b.opt.yaml", "-o", "theirs"])
        .succeeds();
    directory
        .create_remarks_command("diff a.opt.yaml b.opt.yaml --exact --path . -o ours")
        .succeeds();
    let [ours, theirs] = ["ours", "theirs"].map(|file| {
        let rows = directory
            .create_remarks_command(&format!("export {file}"))
            .succeeds()
            .stdout;
        let mut rows: Vec<_> = rows
            .lines()
            .map(|row| row.replace("\"hotness\":0", "\"hotness\":null"))
            .collect();
        rows.sort();
        rows
    });
    assert!(ours.len() > 10);
    assert_eq!(ours, theirs);
    directory
        .llvm_script("opt-viewer.py")
        .unwrap()
        .arg("ours")
        .succeeds();
    assert!(directory.read("html/p.c.html").contains("+asm-printer"));
}

#[test]
fn braces_in_the_name_split_the_output() {
    let directory = TestDirectory::new();
    directory.write("old", "");
    directory.write(
        "new",
        format_yaml(&[1, 2, 3].map(|line| create_missed_remark(line, "new"))),
    );
    directory
        .create_remarks_command("diff old new -m 2 -o d{}.yaml")
        .succeeds();
    assert_eq!(
        ["d0.yaml", "d1.yaml"]
            .map(|file| oracle::read_remarks(&directory.read(file)).unwrap().len()),
        [2, 1]
    );
    directory
        .create_remarks_command("diff old new -m 2 -o d.yaml")
        .fails_with("--max-size needs {}");
}

#[test]
fn no_tool_overwrites_a_remark_file_that_it_reads() {
    let directory = TestDirectory::new();
    let remarks = format_yaml(&[create_missed_remark(1, "kept")]);
    directory.write("old", format_yaml(&[create_missed_remark(1, "gone")]));
    directory.write("new/0.opt.yaml", &remarks);
    for command in [
        "diff old new -o new/0.opt.yaml",
        "diff new old -o new/{}.opt.yaml",
        "filter new --pass inline -o ./new/0.opt.yaml",
        "export new/0.opt.yaml -o new/0.opt.yaml",
    ] {
        directory
            .create_remarks_command(command)
            .fails_with("0.opt.yaml: -o would overwrite this input");
        assert_eq!(directory.read("new/0.opt.yaml"), remarks, "{command}");
    }
}
