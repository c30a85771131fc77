//! The plugins inside Wasmtime.

mod artifacts;
mod command_line;
mod counts;
mod sources;

use toycc_profiling::{Instrumenter, LiveCounts};
use toycc_wasmtime::HookedEngine;
use wasmtime::Config;

use crate::support::compile_c_to_wasm;

fn create_engine(config: &Config, flags: &str) -> (HookedEngine, LiveCounts) {
    let hooks = toycc_profiling::hooks().with_flags(flags.split_whitespace());
    let hooks = hooks.unwrap();
    let counts = hooks.plugin::<Instrumenter>().unwrap().live_counts();
    (HookedEngine::new(config, hooks).unwrap(), counts)
}

/// Has branches of every kind, an inlined function, recursion, an indirect call and an early exit.
const C_PROGRAM: &str = r#"#include <stdio.h>
#include <stdlib.h>
static int square(int n) {
    return n * n;
}
static int negate(int n) {
    return -n;
}
int (*volatile operations[])(int) = {square, negate};
__attribute__((noinline)) int gcd(int a, int b) {
    if (b == 0)
        return a;
    return gcd(b, a % b);
}
int main(int argc, char **argv) {
    volatile int total = 0;
    int limit = atoi(argv[1]);
    for (int i = 0; i < limit; i++) {
        switch (i % 7) {
        case 0:
            total += square(i);
            break;
        case 1:
            total += gcd(i, 12);
            break;
        case 2:
        case 3:
            total += operations[i & 1](i);
            break;
        default:
            total--;
        }
        if (i == 90) {
            printf("%d\n", total);
            exit(3);
        }
    }
    puts("never");
    return 0;
}
"#;
