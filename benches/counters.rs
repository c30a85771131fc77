//! The run time of four programs of different shapes, without counters and in each counter mode.

mod support;

use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use support::{Build, Compiler, Program, run_command};

const MODES: [&str; 5] = ["edges", "blocks", "paths", "contexts", "events"];

fn counter_modes(criterion: &mut Criterion) {
    for name in ["calculator", "dijkstra", "matmul", "tokenizer"] {
        let program = Program::find_example(name).expect("an example");
        let mut group = criterion.benchmark_group(format!("run/{name}"));
        group.sampling_mode(SamplingMode::Flat);
        let modes = MODES.map(|mode| (mode, format!("-fprofile={mode}")));
        for (mode, flags) in [("plain", String::new())].into_iter().chain(modes) {
            let build = Build(Compiler::Toycc, flags);
            let executable = build
                .compile_program(&program)
                .expect("the examples compile");
            let mut command = executable.create_command(&[], program.small_size.as_deref());
            group.bench_function(mode, |bencher| {
                bencher.iter(|| run_command(&mut command).expect("the examples succeed"));
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(1500));
    targets = counter_modes
}
criterion_main!(benches);
