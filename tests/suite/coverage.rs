//! Coverage across directories, executables and builds.

use crate::support::{Run, TestDirectory, require_tool};

/// A library, whose header is reached by two paths, two tests of it, and an object that no test links.
fn build_project() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write(
        "lib/limit.h",
        "static int limit(int n) {\n  if (n > 9)\n    return 9;\n  return n;\n}\n",
    );
    directory.write(
        "lib/lib.c",
        "#include \"limit.h\"\nint twice(int n) {\n  return 2 * limit(n);\n}\n",
    );
    directory.write(
        "t/low.c",
        "int twice(int);\nint main(void) { return twice(0); }\n",
    );
    directory.write("t/high.c", "#include \"../link/limit.h\"\nint twice(int);\nint main(void) { return twice(1) + limit(50) - 11; }\n");
    directory.write(
        "unused & old.c",
        "int unused(int n) {\n  n++;\n  return n;\n}\n",
    );
    let script = "ln -s lib link && (cd lib && toycc -c -fprofile lib.c) && toycc -c -fprofile unused*.c -o unused.o
        toycc -fprofile=contexts t/low.c lib/lib.o -o low && toycc -fprofile=paths t/high.c lib/lib.o -o high
        export TOYPROF_FILE=runs/%m.toyprof; ./low; ./low; ./high";
    directory.create_shell_command(script).succeeds();
    directory
}

/// The standard output of `script`, with each run of white space as one space.
fn run_script(directory: &TestDirectory, script: &str) -> String {
    let output = directory.create_shell_command(script).succeeds().stdout;
    Vec::from_iter(output.split_whitespace()).join(" ")
}

fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "`{expected}` is not in: {text}");
}

#[test]
fn builds_add_up_by_file_and_an_object_counts_as_never_run() {
    let directory = build_project();
    let lcov = run_script(
        &directory,
        "toyprof merge -o all runs unused.o low && toyprof export --format lcov all",
    );
    assert_eq!(
        lcov,
        run_script(&directory, "toyprof export --format lcov runs unused.o")
    );
    assert_eq!(lcov.matches("limit.h").count(), 1);
    for expected in [
        "FNDA:3,twice",
        "FNDA:4,limit",
        "FNDA:0,unused",
        "BRDA:2,0,0,1 BRDA:2,0,1,3",
    ] {
        assert_contains(&lcov, expected);
    }
    assert_contains(
        &run_script(&directory, "toyprof export --format folded all"),
        "main 4",
    );
    let table = run_script(&directory, "toyprof coverage all");
    assert_contains(&table, "0/3 0% - 0/1 0% unused & old.c 1-3");
    assert_contains(&table, "6/6 100% 2/2 100% 2/2 100% lib ");
}

#[test]
fn thresholds_apply_to_the_selected_lines() {
    let directory = build_project();
    directory.write(
        "pr.diff",
        "--- a/lib/lib.c\n+++ b/lib/lib.c\n@@ -3 +3 @@\n-x\n+y\n",
    );
    for (flags, expected_status) in [
        ("--fail-under-lines 72", 0),
        ("--fail-under-lines 73", 4),
        ("--fail-under-functions 80 --fail-under-branches 100", 0),
        ("--fail-under-functions 81", 4),
        ("--fail-under-lines 100 --exclude unused*", 0),
        ("--fail-under-lines 100 --include lib/*", 0),
        ("--fail-under-lines 100 --diff pr.diff", 0),
        ("--include nothing", 1),
        ("--fail-under-lines 101", 2),
    ] {
        let outcome = directory
            .toyprof()
            .args(["coverage", "runs", "unused.o"])
            .args(flags.split(' '))
            .run();
        assert_eq!(
            outcome.status.code(),
            Some(expected_status),
            "{flags}: {outcome:?}"
        );
    }
}

#[test]
fn two_versions_of_a_file_are_not_added() {
    let directory = build_project();
    let script =
        "sed -i 's/2 \\*/3 */' lib/lib.c && toycc -fprofile t/low.c lib/lib.c -o new && ./new
        toyprof export --format lcov new.toyprof runs 2>&1";
    let output = run_script(&directory, script);
    assert_contains(&output, "FNDA:1,twice");
    assert_contains(
        &output,
        "lib/lib.c: the profiles have 2 versions of this file; showing the one that is on disk",
    );
    assert_eq!(output.matches(",twice").count(), 2);
}

#[test]
fn cobertura_is_well_formed_and_has_the_same_counts() {
    if !require_tool("python3") {
        return;
    }
    let script = r#"toyprof export --format cobertura runs unused.o -o c.xml && python3 -c "
import xml.etree.ElementTree as tree
root = tree.parse('c.xml').getroot()
print(root.get('lines-covered'), root.get('lines-valid'), [c.get('filename') for c in root.iter('class')][0])
print(root.find('.//class[@filename=\"lib/limit.h\"]/lines/line[@number=\"2\"]').get('condition-coverage'))""#;
    assert_eq!(
        run_script(&build_project(), script),
        "8 11 unused & old.c 100% (2/2)"
    );
}

#[test]
fn markers_exclude_lines_and_branches_with_any_line_ending() {
    let source = "int main(int n, char **v) {\n if (n > 1) // LCOV_EXCL_BR_LINE\n  n++; /* LCOV_EXCL_LINE */\n\
        n++; // LCOV_EXCL_START\n if (n > 7) n++;\n n++; // LCOV_EXCL_STOP\n return 0;\n}";
    for line_ending in ["\n", "\r\n", "\r"] {
        let directory = TestDirectory::new();
        directory.write("p.c", source.replace('\n', line_ending));
        let lcov = run_script(
            &directory,
            "toycc -fprofile p.c && ./p && toyprof export --format lcov p.toyprof",
        );
        assert_contains(&lcov, "BRF:0 BRH:0 DA:1,1 DA:2,1 DA:6,1 DA:7,1 LF:4");
    }
}

#[test]
fn sources_are_found_after_a_move() {
    let directory = build_project();
    let old = directory.path().canonicalize().unwrap();
    run_script(&directory, "mkdir new && mv lib t new");
    for flags in [
        "-s new".to_owned(),
        format!("--remap-path-prefix '{}=new'", old.display()),
    ] {
        let script = format!("toyprof coverage runs --include '*lib.c' {flags} 2>&1");
        let output = run_script(&directory, &script);
        assert!(
            output.contains("new/lib/lib.c") && !output.contains("warning"),
            "{output}"
        );
    }
}

#[test]
fn a_static_function_gets_the_counts_of_its_own_directory() {
    let directory = TestDirectory::new();
    for name in ["a", "b"] {
        directory.write(
            format!("{name}/f.c"),
            format!(
                "static int f(int n) {{ return n + 1; }}\nint {name}(int n) {{ return f(n); }}"
            ),
        );
    }
    directory.write(
        "m.c",
        "int a(int), b(int); int main(void) { a(0); b(0); b(0); b(0); return 0; }",
    );
    let script = "for d in a b; do (cd $d && toycc -c -fprofile f.c); done; toycc m.c a/f.o b/f.o && ./m
        for d in a b; do (cd $d && toycc -c -O0 -fprofile-annotate=../m.toyprof -fprofile -Rpass-analysis=instrument f.c 2>&1 |
        grep '`f`' | grep -o 'hotness: [0-9]*'); done";
    assert_eq!(run_script(&directory, script), "hotness: 1 hotness: 3");
}

#[test]
fn stack_exports_compress_a_deep_recursion() {
    let directory = TestDirectory::new();
    directory.write(
        "p.c",
        "int f(int n) { return n ? f(n - 1) : 0; } int main(void) { return f(500); }",
    );
    let export = |flags: &str| {
        run_script(
            &directory,
            &format!("toyprof export --format folded p.toyprof {flags} | cut -d' ' -f1"),
        )
    };
    run_script(&directory, "toycc -O0 -fprofile=contexts p.c && ./p");
    assert_eq!(export(""), "main main;f main;f;f");
    assert_eq!(export("--csprof-max-context-depth 1"), "main main;f f;f");
    assert_eq!(export("--compress-recursion 0").split(' ').count(), 502);
}

#[test]
fn newer_llvm_rows_and_lto_file_names_are_read() {
    let directory = TestDirectory::new();
    directory.write("text", "f:9:1\n 1: 9\n 1: vtables _ZTV1A:9\n !Flat\n");
    assert_eq!(
        run_script(&directory, "toyprof contexts text"),
        "f:9:1 1: 9"
    );
    for (index, name) in ["x.opt.ld.yaml", "x-opt.ld.yaml.thin.2.yaml"]
        .iter()
        .enumerate()
    {
        directory.write(
            format!("d/{name}"),
            format!("--- !Missed\nPass: p\nName: n\nFunction: f{index}\n...\n"),
        );
    }
    assert_contains(
        &run_script(&directory, "toyprof remarks stats --unlocated d"),
        "Total number of remarks 2",
    );
}

#[test]
fn compile_stats_tells_apart_files_of_one_name_and_compares_two_checkouts() {
    let directory = TestDirectory::new();
    let script = "for tree in old new; do for d in a b; do mkdir -p $tree/$d && (cd $tree/$d
        echo 'int f(void) { return 1; }' >f.c && toycc -c -dtimings -dgranularity func -dump-into-csv -dump-dir ../dumps f.c); done; done
        toyprof compile-stats new/dumps; toyprof compile-stats new/dumps --against old/dumps";
    let output = run_script(&directory, script);
    for expected in ["2 functions", "a/f.c", "b/f.c"] {
        assert_contains(&output, expected);
    }
    assert!(
        !output.contains("new/a") && !output.contains("old/a"),
        "{output}"
    );
}
