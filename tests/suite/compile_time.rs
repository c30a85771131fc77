//! The compile-time profiler, and `toyprof compile-stats` on its dumps.

use std::collections::BTreeMap;
use std::fs;

use crate::support::{Run, Target, TestDirectory, get_repository_path, require_tool};

/// A function that keeps `integers` and `floats` values alive across a call in a loop. It has no
/// variable in memory and one return, so all else that touches its stack is a spill or a reload.
fn generate_pressure_function(name: &str, integers: usize, floats: usize) -> String {
    let each =
        |count: usize, line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let start = each(integers, &|i| format!("long i{i} = p[{i}];"))
        + &each(floats, &|i| format!("double f{i} = q[{i}];"));
    let step = each(integers, &|i| {
        format!("i{i} ^= i{} + k;", (i + 1) % integers)
    }) + &each(floats, &|i| format!("f{i} *= f{};", (i + 1) % floats));
    let end = each(integers, &|i| format!("p[{i}] = i{i};"))
        + &each(floats, &|i| format!("q[{i}] = f{i};"));
    format!(
        "long opaque(long);\nvoid {name}(long *p, double *q, long n) {{\n{start}\n\
         do {{ long k = n; if (n & 1) k = opaque(n);\n{step} }} while (--n);\n{end}\n}}\n"
    )
}

/// A row of the printed tree.
#[derive(Debug)]
pub struct Row {
    /// The names from the outermost row down to this one.
    pub path: Vec<String>,
    pub microseconds: u64,
    pub counters: BTreeMap<String, u64>,
}

impl Row {
    pub fn name(&self) -> &str {
        self.path.last().unwrap()
    }
}

pub fn parse_rows(text: &str) -> Vec<Row> {
    let mut path = Vec::new();
    let row = |line: &str| {
        path.truncate((line.len() - line.trim_start().len()) / 2);
        path.push(line.rsplit(' ').next().unwrap().to_owned());
        let time = line
            .split_whitespace()
            .next()
            .and_then(|cell| cell.strip_suffix('s')?.parse::<f64>().ok());
        let listed = line
            .split_once('[')
            .and_then(|(_, rest)| rest.split_once("] "))
            .map_or("", |(list, _)| list);
        let counters = listed
            .split("; ")
            .filter_map(|counter| counter.split_once(" = "));
        Row {
            path: path.clone(),
            microseconds: (time.unwrap_or(0.0) * 1e6).round() as u64,
            counters: counters
                .map(|(name, value)| (name.to_owned(), value.parse().unwrap()))
                .collect(),
        }
    };
    text.lines().map(row).collect()
}

/// The sum of a counter over the rows at and under `outer`.
pub fn sum_counter(rows: &[Row], outer: &str, counter: &str) -> u64 {
    let within = rows
        .iter()
        .filter(|row| row.path.iter().any(|name| name == outer));
    within.filter_map(|row| row.counters.get(counter)).sum()
}

/// The stores to the stack, the loads from it and the saved registers, in objdump's text.
fn stack_traffic(target: Target, disassembly: &str) -> (u64, u64, u64) {
    let count =
        |test: &dyn Fn(&str) -> bool| disassembly.lines().filter(|line| test(line)).count() as u64;
    match target {
        Target::X86_64 => {
            // The prologue's saves are the stores of callee-saved registers that come first.
            let after_frame = disassembly
                .lines()
                .skip_while(|line| !line.contains("sub "))
                .skip(1);
            let is_save = |line: &&str| {
                line.ends_with("(%rsp)")
                    && ["%rbx,", "%r12,", "%r13,", "%r14,", "%r15,"]
                        .iter()
                        .any(|r| line.contains(r))
            };
            let saves = after_frame.take_while(is_save).count() as u64;
            (
                count(&|line| line.ends_with("(%rsp)")) - saves,
                count(&|line| line.contains("(%rsp),")) - saves,
                saves,
            )
        }
        Target::Aarch64 => {
            let slot = |line: &str| line.contains("[sp") && line.ends_with(']');
            let push = |line: &str| line.ends_with("]!") && !line.contains("x29");
            let saves = count(&push) + count(&|line| push(line) && line.contains("stp"));
            (
                count(&|line| slot(line) && line.contains("\tst")),
                count(&|line| slot(line) && line.contains("\tld")),
                saves,
            )
        }
    }
}

#[test]
fn counters_agree_with_the_disassembly() {
    let shapes = [(0, 0), (3, 0), (0, 2), (14, 3), (40, 40)];
    let name = |(integers, floats)| format!("f{integers}_{floats}");
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        shapes
            .map(|shape| generate_pressure_function(&name(shape), shape.0, shape.1))
            .concat(),
    );
    for target in [Target::X86_64, Target::Aarch64] {
        let objdump = format!("{}-objdump", target.triple());
        if !require_tool(&objdump) {
            continue;
        }
        for allocator in ["backtracking", "single-pass"] {
            let [functions, blocks] = ["func", "block"].map(|granularity| {
                let flags = [
                    "-c",
                    "p.toy",
                    "-dcounters",
                    "-regalloc",
                    allocator,
                    "-dgranularity",
                    granularity,
                ];
                parse_rows(&directory.toycc_for(target).args(flags).succeeds().stdout)
            });
            for name in shapes.map(name) {
                let flags = [
                    "--no-show-raw-insn",
                    &format!("--disassemble={name}"),
                    "p.o",
                ];
                let text = directory
                    .create_command(&objdump)
                    .args(flags)
                    .succeeds()
                    .stdout;
                let count = |counter| sum_counter(&functions, &format!("function={name}"), counter);
                assert_eq!(count("stack_operand"), 0, "{name} {target:?} {allocator}");
                let counted = (count("spill"), count("reload"), count("callee_save"));
                assert_eq!(
                    counted,
                    stack_traffic(target, &text),
                    "{name} {target:?} {allocator}\n{text}"
                );
                for counter in ["spill", "reload", "move", "spill_cost"] {
                    assert_eq!(
                        sum_counter(&blocks, &format!("function={name}"), counter),
                        count(counter)
                    );
                }
                if target == Target::X86_64 && count("frame_bytes") > 0 {
                    assert!(
                        text.contains(&format!("${:#x},%rsp", count("frame_bytes"))),
                        "{text}"
                    );
                }
            }
            assert!(sum_counter(&functions, "function=f40_40", "spill") > 20);
        }
    }
}

#[test]
fn block_counters_agree_with_the_listing_and_the_spill_cost() {
    let directory = TestDirectory::new();
    directory.write("p.toy", generate_pressure_function("f", 20, 4));
    let toycc = |flags: &[&str]| {
        directory
            .toycc_for(Target::X86_64)
            .args(["-c", "p.toy"])
            .args(flags)
            .succeeds()
            .stdout
    };
    let (rows, listing) = (
        parse_rows(&toycc(&["-dcounters", "-dgranularity", "block"])),
        toycc(&["-emit", "asm"]),
    );
    let mut cost = 0;
    for block in listing.split("\nblock").skip(1) {
        let name = format!("block=block{}", block.split(':').next().unwrap());
        let slots = || block.lines().filter(|line| line.contains("<offset:"));
        let spills = slots().filter(|line| line.ends_with("(%rsp)")).count() as u64;
        assert_eq!(
            (
                sum_counter(&rows, &name, "spill"),
                sum_counter(&rows, &name, "reload")
            ),
            (spills, slots().count() as u64 - spills)
        );
        cost += slots().count() as u64 * 10u64.pow(sum_counter(&rows, &name, "loop_depth") as u32);
    }
    assert_eq!(sum_counter(&rows, "regalloc", "spill_cost"), cost);
    assert!(
        cost > 3
            * (sum_counter(&rows, "regalloc", "spill") + sum_counter(&rows, "regalloc", "reload"))
    );
}

#[test]
fn the_tree_has_every_stage_and_adds_up() {
    let directory = TestDirectory::new();
    fs::copy(
        get_repository_path("examples/interp.toy"),
        directory.join("p.toy"),
    )
    .unwrap();
    let printed = directory
        .toycc()
        .args(["p.toy", "-dtimings", "-dgranularity", "func"])
        .succeeds()
        .stdout;
    let rows = parse_rows(&printed);
    for stage in "file=p.toy parse function=main translate optimize egraph lower regalloc emit object link other".split(' ') {
        assert!(rows.iter().any(|row| row.name() == stage), "no {stage} in\n{printed}");
    }
    for parent in &rows {
        let is_child = |row: &&Row| row.path[..row.path.len() - 1] == parent.path;
        let children: Vec<_> = rows
            .iter()
            .filter(is_child)
            .map(|row| row.microseconds)
            .collect();
        // Each row is rounded, and one that rounds to zero is hidden.
        let fits = parent.microseconds.abs_diff(children.iter().sum()) <= children.len() as u64 + 4;
        assert!(children.is_empty() || fits, "{parent:?} in\n{printed}");
    }
}

#[test]
fn the_trace_nests_on_each_thread() {
    let directory = TestDirectory::new();
    directory
        .toycc()
        .arg(get_repository_path("examples/avltree.toy"))
        .args(["-o", "p \"1\"", "-j3", "-ftime-trace"])
        .succeeds();
    let trace: serde_json::Value = serde_json::from_str(&directory.read("p \"1\".json")).unwrap();
    let spans: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X")
        .collect();
    assert!(
        ["link", "regalloc", "function=main"]
            .iter()
            .all(|name| spans.iter().any(|span| span["name"] == *name))
    );
    let bounds = |span: &serde_json::Value| {
        let start = span["ts"].as_u64().unwrap();
        (start, start + span["dur"].as_u64().unwrap())
    };
    for a in &spans {
        for b in spans.iter().filter(|b| b["tid"] == a["tid"]) {
            let ((a_start, a_end), (b_start, b_end)) = (bounds(a), bounds(b));
            assert!(
                !(a_start < b_start && b_start < a_end && a_end < b_end),
                "{a} crosses {b}"
            );
        }
    }
}

#[test]
fn memory_columns_and_statistics_combine() {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        generate_pressure_function("f", 20, 0) + &generate_pressure_function("g", 0, 0),
    );
    let printed = directory
        .toycc()
        .args(["-c", "p.toy", "-dprofile", "-dump-into-csv", "-dstats"])
        .succeeds()
        .stdout;
    assert!(
        printed.contains("Functions compiled\n2\n\n") && printed.contains("Spills per function\n"),
        "{printed}"
    );
    let dump = directory.read("profile.csv");
    assert!(
        dump.starts_with("pass name,time,alloc,top-heap,absolute-top-heap,block,"),
        "{dump}"
    );
    let memory = |path: &str| -> Vec<u64> {
        let row = dump
            .lines()
            .find(|line| line.starts_with(&format!("{path},")))
            .unwrap();
        row.split(',')
            .skip(2)
            .take(3)
            .map(|cell| cell.parse().unwrap())
            .collect()
    };
    let (file, regalloc) = (
        memory("file=p.toy/"),
        memory("file=p.toy//codegen/generate/regalloc"),
    );
    assert!(regalloc[0] >= regalloc[1] && regalloc[1] > 1000, "{dump}");
    assert!(
        file.iter()
            .zip(&regalloc)
            .all(|(whole, part)| whole >= part),
        "{dump}"
    );
}

#[test]
fn a_parallel_build_is_summed_and_compared() {
    let directory = TestDirectory::new();
    for (build, integers) in [("old", 20), ("new", 30)] {
        let sources = [
            (
                "a, \"b\".toy",
                generate_pressure_function("heavy", integers, 0),
            ),
            ("c.toy", generate_pressure_function("light", 9, 0)),
            ("d.toy", generate_pressure_function("light", 1, 0)),
        ];
        let settings =
            format!("timings=1,counters=1,granularity=func,dump-into-csv=1,dump-dir={build}/dumps");
        let compilers = sources.map(|(name, text)| {
            let path = directory.write(format!("{build}/{name}"), text);
            directory
                .toycc()
                .arg("-c")
                .arg(path)
                .env("TOYCCPARAM", &settings)
                .spawn()
                .unwrap()
        });
        assert!(
            compilers
                .into_iter()
                .all(|mut compiler| compiler.wait().unwrap().success())
        );
    }
    let stats = |flags: &str| {
        let mut command = directory.toyprof();
        command.arg("compile-stats").args(flags.split(' '));
        command
    };
    let summary = stats("new/dumps").succeeds().stdout;
    assert!(
        summary.starts_with("3 dumps, ") && summary.contains("3 functions"),
        "{summary}"
    );
    let worst = summary
        .lines()
        .skip_while(|line| !line.contains("most spills"))
        .nth(2)
        .unwrap();
    assert!(
        worst.contains("heavy") && worst.ends_with("a, \"b\".toy"),
        "{summary}"
    );
    let whole = directory
        .toycc()
        .args([
            "-c",
            "-dcounters",
            "new/a, \"b\".toy",
            "new/c.toy",
            "new/d.toy",
        ])
        .succeeds()
        .stdout;
    let spills = sum_counter(&parse_rows(&whole), "regalloc", "spill");
    assert!(
        summary.contains(&format!(" {spills}  regalloc.spill\n")),
        "{summary}"
    );

    assert!(
        stats("new --against new --threshold 0")
            .succeeds()
            .stdout
            .contains("No counter changed.")
    );
    stats("old --against new --threshold 0 --counters spill,reload").succeeds();
    stats("new --against old --threshold 500").succeeds();
    let failed = stats("new --against old --threshold 5%").fails_with("regalloc.spill went from");
    assert_eq!(failed.status.code(), Some(4));
    let table = failed
        .stdout
        .split("\n\n")
        .find(|table| table.starts_with("Functions whose"))
        .unwrap();
    assert!(
        table.contains("heavy") && !table.contains("light") && !table.contains("(new)"),
        "{table}"
    );

    directory.write("cut.csv", "pass name,time,spill\nlink,0.5,\nregalloc,0.1");
    directory.write("text.csv", "\u{feff}pass name,time\r\nlink,soon\r\n");
    stats("cut.csv").fails_with("cut.csv: row 3: 2 cells");
    stats("text.csv").fails_with("text.csv: row 2: `soon` in the column `time`");
    stats("new/c.toy").fails_with("new/c.toy: not a dump");
    stats("absent").fails_with("absent: No such file");
    stats("new --against old --threshold 1 --counters spil")
        .fails_with("`spil` is not in both builds");
}
