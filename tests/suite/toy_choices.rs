//! What the front end decides, as its remarks and its source tables tell it.

use std::fs;

use toycc_hooks::source::{Callee, NodeEnd, NodeId, Reach};

use crate::generator;
use crate::support::{Run, TestDirectory, get_repository_path};
use crate::toy_errors::expect_file;
use crate::toy_fuzz::read_program;

const PASSES: &str =
    "^(inline|loop.*|block-placement|switch-lowering|jump-threading|if-conversion|pgo)$";

fn remark_flags() -> [String; 3] {
    ["-Rpass", "-Rpass-missed", "-Rpass-analysis"].map(|flag| format!("{flag}={PASSES}"))
}

#[test]
fn remarks_read_as_expected() {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        fs::read(get_repository_path("tests/optimizations/choices.toy")).unwrap(),
    );
    directory
        .toycc()
        .args(["-fprofile", "p.toy", "-run"])
        .succeeds();
    for (flag, name) in [("-O2", "plain"), ("-fprofile-use=p.toyprof", "profiled")] {
        let printed = directory
            .toycc()
            .args(["-c", "p.toy", flag])
            .args(remark_flags())
            .succeeds()
            .stderr;
        expect_file(
            &get_repository_path(format!("tests/optimizations/{name}.stderr")),
            &printed,
        );
    }
}

#[test]
fn remarks_labels_and_annotation_leave_the_code_alone() {
    let directory = TestDirectory::new();
    for seed in 0..3 {
        directory.write("p.toy", generator::generate_program(seed));
        directory.toycc().args(["-fprofile", "p.toy", "-run"]).run();
        let object = |flags: &[&str]| {
            directory
                .toycc()
                .args(["-c", "p.toy"])
                .args(flags)
                .succeeds();
            fs::read(directory.join("p.o")).unwrap()
        };
        assert!(
            object(&[]) == object(&["-fsave-optimization-record", "-fprofile-annotate=p.toyprof"])
        );
    }
}

#[test]
fn source_graphs_keep_their_invariants() {
    let directory = TestDirectory::new();
    for seed in generator::get_seeds(0..10) {
        let program =
            read_program(&directory.write("p.toy", generator::generate_program(seed))).unwrap();
        for function in program.source().functions.values() {
            let ways_into = |id| {
                function
                    .nodes
                    .values()
                    .filter(|it| it.successors.contains(&id))
                    .count()
            };
            assert_eq!(ways_into(NodeId::ENTRY), 0);
            assert_eq!(function.nodes[NodeId::ENTRY].statements[0], function.place);
            for node in function.nodes.values() {
                let distinct: std::collections::BTreeSet<_> = node.successors.iter().collect();
                let expected_value = match &node.end {
                    NodeEnd::Return => 0,
                    NodeEnd::Jump => 1,
                    NodeEnd::Branch { .. } => 2,
                    NodeEnd::Switch { labels, .. } => labels.len(),
                    NodeEnd::Call { .. } => {
                        assert_eq!(ways_into(node.successors[0]), 1);
                        1
                    }
                };
                assert_eq!(
                    (node.successors.len(), distinct.len()),
                    (expected_value, expected_value)
                );
            }
        }
    }
}

#[test]
fn reach_and_hash_follow_the_code_and_not_its_layout() {
    let text = "static int a(void) { return 1; } static int b(void) { return 2; }
        static int c(void) { return 3; } int (*p)(void) = b;
        int d(void) { return (*a)() + sizeof &a + ((long)c & 1); }";
    let directory = TestDirectory::new();
    let source = |text: &str| {
        read_program(&directory.write("p.toy", text))
            .unwrap()
            .source()
            .clone()
    };
    let first = source(text);
    let reaches: Vec<_> = first
        .functions
        .values()
        .map(|function| function.reach)
        .collect();
    assert_eq!(
        reaches,
        [
            Reach::Local,
            Reach::Anywhere,
            Reach::Anywhere,
            Reach::Exported
        ]
    );
    let caller = first.functions.last().unwrap().1;
    assert!(matches!(
        caller.nodes[NodeId::ENTRY].end,
        NodeEnd::Call {
            callee: Callee::Defined(_),
            ..
        }
    ));

    let edited = source(
        &text
            .replace("return 2", "return 4")
            .replace('{', "\n{ // moved\n"),
    );
    let pairs = first.functions.values().zip(edited.functions.values());
    let same: Vec<_> = pairs.map(|(old, new)| old.hash == new.hash).collect();
    assert_eq!(same, [true, false, true, true]);
}
