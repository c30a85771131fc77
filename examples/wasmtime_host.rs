//! A host that embeds Wasmtime, and reads, resets and dumps its guest's counts. The lines marked
//! `hooks` are all that it has to do with toycc. Flags go to the plugins:
//!
//!     cargo run --example wasmtime_host -- -dcounters -dgranularity func

use std::error::Error;

use toycc_profiling::Instrumenter;
use toycc_wasmtime::HookedEngine;
use wasmtime::{Config, Instance, Store};

/// `steps(n)` is the length of the Collatz sequence from `n`, and traps on 0.
const GUEST: &str = r#"
(module
  (func $next (param $n i32) (result i32)
    (if (i32.eqz (local.get $n)) (then unreachable))
    (if (result i32) (i32.and (local.get $n) (i32.const 1))
      (then (i32.add (i32.mul (local.get $n) (i32.const 3)) (i32.const 1)))
      (else (i32.shr_u (local.get $n) (i32.const 1)))))
  (func $steps (export "steps") (param $n i32) (result i32) (local $count i32)
    (loop $again
      (local.set $count (i32.add (local.get $count) (i32.const 1)))
      (br_if $again (i32.ne (local.tee $n (call $next (local.get $n))) (i32.const 1))))
    (local.get $count)))
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let mut config = Config::new();
    config.consume_fuel(true);

    let flags = std::env::args_os().skip(1).chain(["-fprofile".into()]);
    let hooks = toycc_profiling::hooks().with_flags(flags)?; // hooks
    let instrumenter = hooks.plugin::<Instrumenter>().ok_or("no counters")?; // hooks
    let counts = instrumenter.live_counts(); // hooks
    let engine = HookedEngine::new(&config, hooks)?; // hooks
    let module = engine.load_module("collatz.wasm", &wat::parse_str(GUEST)?)?; // hooks
    engine.lock_hooks().report_to_stdio("collatz")?;

    let mut store = Store::new(&engine, ());
    store.set_fuel(1_000_000)?;
    let instance = Instance::new(&mut store, &module, &[])?;
    let steps = instance.get_typed_func::<u32, u32>(&mut store, "steps")?;
    for start in [27, 0] {
        counts.reset();
        let result = engine.record_trap(steps.call(&mut store, start), &store); // hooks
        let next = counts.read(Some("next")).ok_or("no function `next`")?;
        let exactness = next.inexact().map_or("exact", |inexact| inexact.reason());
        let result = result.map_err(|error| error.root_cause().to_string());
        println!(
            "steps({start}) = {result:?}; calls of next: {}, {exactness}",
            next.calls()
        );
        counts.dump("collatz.toyprof")?;
    }
    Ok(())
}
