//! A JIT for a tiny prefix language, which reads and zeroes its run-time counters in process. The
//! lines marked `hooks` are all that it has to do with toycc. Flags go to the plugins:
//!
//!     cargo run --example jit -- -dtimings -dcounters -dgranularity func

use std::collections::HashMap;

use anyhow::{Context, Result};
use cranelift_codegen::ir::{AbiParam, InstBuilder, Value, condcodes::IntCC, types::I64};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use toycc_hooks::HookedModule;
use toycc_profiling::Instrumenter;

/// Each function takes a number, `n`, and may call itself and those before it.
const PROGRAM: [(&str, &str); 2] = [
    ("fib", "if < n 2 n + fib - n 1 fib - n 2"),
    ("sum", "if < n 1 0 + fib n sum - n 1"),
];

fn main() -> Result<()> {
    let flags = ["-fprofile".into()]
        .into_iter()
        .chain(std::env::args_os().skip(1));
    let hooks = toycc_profiling::hooks().with_flags(flags)?; // hooks
    let counts = hooks
        .plugin::<Instrumenter>()
        .context("no counters")?
        .live_counts(); // hooks
    let jit = JITModule::new(JITBuilder::with_flags(
        &[("opt_level", "speed")],
        default_libcall_names(),
    )?);
    let mut module = HookedModule::new(jit, hooks)?; // hooks

    let mut functions = HashMap::new();
    for (name, body) in PROGRAM {
        define(&mut module, &mut functions, name, body).with_context(|| format!("in `{name}`"))?;
    }
    module.finalize_definitions()?;
    module.hooks().report_to_stdio("jit")?; // hooks

    let code = module.get_finalized_function(functions["sum"]);
    // SAFETY: `define` gives every function this signature, and the module outlives the calls.
    let sum = unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(code) };
    let calls = |name| {
        counts
            .read(Some(name))
            .map_or(0, |function| function.calls())
    }; // hooks
    let run = |n| {
        println!(
            "sum({n}) = {}; calls: sum {}, fib {}",
            sum(n),
            calls("sum"),
            calls("fib")
        )
    };
    run(10);
    counts.reset_function("fib")?; // hooks
    run(3);
    counts.reset(); // hooks
    run(3);
    Ok(())
}

fn define<'a>(
    module: &mut impl Module,
    functions: &mut HashMap<&'a str, FuncId>,
    name: &'a str,
    body: &str,
) -> Result<()> {
    let mut context = module.make_context();
    context.func.signature.params.push(AbiParam::new(I64));
    context.func.signature.returns.push(AbiParam::new(I64));
    let id = module.declare_function(name, Linkage::Export, &context.func.signature)?;
    functions.insert(name, id);

    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let (n, words) = (builder.block_params(entry)[0], body.split_whitespace());
    let result = Translator {
        builder: &mut builder,
        module,
        functions,
        words,
        n,
    }
    .expression()?;
    builder.ins().return_(&[result]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    Ok(module.define_function(id, &mut context)?)
}

struct Translator<'a, 'f> {
    builder: &'a mut FunctionBuilder<'f>,
    module: &'a mut dyn Module,
    functions: &'a HashMap<&'a str, FuncId>,
    words: std::str::SplitWhitespace<'a>,
    n: Value,
}

impl Translator<'_, '_> {
    fn expression(&mut self) -> Result<Value> {
        Ok(match self.words.next().context("an operand is missing")? {
            "n" => self.n,
            "if" => self.choice()?,
            operator @ ("+" | "-" | "<") => {
                let (left, right) = (self.expression()?, self.expression()?);
                match operator {
                    "+" => self.builder.ins().iadd(left, right),
                    "-" => self.builder.ins().isub(left, right),
                    _ => {
                        let less = self.builder.ins().icmp(IntCC::SignedLessThan, left, right);
                        self.builder.ins().uextend(I64, less)
                    }
                }
            }
            word if let Some(&id) = self.functions.get(word) => {
                let callee = self.module.declare_func_in_func(id, self.builder.func);
                let argument = self.expression()?;
                let call = self.builder.ins().call(callee, &[argument]);
                self.builder.inst_results(call)[0]
            }
            word => {
                let number: i64 = word
                    .parse()
                    .with_context(|| format!("unknown word `{word}`"))?;
                self.builder.ins().iconst(I64, number)
            }
        })
    }

    fn choice(&mut self) -> Result<Value> {
        let condition = self.expression()?;
        let [yes, no, after] = [(); 3].map(|()| self.builder.create_block());
        let result = self.builder.append_block_param(after, I64);
        self.builder.ins().brif(condition, yes, &[], no, &[]);
        for arm in [yes, no] {
            self.builder.switch_to_block(arm);
            let value = self.expression()?;
            self.builder.ins().jump(after, &[value.into()]);
        }
        self.builder.switch_to_block(after);
        Ok(result)
    }
}
