//! Random Toy programs that terminate, have no undefined behaviour and do not depend on the order
//! of evaluation. Each prints a checksum, and has one statement to a line.
//!
//! Expressions are pure. Calls with effects and `goto`s spend from a global `fuel`, which bounds
//! recursion and the loops that `goto` makes. About one program in three calls `exit` midway.

use fastrand::Rng;

#[rustfmt::skip]
const INTEGERS: [&str; 12] = [
    "int", "int", "long", "unsigned", "unsigned long", "long long", "short", "unsigned short",
    "char", "signed char", "unsigned char", "_Bool",
];
#[rustfmt::skip]
const CONSTANTS: [&str; 14] = [
    "255", "256", "65535", "32767", "(-128)", "2147483647", "(-2147483647 - 1)", "4294967295u",
    "0x80000000", "9223372036854775807L", "0xfedcba9876543210UL", "1000000007L", "'z'", "0777",
];
const RELATIONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];
/// Functions with effects, all of one type so that any can be called through `table`.
const WORKERS: usize = 5;
const HELPERS: usize = 4;
const COUNTERS: usize = 8;
const LABELS: usize = 3;

const PRELUDE: &str = "\
#include <stdio.h>
#include <stdlib.h>
struct pair { short low; unsigned char tag; long high; int cells[4]; };
static unsigned long checksum;
static int fuel;
static struct pair pairs[4] = {{1, 2, 3, {4, 5}}, {-6, 7, -8}};
static struct pair *chosen = &pairs[1];
int numbers[16] = {3, 1, 4, 1, 5, 9, 2, 6};
static unsigned char bytes[8] = \"abcdefg\";
static double real = 1.5;
static void mix(unsigned long value) {
  checksum = (checksum ^ value) * 1099511628211UL + (checksum >> 29);
}
static long whole(double value) {
  return value > -1e9 && value < 1e9 ? (long)value : 0;
}
";

pub fn generate_program(seed: u64) -> String {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        text: PRELUDE.to_owned(),
        indent: 0,
        globals: Vec::new(),
        helpers: 0,
        exits: seed.is_multiple_of(3),
        function: Function::default(),
    };
    generator.generate_program();
    generator.text
}

struct Generator {
    random: Rng,
    text: String,
    indent: usize,
    globals: Vec<String>,
    /// How many pure functions are defined so far.
    helpers: usize,
    exits: bool,
    function: Function,
}

#[derive(Default)]
struct Function {
    pure: bool,
    variables: Vec<String>,
    counters: Vec<&'static str>,
    counters_used: usize,
    labels_placed: usize,
}

/// What may be written at a point.
#[derive(Clone, Copy, Default)]
struct Context {
    depth: u32,
    loops: u32,
    can_break: bool,
    /// Inside something that a `goto` must not enter.
    closed: bool,
    /// Inside a long loop, which is kept free of calls and of other loops.
    tight: bool,
}

impl Generator {
    fn pick_one<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn write_line(&mut self, text: impl AsRef<str>) {
        let text = text.as_ref();
        self.indent -= usize::from(text.starts_with('}'));
        self.text += &format!("{}{text}\n", "  ".repeat(self.indent));
        self.indent += usize::from(text.ends_with('{'));
    }

    fn generate_program(&mut self) {
        for index in 0..5 {
            let (ty, value) = (self.pick_one(&INTEGERS), self.generate_constant());
            let words = self.pick_one(&["", "static ", "static ", "static ", "volatile "]);
            self.write_line(format!("{words}{ty} g{index} = {value};"));
            self.globals.push(format!("g{index}"));
        }
        for index in 0..HELPERS {
            let [result, first, second] = [(); 3].map(|()| self.pick_one(&INTEGERS));
            self.write_line(format!(
                "static {result} h{index}({first} a, {second} b, double x) {{"
            ));
            self.write_body(true, index);
            self.helpers += 1;
        }
        let heads = [(); WORKERS].map(|()| self.pick_one(&["static long", "static long", "long"]));
        for (index, head) in heads.iter().enumerate() {
            self.write_line(format!(
                "{head} f{index}(int a, unsigned long b, double x);"
            ));
        }
        let [first, second] = [(); 2].map(|()| self.random.usize(..WORKERS));
        self.write_line(format!(
            "static long (*table[2])(int, unsigned long, double) = {{f{first}, f{second}}};"
        ));
        for (index, head) in heads.iter().enumerate() {
            self.write_line(format!(
                "{head} f{index}(int a, unsigned long b, double x) {{"
            ));
            let statements = self.random.usize(1..8);
            self.write_body(false, statements);
        }
        self.write_line("int main(void) {");
        self.write_line("for (int round = 0; round < 6; round++) {");
        for index in 0..WORKERS {
            self.write_line("fuel = 12;");
            self.write_line(format!("mix(f{index}(round, checksum, round * 0.75));"));
        }
        self.write_line("}");
        for global in self.globals.clone() {
            self.write_line(format!("mix({global});"));
        }
        self.write_line("for (int i = 0; i < 16; i++)");
        self.write_line(
            "  mix(numbers[i] + bytes[i & 7] + pairs[i & 3].high + pairs[i / 4].cells[i & 3]);",
        );
        self.write_line(r#"printf("%lx %ld\n", checksum, whole(real));"#);
        self.write_line("return checksum & 63;");
        self.write_line("}");
    }

    fn write_body(&mut self, pure: bool, statements: usize) {
        let variables = vec!["a".to_owned(), "b".to_owned()];
        self.function = Function {
            pure,
            variables,
            ..Function::default()
        };
        // These only ever change by constants, and so can count.
        self.write_line("int steps = a;");
        self.write_line("long strides = 0;");
        if statements > 0 {
            self.write_locals();
        }
        if !pure {
            self.write_line("if (fuel-- <= 0)");
            self.write_line("  return a;");
        }
        for _ in 0..statements {
            self.write_statement(Context {
                closed: pure,
                ..Context::default()
            });
        }
        while !pure && self.function.labels_placed < LABELS {
            self.write_label();
            self.write_assignment();
        }
        let result = self.generate_integer(2);
        let all = self.function.variables.join(" + ") + " + steps + strides";
        self.write_line(format!("return {result} ^ ({all});"));
        self.write_line("}");
    }

    fn write_locals(&mut self) {
        self.write_line("float y = x / 3;");
        self.write_line("struct pair own = {a, 1, b};");
        for index in 0..self.random.usize(1..5) {
            let (ty, value) = (self.pick_one(&INTEGERS), self.generate_integer(1));
            self.write_line(format!("{ty} v{index} = {value};"));
            self.function.variables.push(format!("v{index}"));
        }
        if self.random.bool() {
            self.write_line("int cell = a, *alias = &cell;");
            self.function
                .variables
                .extend(["cell", "*alias"].map(String::from));
        }
        self.function
            .variables
            .extend(["own.low", "own.high", "own.cells[a & 3]"].map(String::from));
        for index in 0..COUNTERS {
            let ty = self.pick_one(&[
                "int",
                "int",
                "long",
                "unsigned",
                "unsigned long",
                "unsigned char",
            ]);
            self.write_line(format!("{ty} i{index} = 1;"));
            self.function.counters.push(ty);
        }
    }

    fn write_label(&mut self) {
        self.write_line(format!("l{}:", self.function.labels_placed));
        self.function.labels_placed += 1;
    }

    fn write_block(&mut self, mut context: Context) {
        let outer = self.function.variables.len();
        context.depth += 1;
        if self.random.u8(..5) == 0 {
            let (ty, value) = (self.pick_one(&INTEGERS), self.generate_integer(2));
            self.write_line("{");
            self.write_line(format!("{ty} t{outer} = {value};"));
            self.function.variables.push(format!("t{outer}"));
            context.closed = true;
        }
        for _ in 0..self.random.usize(1..4) {
            self.write_statement(context);
        }
        if self.function.variables.drain(outer..).len() > 0 {
            self.write_line("}");
        }
    }

    fn write_statement(&mut self, context: Context) {
        if !context.closed && self.function.labels_placed < LABELS && self.random.u8(..5) == 0 {
            self.write_label();
        }
        let (effects, nests) = (!self.function.pure, context.depth < 3);
        let loops = nests && !context.tight && context.loops < if effects { 2 } else { 1 };
        match self.random.u8(..27) {
            0..3 if nests => self.write_conditional(context),
            3..7 if loops && self.function.counters_used < COUNTERS => self.counted_loop(context),
            7 if nests => self.write_switch(context),
            8..11 if effects && !context.tight => self.write_call(),
            11 | 12 if effects => {
                let (condition, label) = (self.generate_condition(1), self.random.usize(..LABELS));
                self.write_line(format!("if ({condition} && fuel-- > 0)"));
                self.write_line(format!("  goto l{label};"));
            }
            13 if context.can_break => self.write_guarded("break;"),
            14 if context.loops > 0 => self.write_guarded("continue;"),
            15 if context.depth > 0 => {
                let value = self.generate_integer(1);
                self.write_guarded(&format!("return {value};"));
            }
            16 if effects && self.exits && !context.tight => {
                self.write_line("if (checksum % 23 == 7) {");
                self.write_line(r#"printf("%lx\n", checksum);"#);
                self.write_line("exit(fuel & 7);");
                self.write_line("}");
            }
            17 if effects && !context.tight => {
                let value = self.generate_integer(3);
                self.write_line(format!("mix({value});"));
            }
            22.. => {
                let (name, step) = (self.pick_one(&["steps", "strides"]), self.random.i8(-2..5));
                self.write_line(format!("{name} += {step};"));
            }
            _ => self.write_assignment(),
        }
    }

    fn write_guarded(&mut self, statement: &str) {
        let condition = self.generate_condition(1);
        self.write_line(format!("if ({condition})"));
        self.write_line(format!("  {statement}"));
    }

    fn write_conditional(&mut self, context: Context) {
        let condition = self.generate_condition(2);
        self.write_line(format!("if ({condition}) {{"));
        self.write_block(context);
        if self.random.u8(..4) == 0 {
            let condition = self.generate_condition(1);
            self.write_line(format!("}} else if ({condition}) {{"));
            self.write_block(context);
        }
        if self.random.bool() {
            self.write_line("} else {");
            self.write_block(context);
        }
        self.write_line("}");
    }

    fn counted_loop(&mut self, outer: Context) {
        let index = self.function.counters_used;
        let (ty, i) = (self.function.counters[index], format!("i{index}"));
        let tight = !self.function.pure && self.random.u8(..3) == 0;
        let mask = if tight { 127 } else { 7 };
        let bound = match self.random.bool() {
            true => self.random.u8(..=mask).to_string(),
            false => format!("({} & {mask})", self.generate_integer(1)),
        };
        self.function.counters_used += 1;
        let (kind, step) = (self.random.u8(..9), self.random.u8(1..4));
        // Entered midway, a loop that tests for equality could miss its end.
        let closed = outer.closed || kind >= 5;
        let inner = Context {
            loops: outer.loops + 1,
            can_break: true,
            closed,
            tight,
            ..outer
        };
        match kind {
            0 | 1 => self.write_line(format!("for ({i} = 0; {i} < {bound}; {i}++) {{")),
            2 => self.write_line(format!("for ({i} = 1; {i} <= {bound}; {i} += {step}) {{")),
            3 => {
                let also = self.generate_condition(0);
                self.write_line(format!("{i} = 0;"));
                self.write_line(format!("while ({i}++ < {bound} && {also}) {{"));
            }
            4 => {
                self.write_line(format!("{i} = 0;"));
                self.write_line("do {");
            }
            5 => self.write_line(format!("for ({i} = {bound}; {i} > 0; {i}--) {{")),
            6 => self.write_line(format!("for ({ty} {i} = {bound}; {i}--;) {{")),
            // The counter wraps around on its way.
            7 => {
                let start = self.pick_one(&["-3", "2147483645", "9223372036854775805"]);
                let end = format!("({ty})({start} + {}UL)", self.random.u8(..=mask));
                self.write_line(format!("for ({i} = {start}; {i} != {end}; {i}++) {{"));
            }
            _ => {
                self.write_line(format!("for ({i} = 0;; {i} += {step}) {{"));
                self.write_line(format!("if ({i} >= {bound})"));
                self.write_line("  break;");
            }
        }
        self.write_block(inner);
        self.write_line(if kind == 4 {
            format!("}} while (++{i} < {bound});")
        } else {
            "}".to_owned()
        });
    }

    fn write_switch(&mut self, context: Context) {
        let (value, scale) = (
            self.generate_integer(1),
            self.pick_one(&[1i64, 1, 1, -3, 1000, 1 << 33]),
        );
        let ty = if scale > 1000 {
            "long"
        } else {
            self.pick_one(&["int", "long", "unsigned"])
        };
        self.write_line(format!("switch (({ty})(({value} & 15) * {scale}L)) {{"));
        let mut labels: Vec<_> = (0..16)
            .map(|case| format!("case {}:", case * scale))
            .collect();
        labels.push("default:".to_owned());
        self.random.shuffle(&mut labels);
        labels.truncate(self.random.usize(1..12));
        for label in labels {
            self.write_line(label);
            if self.random.u8(..4) > 0 {
                self.write_statement(Context {
                    depth: context.depth + 2,
                    can_break: true,
                    ..context
                });
                if self.random.u8(..4) > 0 {
                    self.write_line("break;");
                }
            }
        }
        self.write_assignment();
        self.write_line("}");
    }

    fn write_call(&mut self) {
        let callee = match self.random.u8(..4) {
            0 => format!("table[{} & 1]", self.generate_integer(0)),
            _ => format!("f{}", self.random.usize(..WORKERS)),
        };
        let call = format!(
            "{callee}({}, {}, {})",
            self.generate_integer(1),
            self.generate_integer(1),
            self.generate_real(1)
        );
        let (condition, target) = (self.generate_condition(0), self.pick_one(&["a", "b"]));
        let statement = match self.random.u8(..5) {
            0 => format!("{call};"),
            1 => format!("{target} = {condition} ? {call} : 3;"),
            2 => format!("{target} += {condition} || {call} & 1;"),
            3 => format!("mix({call});"),
            _ => format!("{target} ^= {call};"),
        };
        self.write_line(statement);
    }

    fn write_assignment(&mut self) {
        let target = match self.function.pure || self.random.bool() {
            true => self.generate_variable(),
            false => self.generate_global(),
        };
        let (value, effects) = (self.generate_integer(3), !self.function.pure);
        let statement = match self.random.u8(..16) {
            0 => format!("({target}){};", self.pick_one(&["++", "--"])),
            1 => format!("{target} {}= {value} & 7;", self.pick_one(&["<<", ">>"])),
            2 => format!(
                "{target} {}= ({value} & 15) + 1;",
                self.pick_one(&["/", "%"])
            ),
            3 => format!(
                "{} = {};",
                self.pick_one(&["x", "y"]),
                self.generate_real(2)
            ),
            4 if effects => format!("real = whole(real + {}) * 0.25;", self.generate_real(2)),
            5 if effects => format!("pairs[{value} & 3] = own;"),
            6 if effects => format!("chosen = pairs + ({value} & 3);"),
            7 => "own = *chosen;".to_owned(),
            _ => format!(
                "{target} {}= {value};",
                self.pick_one(&["", "", "+", "+", "-", "*", "^", "|"])
            ),
        };
        self.write_line(statement);
    }

    fn generate_variable(&mut self) -> String {
        self.pick_one(&self.function.variables.clone())
    }

    fn generate_global(&mut self) -> String {
        let index = self.generate_variable();
        match self.random.u8(..9) {
            0 => format!("numbers[{index} & 15]"),
            1 => format!("(numbers + 9)[({index} & 7L) - 4]"),
            2 => format!("bytes[{index} & 7]"),
            3 => format!(
                "pairs[{index} & 3].{}",
                self.pick_one(&["low", "tag", "high", "cells[2]"])
            ),
            4 => format!("chosen->{}", self.pick_one(&["low", "high", "cells[2]"])),
            _ => self.pick_one(&self.globals.clone()),
        }
    }

    fn generate_constant(&mut self) -> String {
        match self.random.u8(..4) {
            0 => self.pick_one(&CONSTANTS).to_owned(),
            _ => format!("({})", self.random.i8(-4..20)),
        }
    }

    fn generate_integer(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match (self.random.u8(..8), self.function.counters_used) {
                (0, _) => self.generate_constant(),
                (1 | 2, _) => self.generate_global(),
                (3 | 4, used @ 1..) => format!("i{}", used - 1),
                _ => self.generate_variable(),
            };
        }
        let (left, right) = (
            self.generate_integer(depth - 1),
            self.generate_integer(depth / 2),
        );
        match self.random.u8(..18) {
            0 => format!("({left} {} ({right} & 31))", self.pick_one(&["<<", ">>"])),
            1 => format!(
                "({left} {} (({right} & 15) + 1))",
                self.pick_one(&["/", "%"])
            ),
            2 => format!(
                "({left} {} {})",
                self.pick_one(&["/", "%", "*"]),
                self.pick_one(&[2, 3, 8, 10, -7, 1000])
            ),
            3 => format!("({}){left}", self.pick_one(&INTEGERS)),
            4 => format!("{}({left})", self.pick_one(&["- ", "~", "!"])),
            5 => self.generate_condition(depth - 1),
            6 => format!(
                "({} ? {left} : {right})",
                self.generate_condition(depth - 1)
            ),
            7 if self.helpers > 0 && depth > 1 => {
                format!(
                    "h{}({left}, {right}, {})",
                    self.random.usize(..self.helpers),
                    self.generate_real(0)
                )
            }
            8 if depth > 1 => format!("whole({})", self.generate_real(depth - 1)),
            9 | 10 => left,
            _ => format!(
                "({left} {} {right})",
                self.pick_one(&["+", "+", "-", "*", "&", "|", "^"])
            ),
        }
    }

    fn generate_real(&mut self, depth: u32) -> String {
        let has_locals = !self.function.counters.is_empty();
        match (depth, self.random.u8(..4)) {
            (_, 0) => format!(
                "({}){}",
                self.pick_one(&["float", "double"]),
                self.generate_integer(0)
            ),
            (0, _) => self
                .pick_one(&[
                    "x",
                    if has_locals { "y" } else { "x" },
                    "real",
                    "0.1",
                    "2.5f",
                ])
                .to_owned(),
            _ => format!(
                "({} {} {})",
                self.generate_real(depth - 1),
                self.pick_one(&["+", "-", "*", "/"]),
                self.generate_real(0)
            ),
        }
    }

    fn generate_condition(&mut self, depth: u32) -> String {
        let relation = self.pick_one(&RELATIONS);
        match (depth, self.random.u8(..9)) {
            (1.., 0..3) => {
                let (left, right) = (
                    self.generate_condition(depth - 1),
                    self.generate_condition(depth - 1),
                );
                format!(
                    "{}({left} {} {right})",
                    self.pick_one(&["", "", "!"]),
                    self.pick_one(&["&&", "||"])
                )
            }
            (_, 3) => format!(
                "({} {relation} {})",
                self.generate_real(0),
                self.generate_real(0)
            ),
            (_, 4 | 5) => format!(
                "({} & {})",
                self.generate_integer(depth),
                self.pick_one(&[1, 2, 3, 8])
            ),
            _ => format!(
                "({} {relation} {})",
                self.generate_integer(depth),
                self.generate_integer(0)
            ),
        }
    }
}

/// `TOYCC_SEEDS=FIRST..END` runs other programs than the usual few.
pub fn get_seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let given = std::env::var("TOYCC_SEEDS").ok();
    let range = given.as_deref().and_then(|range| range.split_once(".."));
    range.map_or(usual, |(first, end)| {
        first.parse().unwrap()..end.parse().unwrap()
    })
}
