//! With no transform, the artifact is stock Wasmtime's.

use toycc_wasmtime::HookedEngine;
use wasmtime::{Config, Engine, Inlining, OptLevel, RegallocAlgorithm};

use super::{C_PROGRAM, compile_c_to_wasm, create_engine};
use crate::support::TestDirectory;

const OBSERVING_FLAGS: &str = "-dtimings -dcounters -dgranularity block -Rpass-missed=regalloc";

const PROPOSALS: &str = r#"
(module
  (type $pair (struct (field (mut i32)) (field anyref)))
  (import "host" "log" (func $log (param i32)))
  (tag $failure (param i32))
  (memory 1)
  (table 2 funcref)
  (elem (i32.const 0) $vector $collect)
  (func $vector (param i32) (result i32)
    (i32x4.extract_lane 1 (i32x4.add (v128.load (local.get 0)) (v128.const i32x4 1 2 3 4))))
  (func $collect (param i32) (result i32) (local $kept (ref null $pair))
    (local.set $kept (struct.new $pair (local.get 0) (ref.null any)))
    (call $log (local.get 0))
    (struct.get $pair 0 (local.get $kept)))
  (func (export "catches") (param i32) (result i32)
    (block $caught (result i32)
      (try_table (catch $failure $caught) (throw $failure (call $vector (local.get 0))))
      (i32.const 0)))
  (func (export "tail") (param i32) (result i32)
    (memory.fill (i32.const 0) (local.get 0) (local.get 0))
    (return_call_indirect (param i32) (result i32) (local.get 0) (local.get 0)))
  (func (export "floats") (param f64 f32) (result f64 i32)
    (f64.div (local.get 0) (f64.const nan:0x4)) (i32.trunc_f32_s (local.get 1))))
"#;

/// Two core modules, with an adapter between them.
pub const COMPONENT: &str = r#"
(component
  (component $inner
    (core module $library
      (func $divide (export "divide") (param i32) (result i32)
        (i32.div_u (i32.const 60) (local.get 0))))
    (core instance $library (instantiate $library))
    (func (export "divide") (param "n" u32) (result u32) (canon lift (core func $library "divide"))))
  (instance $inner (instantiate $inner))
  (component $outer
  (import "divide" (func $lifted (param "n" u32) (result u32)))
  (core func $divide (canon lower (func $lifted)))
  (core module $main
    (import "library" "divide" (func $divide (param i32) (result i32)))
    (func $countdown (export "run") (result i32) (local $n i32)
      (local.set $n (i32.const 3))
      (loop $again
        (drop (call $divide (local.get $n)))
        (local.set $n (i32.sub (local.get $n) (i32.const 1)))
        (br $again))
      (i32.const 0)))
  (core instance $main (instantiate $main (with "library" (instance (export "divide" (func $divide))))))
  (func (export "run") (result (result)) (canon lift (core func $main "run"))))
  (instance $command (instantiate $outer (with "divide" (func $inner "divide"))))
  (export "wasi:cli/run@0.2.0" (instance $command)))
"#;

type Setting = fn(&mut Config) -> &mut Config;

fn assert_same_artifact(bytes: &[u8], name: &str, apply_setting: Setting) {
    let mut config = Config::new();
    apply_setting(
        config
            .wasm_gc(true)
            .wasm_function_references(true)
            .wasm_exceptions(true),
    );
    let stock = Engine::new(&config).unwrap();
    let expected = match toycc_wasmtime::is_component(bytes) {
        true => stock.precompile_component(bytes),
        false => stock.precompile_module(bytes),
    };
    let (engine, _) = create_engine(&config, OBSERVING_FLAGS);
    let actual = engine.precompile("p.wasm", bytes).unwrap();
    assert!(
        actual == expected.unwrap(),
        "the artifacts differ with {name}"
    );
}

#[test]
fn the_artifact_is_wasmtimes_own_under_each_config() {
    let settings: [(&str, Setting); 9] = [
        ("the defaults", |config| config),
        ("fuel", |config| config.consume_fuel(true)),
        ("epochs", |config| config.epoch_interruption(true)),
        ("no optimisation", |config| {
            config.cranelift_opt_level(OptLevel::None)
        }),
        ("canonical NaNs", |config| {
            config.cranelift_nan_canonicalization(true)
        }),
        ("explicit checks", |config| {
            config.signals_based_traps(false)
        }),
        ("one thread", |config| config.parallel_compilation(false)),
        ("aarch64", |config| {
            config.target("aarch64-unknown-linux-gnu").unwrap()
        }),
        ("one pass", |config| {
            config.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass)
        }),
    ];
    for text in [PROPOSALS, COMPONENT] {
        for (name, setting) in settings {
            assert_same_artifact(&wat::parse_str(text).unwrap(), name, setting);
        }
    }
}

#[test]
fn the_artifact_of_a_c_program_is_wasmtimes_own() {
    let directory = TestDirectory::new();
    if compile_c_to_wasm(&directory, C_PROGRAM, "-O2 -g") {
        assert_same_artifact(&directory.read_bytes("p.wasm"), "the defaults", |config| {
            config
        });
    }
}

#[test]
fn an_unsupported_config_is_rejected_by_name() {
    let settings: [(&str, Setting); 4] = [
        ("compiler_inlining", |config| {
            config.compiler_inlining(Inlining::Yes)
        }),
        ("debug_info(true)", |config| config.debug_info(true)),
        ("generate_address_map(false)", |config| {
            config.generate_address_map(false)
        }),
        ("signals_based_traps(false)", |config| {
            config.signals_based_traps(false)
        }),
    ];
    for (name, apply_setting) in settings {
        let hooks = toycc_profiling::hooks().with_flags(["-fprofile"]).unwrap();
        let error = HookedEngine::new(apply_setting(&mut Config::new()), hooks).err();
        let message = error.expect(name).to_string();
        assert!(message.contains(&format!("Config::{name}")), "{message}");
    }
}

#[test]
fn the_hosts_logger_gets_its_own_records_only() {
    static MESSAGES: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    struct HostLogger;
    impl log::Log for HostLogger {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            MESSAGES
                .lock()
                .unwrap()
                .push(format!("{} {}", record.level(), record.args()));
        }
        fn flush(&self) {}
    }
    toycc_wasmtime::install_logger(HostLogger, log::LevelFilter::Error).unwrap();
    assert_same_artifact(&wat::parse_str(COMPONENT).unwrap(), "a logger", |config| {
        config
    });
    log::error!("shown");
    log::warn!("below the level");
    assert_eq!(*MESSAGES.lock().unwrap(), ["ERROR shown"]);
}
