//! `toyprof remarks stats`, `filter` and `export`, and what all the tools do with their input.

use serde_json::{Value, json};
use toyprof::remarks::{Arg, Kind, Location, Remark};

use super::{create_remark, format_yaml, oracle, with_hotness};
use crate::support::{Run, TestDirectory, require_tool};

fn create_sample_remarks() -> Vec<Remark<'static>> {
    let mut inlined = with_hotness(
        900,
        create_remark(
            Kind::Passed,
            "inline",
            "_ZN2ns4workEi",
            "src/a.cpp:3:5",
            "inlined ",
        ),
    );
    inlined.name = "Inlined".into();
    inlined
        .args
        .push(Arg::new("Callee", "g").at(Location::new("g.h", 1, 0)));
    vec![
        inlined.clone(),
        with_hotness(5, inlined),
        with_hotness(
            40,
            create_remark(
                Kind::Missed,
                "licm",
                "f",
                "src/b.c:1:1",
                "=1+1, \"quoted\"\nline",
            ),
        ),
        create_remark(
            Kind::Failure,
            "loop-vectorize",
            "f",
            "lib/c.c:0:0",
            "'); DROP TABLE remarks; --",
        ),
        create_remark(Kind::AnalysisAliasing, "", "g", "", "nowhere"),
    ]
}

fn with_sample() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write(
        "build/deep/a.opt.yaml",
        format_yaml(&create_sample_remarks()),
    );
    directory.write("build/empty.opt.yaml", "");
    directory.write("build/notes.txt", "not remarks");
    directory
}

#[test]
fn stats_counts_distinct_remarks() {
    let directory = with_sample();
    let outcome = directory
        .create_remarks_command("stats build build")
        .succeeds();
    let expected = "\
Total number of remarks           3


Top 10 remarks by pass:
  inline                         33%
  licm                           33%
  loop-vectorize                 33%

Top 10 remarks:
  inline/Inlined                 33%
  licm/Name                      33%
  loop-vectorize/Name            33%
";
    assert_eq!(outcome.stdout, expected);
    assert!(outcome.stderr.contains("no source location: 2"));
    assert!(
        directory
            .create_remarks_command("stats --unlocated build")
            .succeeds()
            .stdout
            .contains("          4\n")
    );
    assert!(
        directory
            .create_remarks_command("stats build/empty.opt.yaml")
            .succeeds()
            .stdout
            .contains("          0\n")
    );
}

#[test]
fn stats_prints_what_opt_stats_prints() {
    let directory = TestDirectory::new();
    directory.copy_example("quicksort.toy", "p.c");
    if !(directory.clang_remarks("p.c", "-O2", "a") && directory.clang_remarks("p.c", "-O3", "b")) {
        return;
    }
    // One and three of eight are exact halves, which round to even.
    let halves = (0..8).map(|n| {
        create_remark(
            Kind::Missed,
            ["a", "b", "b", "b", "", "", "", ""][n],
            "f",
            &format!("a.c:{n}:0"),
            "",
        )
    });
    directory.write("halves.yaml", format_yaml(&halves.collect::<Vec<_>>()));
    for files in ["a.opt.yaml b.opt.yaml", "halves.yaml"] {
        let Some(mut script) = directory.llvm_script("opt-stats.py") else {
            return;
        };
        let theirs = script.args(files.split(' ')).succeeds().stdout;
        let theirs = &theirs[theirs.find("Total").unwrap()..];
        for jobs in [1, 3] {
            assert_eq!(
                directory
                    .create_remarks_command(&format!("stats -n -j{jobs} {files}"))
                    .succeeds()
                    .stdout,
                theirs
            );
        }
    }
}

#[test]
fn filter_selects_by_each_option() {
    let directory = with_sample();
    let cases: [(&str, &[usize]); 12] = [
        ("-n", &[0, 1, 2, 3, 4]),
        ("--dedupe", &[0, 2, 3, 4]),
        ("--pass ^l", &[2, 3]),
        ("--filter ^$", &[4]),
        ("--name Inlined", &[0, 1]),
        ("--kind missed", &[2, 3]),
        ("--kind Failure,analysis", &[3, 4]),
        ("--function ns::work", &[0, 1]),
        ("--function ^_ZN", &[0, 1]),
        ("--path \\.c$", &[2, 3]),
        ("--exclude-path ^src/", &[3, 4]),
        ("--min-hotness 40 --path src", &[0, 2]),
    ];
    for (options, selected) in cases {
        let expected: Vec<_> = selected
            .iter()
            .map(|&index| create_sample_remarks()[index].clone())
            .collect();
        let output = directory
            .create_remarks_command(&format!("filter build {options}"))
            .succeeds()
            .stdout;
        assert_eq!(output, format_yaml(&expected), "{options}");
    }
}

#[test]
fn filter_joins_files_of_different_styles() {
    let directory = with_sample();
    directory.write(
        "diff.yaml",
        "!Passed\nAdded: true\nFunction: f\nName: n\nPass: p",
    );
    directory
        .create_remarks_command("filter build diff.yaml diff.yaml -o all.yaml")
        .succeeds();
    assert_eq!(
        oracle::read_remarks(&directory.read("all.yaml"))
            .unwrap()
            .len(),
        7
    );
    assert_eq!(
        directory
            .create_remarks_command("export all.yaml")
            .succeeds()
            .stdout
            .lines()
            .count(),
        7
    );
}

#[test]
fn export_writes_json_lines() {
    let output = with_sample()
        .create_remarks_command("export --dedupe build")
        .succeeds()
        .stdout;
    let rows: Vec<Value> = output
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let first = json!({
        "kind": "Passed", "pass": "inline", "name": "Inlined", "file": "src/a.cpp", "line": 3, "col": 5,
        "function": "_ZN2ns4workEi", "demangled": "ns::work(int)", "hotness": 900, "added": null, "message": "inlined g",
        "args": [{"key": "String", "value": "inlined "}, {"key": "Callee", "value": "g", "file": "g.h", "line": 1, "col": 0}],
    });
    assert_eq!(
        (rows.len(), &rows[0], &rows[3]["file"]),
        (4, &first, &Value::Null)
    );
}

#[test]
fn export_writes_csv_in_which_text_is_no_formula() {
    let directory = with_sample();
    directory
        .create_remarks_command("export build --pass licm -o out.csv")
        .succeeds();
    let expected = r#"kind,pass,name,file,line,col,function,demangled,hotness,added,message,args
Missed,licm,Name,src/b.c,1,1,f,f,40,,"'=1+1, ""quoted""
line","[{""key"":""String"",""value"":""=1+1, \""quoted\""\nline""}]"
"#;
    assert_eq!(directory.read("out.csv"), expected);
}

#[test]
fn export_writes_a_database_and_replaces_an_old_one() {
    let directory = with_sample();
    for _ in 0..2 {
        directory
            .create_remarks_command("export build -o out.db")
            .succeeds();
    }
    if require_tool("sqlite3") {
        let query = "SELECT count(*), sum(hotness) FROM remarks; SELECT message FROM remarks WHERE kind = 'Failure';
                     SELECT demangled, value, a.file FROM remarks JOIN args a ON remark_id = id WHERE id = 1 AND key = 'Callee'";
        let answer = directory
            .create_command("sqlite3")
            .args(["out.db", query])
            .succeeds()
            .stdout;
        assert_eq!(
            answer,
            "5|945\n'); DROP TABLE remarks; --\nns::work(int)|g|g.h\n"
        );
    }
}

#[test]
fn a_cut_file_yields_its_good_records_and_status_3() {
    let directory = TestDirectory::new();
    let text = format_yaml(&create_sample_remarks()[2..4]);
    directory.write("cut.yaml", &text[..text.rfind("Args").unwrap()]);
    for command in ["stats", "filter", "export", "view", "diff cut.yaml"] {
        let outcome = directory
            .create_remarks_command(&format!("{command} cut.yaml"))
            .fails_with("cut.yaml:14: the record is truncated");
        assert_eq!(outcome.status.code(), Some(3));
        assert!(!outcome.stdout.is_empty());
    }
    assert_eq!(
        directory
            .create_remarks_command("filter cut.yaml")
            .run()
            .stdout,
        format_yaml(&create_sample_remarks()[2..3])
    );
}

#[test]
fn bad_input_is_named_and_leaves_no_output() {
    let directory = with_sample();
    directory.write("bits/a.opt.bitstream", b"RMRK\x01\x02");
    directory.write("a.gz", b"\x1f\x8b\x08\x00");
    directory.write("none/a.c", "int main() {}\n");
    for (input, message) in [
        ("bits", "llvm-remarkutil bitstream2yaml"),
        ("a.gz", "a.gz: this is not UTF-8 text"),
        ("none", "none: no *.opt.yaml files"),
        ("none/a.c", "none/a.c: no remark could be read"),
        ("build absent", "absent: No such file"),
    ] {
        for command in ["filter", "export -f sqlite", "view"] {
            let outcome = directory
                .create_remarks_command(&format!("{command} -o out {input}"))
                .fails_with(message);
            assert_eq!(outcome.status.code(), Some(1));
            assert!(!directory.join("out").exists());
        }
    }
}

#[test]
fn standard_input_is_read_and_a_closed_pipe_is_no_error() {
    let directory = TestDirectory::new();
    directory.write(
        "many.yaml",
        format_yaml(&create_sample_remarks()).repeat(3000),
    );
    let script = "set -o pipefail; \"$0\" remarks filter - < many.yaml | head -1";
    let outcome = directory
        .create_command("bash")
        .args(["-c", script, env!("CARGO_BIN_EXE_toyprof")])
        .succeeds();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("--- !Passed\n", ""));
}
