//! `.eh_frame` holds at every instruction: a C program stops a Toy function at each one in turn,
//! and unwinds from the signal handler.

use crate::support::{Run, Target, TestDirectory};

/// Saved registers of both classes, two returns, and a frame large enough to need a probe loop.
const SUBJECTS: &str = "
long opaque(long);
long leaf(long n) { return n + 1; }
long saves(long n) {
    long a = opaque(n), b = opaque(a), c = opaque(b), d = opaque(c), e = opaque(d);
    double x = a * 0.5, y = b * 0.25;
    if (opaque(n) > 5) return a + b + c + d + e + (long)(x * y);
    return opaque(a * b) + c * d * e + (long)(x + y);
}
long big(long n) {
    volatile long cells[9000];
    cells[n] = opaque(n);
    return cells[n] + opaque(n) + n;
}
";

const STEPPER: &str = include_str!("unwinding.c");

#[test]
fn a_signal_handler_unwinds_from_every_instruction() {
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.write("subjects.toy", SUBJECTS);
        directory.write("stepper.c", STEPPER);
        directory
            .toycc_for(target)
            .args(["-c", "subjects.toy"])
            .succeeds();
        directory
            .create_gcc_command(target)
            .args(["-O1", "stepper.c", "-x", "none", "subjects.o", "-o", "p"])
            .succeeds();
        let stops: u32 = directory
            .create_program_command(target, "p")
            .succeeds()
            .stdout
            .trim()
            .parse()
            .unwrap();
        assert!(stops > 120, "{target:?} stopped only {stops} times");
    }
}

#[test]
fn the_stub_for_variadic_calls_has_unwind_information() {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        "#include <stdio.h>\nint main(void) { return printf(\"%f\", 1.5); }",
    );
    directory
        .toycc_for(Target::X86_64)
        .args(["-c", "p.toy"])
        .succeeds();
    let count = |flag, word| {
        directory
            .create_command("readelf")
            .args([flag, "p.o"])
            .succeeds()
            .stdout
            .matches(word)
            .count()
    };
    assert_eq!(
        (
            count("--syms", " FUNC "),
            count("--debug-dump=frames", " FDE ")
        ),
        (2, 2)
    );
}
