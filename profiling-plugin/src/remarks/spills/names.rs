//! Says what a value of the optimised IR is, in the words of the source.

use std::collections::VecDeque;

use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value};
use cranelift_entity::SecondaryMap;
use toycc_hooks::Remark;

use super::Function;

/// How many values to look through for a variable that a temporary comes from.
const MAX_SEARCHED: usize = 12;

/// What is spilled. Values with one subject are reported together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Variable(u32),
    Temporary(Value),
    Unknown,
}

pub struct Names<'a> {
    function: &'a Function<'a>,
    subjects: SecondaryMap<Value, Option<Subject>>,
}

impl<'a> Names<'a> {
    pub fn new(function: &'a Function<'a>) -> Self {
        let func = function.view.func;
        let dfg = &func.dfg;
        let mut names = Self {
            function,
            subjects: SecondaryMap::new(),
        };
        let mut passed = Vec::new();
        for inst in func
            .layout
            .blocks()
            .filter_map(|it| func.layout.last_inst(it))
        {
            for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            {
                let parameters = dfg.block_params(call.block(&dfg.value_lists));
                let pairs = call.args(&dfg.value_lists).zip(parameters);
                passed.extend(pairs.filter_map(|(argument, &to)| Some((argument.as_value()?, to))));
            }
        }
        passed.retain(|&(argument, _)| !names.is_constant(argument));
        // What the optimiser rewrote has no name, but the parameter that it is passed to may.
        for &(argument, parameter) in passed.iter().chain(passed.iter().rev()) {
            match (names.get_subject(argument), names.get_subject(parameter)) {
                (Subject::Variable(_), Subject::Variable(_)) => {}
                (named @ Subject::Variable(_), _) => names.subjects[parameter] = Some(named),
                (_, subject) => names.subjects[argument] = Some(subject),
            }
        }
        names
    }

    pub fn get_subject(&self, value: Value) -> Subject {
        // Equal constants are merged, whichever variables they were given to.
        let variable = self.function.origins.values[value].filter(|_| !self.is_constant(value));
        (variable.map(Subject::Variable).or(self.subjects[value]))
            .unwrap_or(Subject::Temporary(value))
    }

    /// Appends the subject of a sentence.
    pub fn describe_subject(&self, remark: Remark, subject: Subject) -> Remark {
        let quote = |remark: Remark, key, variable: u32| {
            let name = &self.function.origins.variables[variable as usize];
            remark.text("`").value(key, name).text("`")
        };
        let value = match subject {
            Subject::Variable(variable) => return quote(remark, "Variable", variable),
            Subject::Temporary(value) => value,
            Subject::Unknown => return remark.text("a temporary"),
        };
        let Some(inst) = self.find_definition(value) else {
            return remark.text("a temporary");
        };
        let constant = |text: String| remark.clone().text("the constant ").value("Constant", text);
        let data = self.function.view.func.dfg.insts[inst];
        match data {
            InstructionData::UnaryImm { imm, .. } => constant(imm.bits().to_string()),
            InstructionData::UnaryIeee32 { imm, .. } => {
                constant(format!("{:?}", f32::from_bits(imm.bits())))
            }
            InstructionData::UnaryIeee64 { imm, .. } => {
                constant(format!("{:?}", f64::from_bits(imm.bits())))
            }
            InstructionData::UnaryGlobalValue { .. } => remark.text("the address of a global"),
            InstructionData::FuncAddr { .. } => remark.text("the address of a function"),
            _ if data.opcode() == Opcode::StackAddr => remark.text("the address of a local"),
            _ if data.opcode().is_call() => {
                self.function.name_call(remark.text("the result of "), inst)
            }
            _ => match self.nearest_variable(inst) {
                Some(variable) if data.opcode().can_load() => {
                    quote(remark.text("a value loaded by way of "), "From", variable)
                }
                Some(variable) => quote(remark.text("a value computed from "), "From", variable),
                None => remark.text("a temporary"),
            },
        }
    }

    fn nearest_variable(&self, inst: Inst) -> Option<u32> {
        let dfg = &self.function.view.func.dfg;
        let mut pending: VecDeque<_> = dfg.inst_args(inst).iter().copied().collect();
        for _ in 0..MAX_SEARCHED {
            let value = pending.pop_front()?;
            if let Subject::Variable(variable) = self.get_subject(value) {
                return Some(variable);
            }
            pending.extend(
                self.find_definition(value)
                    .map_or(&[][..], |it| dfg.inst_args(it)),
            );
        }
        None
    }

    fn find_definition(&self, value: Value) -> Option<Inst> {
        self.function.view.func.dfg.value_def(value).inst()
    }

    fn is_constant(&self, value: Value) -> bool {
        let opcode = |inst| self.function.view.func.dfg.insts[inst].opcode();
        matches!(
            self.find_definition(value).map(opcode),
            Some(Opcode::Iconst | Opcode::F32const | Opcode::F64const)
        )
    }
}
