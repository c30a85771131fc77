//! Holds the executed spills against a count that owes nothing to the compiler: qemu steps through
//! the plain build, and a disassembler says which instructions touch the stack. The programs keep
//! nothing else there.

use std::collections::HashMap;

use super::{HOT_FLOAT, disassemble_file, get_executed_count, spills};
use crate::support::{Run, Target, TestDirectory, require_tool};

const BRANCHES_AND_SAVES: &str = "\
#include <math.h>
#include <stdlib.h>
double blend(double x, long n, long m) {
  switch (n % 7) {
    case 0: return sin(x) + x;
    case 1: case 2: x += labs(m) + n; break;
    case 3: x *= 3;
    case 4: return x + rand() % 2 * 0.0 + m;
    case 5: if (m & 8) x = x / (2 + cos(x));
  }
  return x + m;
}
double (*volatile chosen)(double, long, long) = blend;
int main(int argc, char **argv) {
  double total = 0, other = 1;
  for (long i = 0; i < 300 * argc; i++) {
    if (i % 3) total += chosen(other, i, i * 5);
    else other = other * 0.5 + i;
  }
  return total < 0;
}
";

/// One function is inlined in two places and in itself, and inner loops are often empty.
const COPIED_CODE: &str = "\
#include <math.h>
static double series(int terms) {
  double sum = 0;
  for (int i = 0; i < terms; i++) sum += exp(-i);
  return sum;
}
double tree(int depth) { return depth < 2 ? series(depth + 2) : tree(depth - 1) + tree(depth - 2); }
int main(int argc, char **argv) {
  double total = tree(9 + argc);
  for (int i = 0; i < 100 * argc; i++) total += series(i % 8);
  return total < 0;
}
";

/// How many registers the program `p` stores to the stack or loads from it, but for the frame's own.
fn count_by_stepping(directory: &TestDirectory, target: Target) -> Option<u64> {
    let qemu = format!("qemu-{}", target.triple().split('-').next()?);
    (require_tool(&qemu) && require_tool("llvm-objdump-19")).then_some(())?;
    let mut command = directory.create_command(qemu);
    // The setting has had two names.
    command.envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")]);
    if target != Target::HOST {
        command.arg("-L").arg(format!("/usr/{}", target.triple()));
    }
    command
        .args("-d exec,nochain -D steps ./p".split(' '))
        .succeeds();

    let mut functions = disassemble_file(directory, "p");
    functions.retain(|(name, _)| ["main", "blend", "series", "tree"].contains(&&**name));
    let main = functions.iter().find(|(name, _)| name == "main").unwrap().1[0].0;
    let registers = |text: &str| match text.contains("(%rsp") || text.contains("[sp") {
        true if text.contains("x29, x30") => 0,
        true if text.starts_with("stp") || text.starts_with("ldp") => 2,
        touches => u64::from(touches),
    };
    let instructions = functions.iter().flat_map(|(_, instructions)| instructions);
    let moved: HashMap<_, _> = instructions
        .map(|(at, text)| (*at, registers(text)))
        .collect();

    let steps = directory.read("steps");
    let address = |step: &str| u64::from_str_radix(step.split('/').nth(1)?, 16).ok();
    let base =
        address(steps.lines().find(|step| step.ends_with("] main")).unwrap()).unwrap() - main;
    let addresses = steps.lines().filter_map(address);
    Some(
        addresses
            .filter_map(|at| moved.get(&at.wrapping_sub(base)))
            .sum(),
    )
}

/// The stepped total, the remarks' total, and whether they claim it to be exact.
fn compute_totals(target: Target, source: &str) -> Option<(u64, u64, bool)> {
    let directory = TestDirectory::new();
    directory.train_program(target, source);
    let remarks = directory.executed_spills(target);
    let claimed = remarks.iter().map(|it| get_executed_count(it)).sum();
    let is_exact = !remarks.iter().any(|it| it.contains("about"));
    directory.collect_diagnostics(target, "");
    Some((count_by_stepping(&directory, target)?, claimed, is_exact))
}

#[test]
fn exact_totals_are_what_single_stepping_counts() {
    for target in Target::list_available() {
        for source in [
            HOT_FLOAT,
            BRANCHES_AND_SAVES,
            &spills::generate_high_pressure_function(),
        ] {
            if let Some((stepped, claimed, is_exact)) = compute_totals(target, source) {
                assert!(stepped > 500);
                assert_eq!((claimed, is_exact), (stepped, true), "{target:?}\n{source}");
            }
        }
    }
}

#[test]
fn totals_for_copied_code_are_close_and_say_that_they_are_not_exact() {
    for target in Target::list_available() {
        if let Some((stepped, claimed, is_exact)) = compute_totals(target, COPIED_CODE) {
            assert!(!is_exact);
            assert!(
                stepped.abs_diff(claimed) * 10 < stepped,
                "{stepped} {claimed}"
            );
        }
    }
}
