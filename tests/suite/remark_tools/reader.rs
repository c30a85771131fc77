//! The remark reader and writer, against a general YAML parser, PyYAML, clang and LLVM's tools.

use std::sync::Mutex;

use fastrand::Rng;
use toyprof::remarks::{Arg, BadRecord, Change, Files, Kind, Location, Remark, Watcher};

use super::{create_remark, format_yaml, oracle, with_hotness};
use crate::support::{Run, TestDirectory, require_tool};

#[derive(Default)]
struct BadRecords(Mutex<Vec<BadRecord>>);

impl Watcher for BadRecords {
    fn skipped(&self, record: &BadRecord) {
        self.0.lock().unwrap().push(record.clone());
    }
}

/// The good records in their debug form, and the bad ones.
fn read_records(text: impl AsRef<[u8]>) -> (Vec<String>, Vec<BadRecord>) {
    let directory = TestDirectory::new();
    let files = Files::find(&[directory.write("r.yaml", text)]).unwrap();
    let (mut good, bad) = (Vec::new(), BadRecords::default());
    let describe = |batch: &mut Vec<_>, remark: &Remark, _: &str| batch.push(format!("{remark:?}"));
    let outcome = files.scan_records(&bad, describe, |batch| {
        good.extend(batch);
        Ok(())
    });
    assert!(outcome.is_ok() || good.is_empty());
    (good, bad.0.into_inner().unwrap())
}

fn describe_remarks(remarks: &[Remark]) -> Vec<String> {
    remarks.iter().map(|remark| format!("{remark:?}")).collect()
}

#[track_caller]
fn assert_reads(text: &str, expected: &[Remark]) {
    let (good, bad) = read_records(text);
    assert_eq!(bad, []);
    for (got, expected) in good.iter().zip(describe_remarks(expected)) {
        assert_eq!(*got, expected);
    }
    assert_eq!(good.len(), expected.len());
}

#[rustfmt::skip]
const AWKWARD: [&str; 52] = [
    "a", "loop not vectorized", "a_rather_long_folder/with/a/file/at/the/end/of/it.c", " ", "  ", "\t", "\n", "\n", "\r",
    "'", "''", "\"", "\\", ":", ": ", "#", " #", ",", "-", "- ", "---", "...", "{", "}", "[", "]", "|", ">", "&", "*", "!",
    "%", "?", "no", "On", "null", "~", "1", "_", ".", "e5", "0x1F", "2024-01-01", "é", "漢", "😀", "\u{85}", "\u{2028}",
    "\u{feff}", "\0", "\x1b", "--- !Passed",
];

fn random_text(random: &mut Rng) -> String {
    let length = if random.u8(..8) == 0 {
        random.usize(..40)
    } else {
        random.usize(..4)
    };
    (0..length)
        .map(|_| random.choice(AWKWARD).unwrap())
        .collect()
}

fn random_location(random: &mut Rng) -> Option<Location<'static>> {
    (random.bool()).then(|| {
        Location::new(
            random_text(random),
            random.u32(..) >> random.u32(..32),
            random.u32(..99),
        )
    })
}

fn random_remarks(seed: u64, count: usize) -> Vec<Remark<'static>> {
    let random = &mut Rng::with_seed(seed);
    let arg = |random: &mut Rng| {
        let key = random.choice([
            "String",
            "Callee",
            "Line",
            "Pass",
            "Function",
            "no",
            "a: b",
            "AKeyOfSixteenOrMore",
        ]);
        Arg {
            location: random_location(random),
            ..Arg::new(key.unwrap(), random_text(random))
        }
    };
    let remark = |_| Remark {
        kind: random.choice(Kind::ALL).unwrap(),
        pass: random_text(random).into(),
        name: random_text(random).into(),
        location: random_location(random),
        function: random_text(random).into(),
        hotness: random.bool().then(|| random.u32(..).into()),
        args: (0..random.usize(..4)).map(|_| arg(random)).collect(),
        change: random
            .choice([None, None, Some(Change::Added), Some(Change::Removed)])
            .unwrap(),
    };
    (0..count).map(remark).collect()
}

#[test]
fn what_is_written_is_read_back_by_us_and_by_a_general_parser() {
    let remarks = random_remarks(1, 4000);
    let text = format_yaml(&remarks);
    assert!(text.len() > 1 << 20, "several chunks");
    assert_reads(&text, &remarks);
    assert_eq!(oracle::read_remarks(&text).unwrap(), remarks);
}

/// Reads `in.yaml` as YAML 1.1, and writes it again in each of PyYAML's styles.
const RESTYLE: &str = r#"
import yaml
class Tagged(dict): pass
def construct(loader, suffix, node):
    record = Tagged(loader.construct_mapping(node, deep=True))
    record.tag = node.tag
    return record
yaml.add_multi_constructor("!", construct, yaml.SafeLoader)
records = list(yaml.safe_load_all(open("in.yaml", encoding="utf-8")))
def strings(style):
    keys = {"Pass", "Name", "Function", "DebugLoc", "File", "Line", "Column", "Hotness", "Added", "Args",
            "String", "Callee", "no", "a: b", "AKeyOfSixteenOrMore"}
    return lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, None if text in keys else style)
yaml.add_representer(Tagged, lambda dumper, record: dumper.represent_mapping(record.tag, record))
for number, (style, options) in enumerate([
    (None, {}), (None, dict(width=20, indent=4)), (None, dict(default_flow_style=None, width=30)),
    (None, dict(default_flow_style=True)), ('"', dict(width=20)), ("'", dict(width=20)), ("|", {}), (">", dict(width=20)),
]):
    yaml.add_representer(str, strings(style))
    yaml.dump_all(records, open(f"{number}.yaml", "w", encoding="utf-8"), **options)
"#;

#[test]
fn every_style_of_pyyaml_is_read() {
    let directory = TestDirectory::new();
    if directory.llvm_script("opt-diff.py").is_none() {
        return;
    }
    let remarks = random_remarks(2, 400);
    directory.write("in.yaml", format_yaml(&remarks));
    directory
        .create_command("/usr/bin/python3")
        .args(["-c", RESTYLE])
        .succeeds();
    for style in 0..8 {
        assert_reads(&directory.read(format!("{style}.yaml")), &remarks);
    }
}

#[test]
fn clangs_files_are_read_as_by_a_general_parser_and_written_again_byte_for_byte() {
    let directory = TestDirectory::new();
    for example in ["interp", "matmul", "hashtable"] {
        let source = format!("a directory with a long name, to make 'DebugLoc' wrap/{example}.c");
        directory.copy_example(&format!("{example}.toy"), &source);
        if !directory.clang_remarks(&source, "-O3", "out") {
            return;
        }
        let text = directory.read("out.opt.yaml");
        let remarks = oracle::read_remarks(&text).unwrap();
        assert!(remarks.len() > 10);
        assert_reads(&text, &remarks);
        assert_eq!(format_yaml(&remarks), text);
    }
}

#[test]
fn loose_hand_written_yaml_is_read() {
    let text = "%YAML 1.1\n# a comment\n--- !Missed   # another\n\nFunction: 'café'\nArgs:\n    -   String: a\n          b # c\n    -\n      \
                DebugLoc: {File: \"x/y.c\",Line: 1,Column: 0}\n      Callee:\n        g\nExtra:\n- {a: [1]}\nDebugLoc:\n  File: x/y.c\n  \
                Line: '7'\n  Column: 2\nName:\tN\nPass: ''\n";
    let expected = oracle::read_remarks(&text.replace('\t', " ")).unwrap();
    assert_eq!(expected[0].message(), "a bg");
    assert_reads(text, &expected);
}

#[test]
fn a_file_as_an_editor_saves_it_reads_the_same() {
    let remarks = random_remarks(3, 50);
    let text = format_yaml(&remarks);
    assert_reads(&text.replace('\n', "\r\n"), &remarks);
    assert_reads(&format!("\u{feff}{text}"), &remarks);
    assert_reads(text.trim_end(), &remarks);
    assert_reads("", &[]);
}

#[test]
fn a_cut_at_any_byte_loses_only_that_record() {
    let mut remarks = ["f", "g", "h"]
        .map(|function| create_remark(Kind::Missed, "inline", function, "a/b.c:1:2", "'x' é"));
    remarks[1]
        .args
        .push(Arg::new("Callee", "k").at(Location::new("a.c", 3, 4)));
    let [first, second, third] =
        [0, 1, 2].map(|index| format_yaml(&remarks[index..=index]).into_bytes());
    let lines = |bytes: &[u8]| bytes.split(|&byte| byte == b'\n').count();
    for cut in 1..second.len() - "\n".len() {
        let head = [&first, &second[..cut]].concat();
        for (text, survivors) in [
            (head.clone(), vec![0]),
            ([&head[..], &third].concat(), vec![0, 2]),
        ] {
            let (good, bad) = read_records(&text);
            let context = String::from_utf8_lossy(&text);
            let survivors: Vec<_> = survivors
                .into_iter()
                .map(|index| remarks[index].clone())
                .collect();
            assert_eq!(good, describe_remarks(&survivors), "{context}");
            assert_eq!(bad.len(), 1, "{context}");
            assert!(
                (lines(&first)..=lines(&head)).contains(&bad[0].line),
                "{bad:?} in {context}"
            );
        }
    }
}

#[test]
fn a_bad_record_far_into_a_file_gets_its_line() {
    let good = format_yaml(&random_remarks(4, 3000));
    let (records, bad) = read_records(format!(
        "{good}--- !Missed\nPass: a\nName: b\nHotness: -1\n...\n{good}"
    ));
    assert_eq!(records.len(), 6000);
    assert_eq!(
        (bad.len(), bad[0].line),
        (1, good.matches('\n').count() + 4)
    );
    assert_eq!(
        bad[0].cause,
        "`-1` is not a whole number from 0 to 2^64 - 1"
    );
}

/// Set `REMARK_FUZZ_ROUNDS` to fuzz for longer.
#[test]
fn mutated_records_never_panic_and_never_differ_from_a_general_parser() {
    let rounds = std::env::var("REMARK_FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    let mut compared = 0;
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(!seed);
        let mut bytes = format_yaml(&random_remarks(seed, 2)).into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=bytes.len());
            let end = (at + random.choice([0, 0, 1, 1, 5, 30, 3000]).unwrap()).min(bytes.len());
            bytes.splice(
                at..end,
                random
                    .choice(AWKWARD)
                    .unwrap()
                    .bytes()
                    .take(random.usize(..9)),
            );
        }
        let (good, bad) = read_records(&bytes);
        // YAML forbids these characters unescaped, and parsers differ over them.
        let text = String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains(['\0', '\u{feff}']));
        if let Some(expected) = text
            .as_deref()
            .filter(|_| bad.is_empty())
            .and_then(oracle::read_remarks)
        {
            assert_eq!(
                good,
                describe_remarks(&expected),
                "seed {seed}:\n{}",
                text.unwrap()
            );
            compared += 1;
        }
    }
    assert!(compared > rounds / 20, "only {compared} mutants were valid");
}

#[test]
fn deep_nesting_is_rejected() {
    let (_, bad) = read_records(format!("--- !Missed {{Extra: {}", "[".repeat(1 << 20)));
    assert_eq!(bad[0].cause, "nested more than 32 deep");
}

#[test]
fn llvms_tools_read_what_trips_their_own_writer() {
    let directory = TestDirectory::new();
    let remarks = ["no", "1_000", "2024-01-01"].map(|function| {
        let mut remark = with_hotness(
            5_000_000_000,
            create_remark(
                Kind::Passed,
                "inline",
                function,
                "l'été \"x\".c:1:1",
                "calls ",
            ),
        );
        remark.args.push(Arg::new("Callee", function));
        remark
    });
    directory.write("l'été \"x\".c", "int x;\n");
    directory.write("r.yaml", format_yaml(&remarks));
    assert_reads(&directory.read("r.yaml"), &remarks);
    if require_tool("llvm-remarkutil-19") {
        let counts = directory
            .create_command("llvm-remarkutil-19")
            .args(["count", "--parser=yaml", "--group-by=total", "r.yaml"])
            .succeeds();
        assert!(counts.stdout.contains("Total,3"), "{counts:?}");
    }
    if let Some(mut viewer) = directory.llvm_script("opt-viewer.py") {
        viewer.arg("r.yaml").succeeds();
        assert!(
            directory
                .read("html/l'été \"x\".c.html")
                .contains("calls no")
        );
    }
}
