//! Counts in a host: after every kind of trap, under nesting, and on several threads.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use toycc_profiling::LiveCounts;
use toycc_wasmtime::HookedEngine;
use toyprof::profile::{Function, Inexact};
use wasmtime::{Caller, Config, Instance, Linker, Module, Store, Trap, format_err};

use super::create_engine;

/// `run(kind, depth)` recurses `depth` deep, and there loops 5 times and ends as `kind` says.
const GUEST: &str = r#"
(module
  (import "host" "call" (func $host (param i32)))
  (memory 1)
  (table 4 funcref)
  (elem (i32.const 0) $leaf $other_signature)
  (func $leaf (param i32) (result i32) (i32.add (local.get 0) (i32.const 1)))
  (func $other_signature)
  (func $overflow (param i32) (result i32)
    (if (i32.and (local.get 0) (i32.const 1)) (then (drop (call $leaf (local.get 0)))))
    (i32.add (call $overflow (i32.add (local.get 0) (i32.const 1))) (i32.const 1)))
  (func $tail (param i32) (result i32) (return_call $divide (local.get 0)))
  (func $divide (param i32) (result i32) (i32.div_s (i32.const 0x80000000) (local.get 0)))
  (func $indirect (param i32) (result i32)
    (call_indirect (param i32) (result i32) (i32.const 0) (local.get 0)))
  (func $terminate (param $kind i32) (result i32)
    (block (block (block (block (block (block (block (block (block (block (block (block (block
      (br_table 0 1 2 3 4 5 6 7 8 9 10 11 12 (local.get $kind)))
      (return (call $indirect (i32.const 0))))
      unreachable)
      (return (i32.add (local.get $kind) (i32.load (i32.const 70000)))))
      (return (call $tail (i32.const 0))))
      (return (call $divide (i32.const -1))))
      (return (i32.trunc_f32_s (f32.div (f32.const 0) (f32.convert_i32_s (i32.load (i32.const 0)))))))
      (return (call $indirect (i32.const 9))))
      (return (call $indirect (i32.const 3))))
      (return (call $indirect (i32.const 1))))
      (return (call $overflow (i32.const 0))))
      (memory.fill (i32.const 0) (i32.const 0) (i32.mul (local.get $kind) (i32.const 70000))) (return (i32.const 0)))
      (loop (br 0)))
    (call $host (local.get $kind))
    (i32.const 0))
  (func $descend (param $kind i32) (param $depth i32) (result i32) (local $index i32)
    (if (local.get $depth)
      (then (return (i32.add (i32.const 1)
        (call $descend (local.get $kind) (i32.sub (local.get $depth) (i32.const 1)))))))
    (loop $again
      (br_if $again (i32.lt_u (local.tee $index (call $leaf (local.get $index))) (i32.const 5))))
    (call $terminate (local.get $kind)))
  (func $run (export "run") (param i32 i32) (result i32)
    (i32.add (call $descend (local.get 0) (local.get 1)) (call $leaf (i32.const 0)))))
"#;

const RETURNS: u32 = 0;
const UNREACHABLE: u32 = 1;
const OVERFLOWS: u32 = 9;
const SPINS: u32 = 11;
const CALLS_HOST: u32 = 12;

struct Host {
    engine: HookedEngine,
    counts: LiveCounts,
    module: Module,
}

impl Host {
    fn new(config: &Config, flags: &str, text: &str) -> Self {
        let (engine, counts) = create_engine(config, flags);
        let module = engine.load_module("p.wasm", &wat::parse_str(text).unwrap());
        Self {
            module: module.unwrap(),
            engine,
            counts,
        }
    }

    /// Calls `run` in a new instance, whose import is `callback`.
    fn call_guest(
        &self,
        arguments: (u32, u32),
        callback: impl Fn(Caller<()>, u32) -> wasmtime::Result<()> + Send + Sync + 'static,
    ) -> wasmtime::Result<u32> {
        let mut store = Store::new(&self.engine, ());
        if self.engine.get_consume_fuel() {
            store.set_fuel(10_000_000).unwrap();
        }
        let mut linker = Linker::new(&self.engine);
        linker.func_wrap("host", "call", callback).unwrap();
        let instance = linker.instantiate(&mut store, &self.module).unwrap();
        let run = instance.get_typed_func(&mut store, "run").unwrap();
        self.engine
            .record_trap(run.call(&mut store, arguments), &store)
    }

    fn read_exact_functions(&self) -> Vec<Function> {
        let functions = self.counts.profile().unwrap().functions;
        for function in &functions {
            assert_eq!(function.inexact, None, "{}", function.name);
        }
        functions
    }

    fn count_calls(&self, name: &str) -> u64 {
        self.counts.read(Some(name)).unwrap().calls()
    }
}

/// Runs `scenario` in each mode, and expects exact counts that equal those of `every-edge`.
fn assert_modes_agree(config: &Config, text: &str, scenario: impl Fn(&Host)) {
    let count_with = |flags| {
        let host = Host::new(config, flags, text);
        scenario(&host);
        host.read_exact_functions()
    };
    let expected = count_with("-fprofile=every-edge");
    for flags in [
        "-fprofile",
        "-fprofile=blocks",
        "-fprofile -fprofile-update=atomic",
    ] {
        assert_eq!(count_with(flags), expected, "{flags}");
    }
}

fn fail_in_host(_: Caller<()>, _: u32) -> wasmtime::Result<()> {
    Err(format_err!("a host error"))
}

#[test]
fn counts_are_exact_after_every_kind_of_trap() {
    let traps = [
        (UNREACHABLE, Some(Trap::UnreachableCodeReached)),
        (2, Some(Trap::MemoryOutOfBounds)),
        (3, Some(Trap::IntegerDivisionByZero)),
        (4, Some(Trap::IntegerOverflow)),
        (5, Some(Trap::BadConversionToInteger)),
        (6, Some(Trap::TableOutOfBounds)),
        (7, Some(Trap::IndirectCallToNull)),
        (8, Some(Trap::BadSignature)),
        (10, Some(Trap::MemoryOutOfBounds)),
        (CALLS_HOST, None),
    ];
    assert_modes_agree(&Config::new(), GUEST, |host| {
        assert_eq!(host.call_guest((RETURNS, 100), fail_in_host).unwrap(), 102);
        for (kind, expected) in traps {
            let error = host.call_guest((kind, 100), fail_in_host).unwrap_err();
            assert_eq!(error.downcast_ref().copied(), expected);
            host.read_exact_functions();
        }
        let calls = ["run", "descend", "terminate", "leaf", "indirect", "divide"];
        assert_eq!(
            calls.map(|name| host.count_calls(name)),
            [11, 1111, 11, 57, 4, 2]
        );
    });
}

#[test]
fn counts_are_exact_after_a_stack_overflow() {
    for flags in ["-fprofile", "-fprofile=every-edge"] {
        let host = Host::new(&Config::new(), flags, GUEST);
        let error = host.call_guest((OVERFLOWS, 3), fail_in_host).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&Trap::StackOverflow));
        host.read_exact_functions();
        let frames = error
            .downcast_ref::<wasmtime::WasmBacktrace>()
            .unwrap()
            .frames();
        let depth = frames
            .iter()
            .filter(|frame| frame.func_name() == Some("overflow"))
            .count();
        assert!(depth > 1000);
        assert_eq!(host.count_calls("overflow"), depth as u64);
        assert_eq!(host.count_calls("leaf"), 5 + (depth as u64 - 1) / 2);
    }
}

#[test]
fn counts_are_exact_when_fuel_runs_out() {
    assert_modes_agree(Config::new().consume_fuel(true), GUEST, |host| {
        let error = host.call_guest((SPINS, 30), fail_in_host).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&Trap::OutOfFuel));
        assert_eq!(host.count_calls("descend"), 31);
    });
}

#[test]
fn a_nested_trap_is_counted_once_whether_or_not_the_host_passes_it_on() {
    assert_modes_agree(&Config::new(), GUEST, |host| {
        for passes_error_on in [false, true] {
            let engine = host.engine.clone();
            let result = host.call_guest((CALLS_HOST, 2), move |mut caller, _| {
                let run = caller.get_export("run").unwrap().into_func().unwrap();
                let run = run.typed::<(u32, u32), u32>(&caller)?;
                let mut call_run = || {
                    let result = run.call(&mut caller, (UNREACHABLE, 4));
                    engine.record_trap(result, &caller).map(drop)
                };
                call_run().unwrap_err();
                call_run().or_else(|error| if passes_error_on { Err(error) } else { Ok(()) })
            });
            assert_eq!(result.is_err(), passes_error_on);
        }
        assert_eq!(host.count_calls("descend"), 2 * (3 + 5 + 5));
        assert_eq!(host.count_calls("leaf"), 6 * 5 + 1);
    });
}

#[test]
fn counts_are_marked_while_a_frame_is_live_or_unreported() {
    let host = Host::new(&Config::new(), "-fprofile", GUEST);
    let counts = host.counts.clone();
    let result = host.call_guest((CALLS_HOST, 1), move |_, _| {
        assert_eq!(
            counts.read(None).unwrap().inexact(),
            Some(Inexact::LostFrame)
        );
        Ok(())
    });
    result.unwrap();
    host.read_exact_functions();

    let mut store = Store::new(&host.engine, ());
    let import = wasmtime::Func::wrap(&mut store, fail_in_host);
    let instance = Instance::new(&mut store, &host.module, &[import.into()]).unwrap();
    let run = instance
        .get_typed_func::<(u32, u32), u32>(&mut store, "run")
        .unwrap();
    run.call(&mut store, (UNREACHABLE, 1)).unwrap_err();
    assert_eq!(
        host.counts.read(None).unwrap().inexact(),
        Some(Inexact::LostFrame)
    );
}

#[test]
fn counts_are_exact_with_instances_on_several_threads() {
    assert_modes_agree(&Config::new(), GUEST, |host| {
        // The threads inherit the segment base of this one, which has run the guest.
        host.call_guest((RETURNS, 0), fail_in_host).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for index in 0..200 {
                        let result = host.call_guest((index % 2, 2000), fail_in_host);
                        assert_eq!(result.is_ok(), index % 2 == RETURNS);
                    }
                });
            }
        });
        assert_eq!(host.count_calls("descend"), 1 + 4 * 200 * 2001);
    });
}

#[test]
fn a_fiber_counts_on_each_thread_that_resumes_it() {
    let host = Host::new(Config::new().consume_fuel(true), "-fprofile", GUEST);
    let mut store = Store::new(&host.engine, ());
    store.set_fuel(u64::MAX).unwrap();
    store.fuel_async_yield_interval(Some(500)).unwrap();
    let import = wasmtime::Func::wrap(&mut store, fail_in_host);
    let mut future = pin!(async {
        let instance = Instance::new_async(&mut store, &host.module, &[import.into()]).await?;
        let run = instance.get_typed_func::<(u32, u32), u32>(&mut store, "run")?;
        run.call_async(&mut store, (RETURNS, 1000)).await
    });
    let mut thread_count = 0;
    let result = loop {
        thread_count += 1;
        let poll = || {
            future
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
        };
        if let Poll::Ready(result) = std::thread::scope(|scope| scope.spawn(poll).join().unwrap()) {
            break result;
        }
    };
    assert_eq!(result.unwrap(), 1002);
    assert!(thread_count > 10);
    host.read_exact_functions();
    assert_eq!(host.count_calls("descend"), 1001);
}

#[test]
fn counts_are_exact_across_exceptions() {
    let text = r#"
    (module
      (tag $failure)
      (func $thrower (param i32) (if (i32.rem_u (local.get 0) (i32.const 3)) (then (throw $failure))))
      (func $middle (export "middle") (param i32) (call $thrower (local.get 0)) (call $after))
      (func $after)
      (func $run (export "run") (param $count i32) (param $last i32) (result i32)
        (loop $again
          (block $caught (try_table (catch $failure $caught) (call $middle (local.get $count))))
          (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
        (call $middle (local.get $last))
        (i32.const 0)))
    "#;
    assert_modes_agree(Config::new().wasm_exceptions(true), text, |host| {
        host.call_guest((30, 0), fail_in_host).unwrap();
        host.call_guest((3, 1), fail_in_host).unwrap_err();
        assert_eq!(
            ["middle", "after"].map(|name| host.count_calls(name)),
            [35, 12]
        );
    });
}

#[test]
fn the_example_host_reads_resets_and_dumps_its_counts() {
    use crate::support::{Run, TestDirectory};

    let directory = TestDirectory::new();
    let printed = directory
        .create_command(crate::embedding::find_example("wasmtime_host"))
        .succeeds()
        .stdout;
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines[0], "steps(27) = Ok(111); calls of next: 111, exact");
    assert!(
        lines[1].contains("unreachable") && lines[1].ends_with(": 1, exact"),
        "{printed}"
    );
    let profile = toyprof::profile::Profile::load(&directory.join("collatz.toyprof")).unwrap();
    assert_eq!(profile.functions[0].calls(), 112);
}
