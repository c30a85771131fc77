//! `toyprof export`, held against gcov and read by the tools that each format is for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::llvm_text::{find_profdata, through_llvm};
use crate::reports::{PROGRAM, inexact_profile, profile_program};
use crate::support::{Run, Target, TestDirectory, get_repository_path, require_tool};

/// Exports `p.toyprof` to a file named after the format, and expects no warning.
pub fn export_profile(directory: &TestDirectory, format: &str) {
    let outcome = directory
        .toyprof()
        .args(["export", "--format", format, "p.toyprof", "-o", format])
        .succeeds();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
}

fn read_export(directory: &TestDirectory, format: &str) -> String {
    export_profile(directory, format);
    directory.read(format)
}

/// The fields of the records of one kind in an lcov file.
fn parse_records<'a>(lcov: &'a str, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    lcov.lines()
        .filter_map(move |line| line.strip_prefix(kind)?.split_once(','))
}

#[test]
fn functions_and_simple_statements_agree_with_gcov() {
    if !require_tool("gcov") {
        return;
    }
    let sizes = [
        ("avltree", "3000"),
        ("calculator", "300"),
        ("compress", "1"),
        ("dijkstra", "2"),
        ("queens", "6"),
        ("shapes", "50"),
        ("tokenizer", "1"),
    ];
    for (name, size) in sizes {
        let source =
            std::fs::read_to_string(get_repository_path(format!("examples/{name}.toy"))).unwrap();
        let directory = profile_program(&source, &["-fprofile"], size);
        let lcov = read_export(&directory, "lcov");
        directory
            .create_gcc_command(Target::HOST)
            .args(["--coverage", "p.toy", "-o", "p"])
            .succeeds();
        directory
            .create_program_command(Target::HOST, "p")
            .arg(size)
            .succeeds();
        let gcov = directory
            .create_command("gcov")
            .args(["--json-format", "--stdout", "p.gcda"])
            .succeeds()
            .stdout;
        let gcov = &serde_json::from_str::<Value>(&gcov).unwrap()["files"][0];

        let ours: BTreeMap<_, _> = parse_records(&lcov, "FNDA:")
            .map(|(calls, name)| (name, calls.to_owned()))
            .collect();
        let theirs = gcov["functions"].as_array().unwrap().iter();
        let theirs = theirs.map(|f| {
            (
                f["name"].as_str().unwrap(),
                f["execution_count"].to_string(),
            )
        });
        assert_eq!(ours, theirs.collect(), "{name}");

        // gcov counts a line each time that control enters it, which is the same for these.
        let is_simple = |line: &str| {
            line.ends_with(';')
                && line.matches(';').count() == 1
                && !["while", "?", "&&", "||"]
                    .iter()
                    .any(|word| line.contains(word))
        };
        let ours: BTreeMap<_, _> = parse_records(&lcov, "DA:").collect();
        let mut compared = 0;
        for line in gcov["lines"].as_array().unwrap() {
            let number = line["line_number"].as_u64().unwrap();
            let text = source.lines().nth(number as usize - 1).unwrap();
            if is_simple(text) {
                let count = line["count"].to_string();
                assert_eq!(
                    ours.get(&*number.to_string()),
                    Some(&&*count),
                    "{name}:{number}: {text}"
                );
                compared += 1;
            }
        }
        assert!(compared > 10, "{name}");
    }
}

#[test]
fn lcov_is_consistent_and_genhtml_takes_it() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "12");
    let lcov = read_export(&directory, "lcov");
    // Line 2 starts with a function that never ran, and line 14 only continues a condition.
    for record in [
        "FN:2,twice",
        "FNDA:4,twice",
        "FNDA:0,never",
        "FNH:3",
        "DA:2,4",
        "DA:14,3",
        "BRDA:14,0,0,2",
        "DA:19,0",
    ] {
        assert!(
            lcov.lines().any(|line| line == record),
            "no {record} in\n{lcov}"
        );
    }
    let lines: BTreeMap<_, _> = parse_records(&lcov, "DA:").collect();
    assert!(
        parse_records(&lcov, "BRDA:")
            .chain(parse_records(&lcov, "FN:"))
            .all(|(line, _)| lines[line] != "0")
    );
    if require_tool("genhtml") {
        let outcome = directory
            .create_command("genhtml")
            .args(["--branch-coverage", "-o", "html", "lcov"])
            .succeeds();
        assert!(
            outcome.stdout.contains("(3 of 4 functions)"),
            "{}",
            outcome.stdout
        );
    }
}

#[test]
fn json_and_csv_hold_the_counts_and_probabilities() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "12");
    let document: Value = serde_json::from_str(&read_export(&directory, "json")).unwrap();
    let main = &document["functions"][3];
    assert_eq!(
        [&document["exact"], &main["name"], &main["calls"]],
        [&json!(true), &json!("main"), &json!(1)]
    );
    let mut blocks = main["blocks"].as_array().unwrap().iter();
    let taken = &blocks
        .find(|block| block["end_place"]["line"] == 13)
        .unwrap()["edges"][0];
    assert_eq!(
        [&taken["label"], &taken["count"], &taken["probability"]],
        [&json!("true"), &json!(3), &json!(0.25)]
    );

    let table = read_export(&directory, "csv");
    assert!(table.starts_with(
        "kind,file,function,line,column,block,to_block,label,count,probability,exact\n"
    ));
    assert!(
        table.contains("\nfunction,p.toy,kind,3,12,,,,12,,true\n"),
        "{table}"
    );
    assert!(
        table
            .lines()
            .any(|row| row.starts_with("branch,p.toy,main,13,")
                && row.ends_with(",true,3,0.25,true"))
    );
}

#[test]
fn json_holds_paths_and_contexts() {
    let document = |mode| -> Value {
        serde_json::from_str(&read_export(
            &profile_program(PROGRAM, &[mode], "12"),
            "json",
        ))
        .unwrap()
    };
    let (paths, contexts) = (document("-fprofile=paths"), document("-fprofile=contexts"));
    let through_twice = paths["paths"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|path| path["function"] == 1);
    assert_eq!(
        through_twice
            .map(|path| path["count"].as_u64().unwrap())
            .sum::<u64>(),
        4
    );
    let twice = contexts["contexts"]
        .as_array()
        .unwrap()
        .iter()
        .find(|context| context["function"] == 1)
        .unwrap();
    assert_eq!(twice["counts"][0], 4);
    assert_eq!(
        contexts["contexts"][twice["caller"].as_u64().unwrap() as usize]["function"],
        2
    );
}

#[test]
fn users_text_stays_text() {
    let directory = TestDirectory::new();
    directory.write(
        "=a \"b\".toy",
        "int main(void) { char *s = \"\\\"]; \\N &lt;\"; return !s; }\n",
    );
    directory
        .toycc()
        .args(["-fprofile", "=a \"b\".toy", "-o", "p"])
        .succeeds();
    directory
        .create_program_command(Target::HOST, "p")
        .succeeds();
    assert!(read_export(&directory, "csv").contains("function,\"'=a \"\"b\"\".toy\",main"));
    export_profile(&directory, "dot");
    if require_tool("dot") {
        let picture = directory
            .create_command("dot")
            .args(["-Tsvg", "dot"])
            .succeeds()
            .stdout;
        assert!(
            picture.contains(r"&quot;\&quot;]; \N &amp;lt;&quot;"),
            "{picture}"
        );
    }
}

#[test]
fn dot_draws_the_chosen_function() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "12");
    let graph = directory
        .toyprof()
        .args(["export", "--format=dot", "-f", "kind", "p.toyprof"])
        .succeeds()
        .stdout;
    assert!(
        graph.contains("visits: 12") && graph.contains("case 1 33.3%") && !graph.contains("main"),
        "{graph}"
    );
}

/// What `go tool pprof` prints for the exported profile.
pub fn run_pprof(directory: &TestDirectory, flags: &[&str]) -> Option<Vec<Vec<String>>> {
    export_profile(directory, "pprof");
    let outcome = require_tool("go").then(|| {
        directory
            .create_command("go")
            .args(["tool", "pprof"])
            .args(flags)
            .arg("pprof")
            .succeeds()
    })?;
    assert_eq!(outcome.stderr, "");
    Some(
        outcome
            .stdout
            .lines()
            .map(|row| row.split_whitespace().map(str::to_owned).collect())
            .collect(),
    )
}

#[test]
fn an_edge_profile_gives_flat_stacks() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "12");
    assert!(read_export(&directory, "folded").starts_with("twice 12\nkind 36\nmain "));
    let text = read_export(&directory, "llvm");
    assert!(
        text.contains(":12\n 0: 12\n 1: 12\n 2: 4\n 3: 4 twice:4\n"),
        "{text}"
    );
    if let Some(tool) = find_profdata() {
        assert_eq!(through_llvm(&directory, tool, "llvm", &[]), text);
    }
    if let Some(rows) = run_pprof(&directory, &["-top", "-sample_index=calls"]) {
        assert!(
            rows.iter()
                .any(|row| row.len() == 6 && row[0] == "12" && row[5] == "kind"),
            "{rows:?}"
        );
    }
}

#[test]
fn every_format_warns_of_inexact_counts() {
    let directory = inexact_profile();
    for format in ["json", "csv", "lcov", "llvm", "pprof", "folded", "dot"] {
        let outcome = directory
            .toyprof()
            .args(["export", "--format", format, "p.toyprof"])
            .succeeds();
        assert!(
            outcome.stderr.contains("inexact") && outcome.stderr.contains("spin"),
            "{format}"
        );
    }
}

#[test]
fn the_profile_is_not_overwritten() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "1");
    let onto_itself = ["export", "--format=json", "p.toyprof", "-o", "./p.toyprof"];
    directory
        .toyprof()
        .args(onto_itself)
        .fails_with("would overwrite this input");
}
