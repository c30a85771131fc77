//! Translates BASIC to Cranelift IR. Tokens are separated by spaces, variables are integers, and
//! operators apply from left to right.

use std::collections::HashMap;
use std::str::SplitWhitespace;

use anyhow::{Context, Result, bail};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, FuncRef, InstBuilder, SourceLoc, Value, condcodes::IntCC,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{Linkage, Module};

/// Defines `main` from the program `text`. The `SourceLoc` of an instruction is its line.
pub fn define_main(module: &mut impl Module, text: &str) -> Result<()> {
    let mut context = module.make_context();
    context.func.signature.returns.push(AbiParam::new(I32));
    let main = module.declare_function("main", Linkage::Export, &context.func.signature)?;
    let mut signature = context.func.signature.clone();
    signature.params.push(AbiParam::new(I32));
    let putchar = module.declare_function("putchar", Linkage::Import, &signature)?;

    let mut builder_context = FunctionBuilderContext::new();
    let mut translator = Translator {
        putchar: module.declare_func_in_func(putchar, &mut context.func),
        builder: FunctionBuilder::new(&mut context.func, &mut builder_context),
        labels: HashMap::new(),
        variables: HashMap::new(),
        tokens: "".split_whitespace(),
    };
    let lines = || {
        (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim().is_empty())
    };
    translator.begin_unlabelled_block();
    for label in lines().filter_map(|(_, line)| line.split_whitespace().next()) {
        let block = translator.builder.create_block();
        if translator.labels.insert(label, block).is_some() {
            bail!("the line number {label} is used twice");
        }
    }
    for (number, line) in lines() {
        translator.tokens = line.split_whitespace();
        translator
            .translate_line(number)
            .with_context(|| format!("line {number}"))?;
    }
    translator.return_zero();
    translator.builder.seal_all_blocks();
    translator.builder.finalize(module.target_config());
    Ok(module.define_function(main, &mut context)?)
}

struct Translator<'a> {
    builder: FunctionBuilder<'a>,
    putchar: FuncRef,
    labels: HashMap<&'a str, Block>,
    variables: HashMap<&'a str, Variable>,
    /// The rest of the current line.
    tokens: SplitWhitespace<'a>,
}

impl<'a> Translator<'a> {
    fn translate_line(&mut self, number: u32) -> Result<()> {
        let block = self.read_label()?;
        self.builder.ins().jump(block, &[]);
        self.builder.switch_to_block(block);
        self.builder.set_srcloc(SourceLoc::new(number)); // hooks
        match self.read_token()? {
            "LET" => {
                let variable = self.read_token().map(|name| self.get_variable(name))?;
                self.read_token()?;
                let value = self.translate_expression()?;
                self.builder.def_var(variable, value);
            }
            "PRINT" => {
                let value = self.translate_expression()?;
                self.print_digits(value);
            }
            "IF" => {
                let condition = self.translate_expression()?;
                let target = self.read_label()?;
                let next = self.builder.create_block();
                self.builder.ins().brif(condition, target, &[], next, &[]);
                self.builder.switch_to_block(next);
            }
            "GOTO" => {
                let target = self.read_label()?;
                self.builder.ins().jump(target, &[]);
                self.begin_unlabelled_block();
            }
            "END" => {
                self.return_zero();
                self.begin_unlabelled_block();
            }
            other => bail!("`{other}` is not a statement"),
        }
        self.builder.set_srcloc(SourceLoc::default()); // hooks
        Ok(())
    }

    /// Reads up to the end of the line, or through `THEN`.
    fn translate_expression(&mut self) -> Result<Value> {
        let mut left = self.translate_operand()?;
        while let Some(operator) = self.tokens.next().filter(|&token| token != "THEN") {
            let right = self.translate_operand()?;
            let mut compare = |condition| {
                let flag = self.builder.ins().icmp(condition, left, right);
                self.builder.ins().uextend(I64, flag)
            };
            left = match operator {
                "=" => compare(IntCC::Equal),
                "<" => compare(IntCC::SignedLessThan),
                ">" => compare(IntCC::SignedGreaterThan),
                "+" => self.builder.ins().iadd(left, right),
                "-" => self.builder.ins().isub(left, right),
                "*" => self.builder.ins().imul(left, right),
                "%" => self.builder.ins().srem(left, right),
                other => bail!("`{other}` is not an operator"),
            };
        }
        Ok(left)
    }

    fn translate_operand(&mut self) -> Result<Value> {
        let token = self.read_token()?;
        Ok(match token.parse::<i64>() {
            Ok(number) => self.builder.ins().iconst(I64, number),
            Err(_) => {
                let variable = self.get_variable(token);
                self.builder.use_var(variable)
            }
        })
    }

    /// Prints the last two decimal digits of `value`, on a line.
    fn print_digits(&mut self, value: Value) {
        let value = self.builder.ins().ireduce(I32, value);
        let ten = self.builder.ins().iconst(I32, 10);
        let tens = self.builder.ins().udiv(value, ten);
        for digits in [tens, value] {
            let digit = self.builder.ins().urem(digits, ten);
            let character = self.builder.ins().iadd_imm_s(digit, i64::from(b'0'));
            self.builder.ins().call(self.putchar, &[character]);
        }
        let newline = self.builder.ins().iconst(I32, i64::from(b'\n'));
        self.builder.ins().call(self.putchar, &[newline]);
    }

    fn return_zero(&mut self) {
        let zero = self.builder.ins().iconst(I32, 0);
        self.builder.ins().return_(&[zero]);
    }

    fn begin_unlabelled_block(&mut self) {
        let block = self.builder.create_block();
        self.builder.switch_to_block(block);
    }

    fn get_variable(&mut self, name: &'a str) -> Variable {
        *(self.variables.entry(name)).or_insert_with(|| self.builder.declare_var(I64))
    }

    fn read_label(&mut self) -> Result<Block> {
        let label = self.read_token()?;
        self.labels
            .get(label)
            .copied()
            .with_context(|| format!("there is no line {label}"))
    }

    fn read_token(&mut self) -> Result<&'a str> {
        self.tokens.next().context("the line ends early")
    }
}
