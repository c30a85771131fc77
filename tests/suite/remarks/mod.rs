//! The remarks that toycc makes, and the profiles that it reads back.

mod formats;
mod profiles;
mod spills;
mod stepping;

use crate::support::{Run, Target, TestDirectory};

/// A float that lives across a call in a hot loop, after a call in a loop that is deeper but cold.
const HOT_FLOAT: &str = "\
#include <math.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  double sum = argc, rare = argc * 0.5;
  for (int i = 0; i < argc; i++)
    for (int j = 0; j < argc; j++)
      rare += cos(i + j);
  int whole = rare;
  for (int i = 1; i <= 3000; i++)
    sum += log(i);
  return sum + whole < 0;
}
";

impl TestDirectory {
    /// Writes `p.toy`, and runs it to get `p.toyprof`.
    fn train_program(&self, target: Target, source: &str) {
        self.write("p.toy", source);
        self.toycc_for(target)
            .args(["-fprofile", "p.toy"])
            .succeeds();
        self.create_program_command(target, "p").succeeds();
    }

    /// Builds `p.toy`, and returns the lines of standard error.
    fn collect_diagnostics(&self, target: Target, flags: &str) -> Vec<String> {
        let mut toycc = self.toycc_for(target);
        let outcome = toycc.args(flags.split_whitespace()).arg("p.toy").succeeds();
        outcome.stderr.lines().map(str::to_owned).collect()
    }

    fn executed_spills(&self, target: Target) -> Vec<String> {
        self.collect_diagnostics(
            target,
            "-fprofile-annotate=p.toyprof -Rpass-missed=regalloc",
        )
    }
}

/// The number that the pattern's group matches, which may have commas.
#[track_caller]
fn extract_number(text: &str, pattern: &str) -> u64 {
    let found = regex::Regex::new(pattern).unwrap().captures(text);
    let found = found.unwrap_or_else(|| panic!("no `{pattern}` in: {text}"));
    found[1].replace(',', "").parse().unwrap()
}

fn get_executed_count(remark: &str) -> u64 {
    extract_number(remark, r"([\d,]+) times?\b")
}

/// Each function of an object or program, with the address and text of its instructions.
fn disassemble_file(directory: &TestDirectory, file: &str) -> Vec<(String, Vec<(u64, String)>)> {
    let mut objdump = directory.create_command("llvm-objdump-19");
    let listing = objdump
        .args(["-d", "--no-show-raw-insn", file])
        .succeeds()
        .stdout;
    let mut functions: Vec<(String, Vec<_>)> = Vec::new();
    for line in listing.lines() {
        if let Some((_, name)) = line.strip_suffix(">:").and_then(|it| it.split_once('<')) {
            functions.push((name.to_owned(), Vec::new()));
        } else if let Some((address, text)) = line.trim_start().split_once(':')
            && let Ok(address) = u64::from_str_radix(address, 16)
            && let Some((_, instructions)) = functions.last_mut()
        {
            instructions.push((address, text.trim().to_owned()));
        }
    }
    functions
}
