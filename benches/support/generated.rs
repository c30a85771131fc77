//! Programs that are too large or too odd to be examples.

use std::path::Path;

use super::Program;

/// Writes `text` to a source file in `directory`.
pub fn save_source(directory: &Path, name: &str, text: &str) -> std::io::Result<Program> {
    let source = directory.join(format!("{}.toy", name.replace([' ', ','], "_")));
    std::fs::write(&source, text)?;
    Ok(Program {
        name: name.to_owned(),
        source,
        small_size: None,
    })
}

pub const TINY: &str = "int main(int argc, char **argv) { return argc > 5; }\n";

/// Two threads that spend all their time in one function.
pub const TWO_THREADS: &str = "\
#include <pthread.h>
#include <stdio.h>
long step(long n) {
  if (n % 3 == 0) return n / 3 + 7;
  if (n & 4) return n * 5 + 1;
  return n + 2;
}
static void *work(void *result) {
  long sum = 0;
  for (long i = 0; i < 100000000; i++) sum += step(i);
  *(long *)result = sum;
  return 0;
}
int main(void) {
  pthread_t threads[2];
  long sums[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, &sums[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
  printf(\"%ld\\n\", sums[0] + sums[1]);
  return 0;
}
";

/// Functions with a loop and a branch, each called once through a table.
pub fn many_functions(count: usize) -> String {
    let mut text = String::from("long total;\n");
    for n in 0..count {
        text += &format!(
            "void f{n}(int turns) {{\n  for (int i = 0; i < turns; i++) {{\n    \
             if ((total + {n}) % 3) total += i; else total = total / 7 + {n};\n  }}\n}}\n"
        );
    }
    let names: String = (0..count).map(|n| format!("f{n},\n")).collect();
    text + &format!(
        "void (*table[])(int) = {{\n{names}}};\nint main(int argc, char **argv) {{\n  \
         for (int i = 0; i < {count}; i++) table[i](argc + i % 3);\n  return 0;\n}}\n"
    )
}

/// One function of about `count` blocks.
pub fn many_blocks(count: usize) -> String {
    let mut text = String::from("long cells[64];\nint main(int argc, char **argv) {\n");
    for n in 0..count / 5 {
        let (a, b) = (n % 64, n * 7 % 64);
        text += &format!(
            "  if (cells[{a}] & 1) cells[{b}] += {n};\n  else while (cells[{b}] > argc) cells[{b}] /= 3;\n"
        );
    }
    text + "  return 0;\n}\n"
}

/// One `switch` of `count` cases, in a loop.
pub fn many_cases(count: usize) -> String {
    let cases: String = (0..count)
        .map(|n| format!("    case {n}: x = x * {n} + turn; break;\n"))
        .collect();
    format!(
        "int main(int x, char **argv) {{\n  for (int turn = 0; turn < 99; turn++) switch (x) {{\n{cases}  }}\n  return x == 12345;\n}}\n"
    )
}

/// A function that calls itself from two places, and so runs in at least `count` calling contexts.
pub fn many_contexts(count: usize) -> String {
    let depth = count.max(1).ilog2();
    format!(
        "volatile long leaves;\nvoid split(int depth) {{\n  if (depth == 0) {{ leaves++; return; }}\n  \
         split(depth - 1);\n  split(depth - 1);\n}}\nint main(void) {{\n  split({depth});\n  return 0;\n}}\n"
    )
}
