//! LLVM's tools read what toycc writes, and the sizes in it are true.

use super::{HOT_FLOAT, disassemble_file, extract_number};
use crate::generator;
use crate::support::{Run, Target, TestDirectory, get_repository_path, require_tool};

#[test]
fn llvm_reads_odd_names_odd_paths_and_huge_counts() {
    let (directory, path) = (TestDirectory::new(), "l'été \"chaud\"/größe: 1.toy");
    let source = HOT_FLOAT.replace("int main(int argc, char **argv)", "int no(int argc)");
    directory.write(
        path,
        source + "int main(int on, char **yes) { return no(on); }\n",
    );
    directory
        .toycc()
        .args(["-fprofile", "-o", "p", path])
        .succeeds();
    directory
        .create_program_command(Target::HOST, "p")
        .succeeds();
    // Each merge multiplies the counts by 128.
    for _ in 0..3 {
        let names: Vec<_> = (0..128).map(|copy| format!("{copy}.toyprof")).collect();
        let profile = directory.read_bytes("p.toyprof");
        names
            .iter()
            .for_each(|name| drop(directory.write(name, &profile)));
        directory
            .toyprof()
            .args(["merge", "-o", "p.toyprof"])
            .args(names)
            .succeeds();
    }
    let mut toycc = directory.toycc();
    toycc.args([
        "-fprofile-annotate=p.toyprof",
        "-fsave-optimization-record",
        "-Rpass-missed=regalloc",
    ]);
    let shown = toycc.args(["-o", "p", path]).succeeds().stderr;
    let hottest = extract_number(&shown, r"([\d,]+) times");
    assert!(hottest > 1 << 33 && shown.starts_with(path), "{shown}");

    let yaml = directory.read("p.opt.yaml");
    let remarks = yaml.matches("--- !").count();
    assert!(yaml.contains("Function:        'no'") && yaml.contains(&format!("'{hottest}'")));
    for key in ["\nDebugLoc:", "\nHotness:"] {
        assert_eq!(yaml.matches(key).count(), remarks, "{key}");
    }
    if require_tool("llvm-remarkutil-19") {
        let mut count = directory.create_command("llvm-remarkutil-19");
        count.args(["count", "--parser=yaml", "--group-by=total", "p.opt.yaml"]);
        assert_eq!(
            extract_number(&count.succeeds().stdout, r"Total,(\d+)"),
            remarks as u64
        );
    }
    if let Some(mut stats) = directory.llvm_script("opt-stats.py") {
        let report = stats.arg("p.opt.yaml").succeeds().stdout;
        assert!(report.contains("regalloc/SpillAcrossCall"), "{report}");
    }
    if let Some(mut viewer) = directory.llvm_script("opt-viewer.py") {
        viewer.args(["-o", "html", "p.opt.yaml"]).succeeds();
        let page = directory.read(format!("html/{}.html", path.replace('/', "_")));
        assert!(page.contains("is spilled and reloaded around the call to `log`"));
    }
}

#[test]
fn size_diff_shows_which_function_grew() {
    if !require_tool("llvm-remarkutil-19") {
        return;
    }
    let directory = TestDirectory::new();
    for (name, body) in [
        ("old", "return x;"),
        ("new", "volatile int a[50]; a[x] = 1; return a[2];"),
    ] {
        directory.write(
            format!("{name}.toy"),
            format!("int same(void) {{ return 1; }}\nint f(int x) {{ {body} }}\n"),
        );
        directory
            .toycc()
            .args(["-c", "-fsave-optimization-record", &format!("{name}.toy")])
            .succeeds();
    }
    let mut diff = directory.create_command("llvm-remarkutil-19");
    let report = diff
        .args([
            "size-diff",
            "--parser=yaml",
            "old.o.opt.yaml",
            "new.o.opt.yaml",
        ])
        .succeeds()
        .stdout;
    assert!(extract_number(&report, r"== > f, (\d+) instrs") >= 4 && !report.contains("same"));
    assert_eq!(extract_number(&report, r"(\d+) stack B"), 208);
}

/// A disassembler cannot tell data from code, so this compares functions that have none.
#[test]
fn instruction_counts_are_a_disassemblers() {
    if !require_tool("llvm-objdump-19") {
        return;
    }
    let directory = TestDirectory::new();
    let examples = ["avltree", "compress", "dijkstra", "queens", "tokenizer"];
    let example = |name| {
        std::fs::read_to_string(get_repository_path(format!("examples/{name}.toy"))).unwrap()
    };
    let mut compared = 0;
    for source in examples
        .map(example)
        .into_iter()
        .chain((0..4).map(generator::generate_program))
    {
        for (target, level) in [
            (Target::X86_64, "-O0"),
            (Target::X86_64, "-O2"),
            (Target::Aarch64, "-O2"),
        ] {
            directory.write("p.toy", &source);
            directory
                .collect_diagnostics(target, &format!("-c {level} -fsave-optimization-record"));
            let yaml = directory.read("p.o.opt.yaml");
            for (name, instructions) in disassemble_file(&directory, "p.o") {
                let mut texts: Vec<_> = instructions.iter().map(|(_, text)| &**text).collect();
                let reads_data = |text: &&str| {
                    let is_constant = text.contains("(%rip)") && !text.starts_with("leaq")
                        || text.starts_with("ldr") && text.contains('<');
                    is_constant || text.starts_with("jmpq\t*") || text.starts_with("br\t")
                };
                if texts.iter().any(reads_data) || name.contains('.') {
                    continue;
                }
                // Zeros pad a function, and may take bytes from the next.
                let last = ["ret", "jmp", "ud2", "divl\t%edx", "b\t", "udf\t#0xc11f"];
                texts.truncate(
                    1 + texts
                        .iter()
                        .rposition(|text| last.iter().any(|it| text.starts_with(it)))
                        .unwrap(),
                );
                let pattern = format!(r"Function: +{name}\nArgs:\n  - NumInstructions: '(\d+)'");
                assert_eq!(
                    extract_number(&yaml, &pattern),
                    texts.len() as u64,
                    "{name} {target:?} {level}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 40, "{compared}");
}

#[test]
fn a_jump_table_is_not_counted_as_instructions() {
    let directory = TestDirectory::new();
    for target in [Target::X86_64, Target::Aarch64] {
        let [few, many] = [8, 80].map(|cases| {
            let labels = |rest| {
                (0..cases)
                    .filter(|n| n % 4 == rest)
                    .map(|n| format!("case {n}: "))
                    .collect::<String>()
            };
            let arms: String = (0..4)
                .map(|rest| format!("{}return y * {};\n", labels(rest), 11 + 12 * rest))
                .collect();
            directory.write(
                "p.toy",
                format!("int f(int x, int y) {{ switch (x) {{ {arms} }} return 0; }}"),
            );
            let said = directory
                .collect_diagnostics(target, "-c -Rpass=switch -Rpass-analysis=asm-printer")
                .concat();
            assert!(said.contains("a jump table"), "{said}");
            extract_number(&said, r"(\d+) instructions")
        });
        assert_eq!(few, many);
    }
}

#[test]
fn the_catalogue_lists_every_remark_of_the_examples() {
    let (directory, catalogue) = (
        TestDirectory::new(),
        std::fs::read_to_string(get_repository_path("docs/remarks.md")).unwrap(),
    );
    let kinds = regex::Regex::new(r"Pass: +(\S+)\nName: +(\S+)").unwrap();
    for name in ["calculator", "interp", "life", "tokenizer"] {
        directory.write(
            "p.toy",
            std::fs::read(get_repository_path(format!("examples/{name}.toy"))).unwrap(),
        );
        for flag in ["-fprofile", "-fprofile-use=p.toyprof"] {
            directory
                .collect_diagnostics(Target::HOST, &format!("{flag} -fsave-optimization-record"));
            directory
                .create_program_command(Target::HOST, "p")
                .arg("20")
                .succeeds();
            for kind in kinds.captures_iter(&directory.read("p.opt.yaml")) {
                let kind = format!("`{}/{}`", &kind[1], &kind[2]);
                assert!(catalogue.contains(&kind), "docs/remarks.md lacks {kind}");
            }
        }
        std::fs::remove_file(directory.join("p.toyprof")).unwrap();
    }
}

#[test]
fn a_record_can_be_limited_to_some_passes() {
    let directory = TestDirectory::new();
    directory.write("p.toy", HOT_FLOAT);
    let shown = directory.collect_diagnostics(
        Target::HOST,
        "-foptimization-record-passes=^loop$ -Rpass-missed=regalloc",
    );
    let yaml = directory.read("p.opt.yaml");
    assert_eq!(
        (
            yaml.matches("--- !").count(),
            yaml.matches("TripCount\n").count()
        ),
        (3, 3)
    );
    assert!(shown[0].contains("is spilled"));
}
