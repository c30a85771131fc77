//! Binds each file's external symbols to one symbol for the module, and writes the flow graphs out
//! as the hooks' `SourceProgram`.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use toycc_hooks::source::{Callee, NodeEnd, Reach, SourceFunction, SourceNode, SourceProgram};

use crate::Checked;
use crate::error::{Diagnostic, Fallible, fail_at};
use crate::flow::body::{Action, End, Function, Node, Object, Switch, Target};
use crate::symbol::{Definition, Linkage, SymbolId};

pub fn bind_symbols(module: &mut Checked) -> Fallible<()> {
    let Checked { symbols, names, .. } = module;
    let mut by_name = FxHashMap::default();
    for (id, symbol) in symbols.iter_mut() {
        let name = &names[symbol.name];
        match (symbol.linkage, symbol.is_defined()) {
            (Linkage::Internal, false) if symbol.used => {
                return fail_at(
                    symbol.span,
                    format!("`{name}` is `static` and used, but never defined"),
                );
            }
            (Linkage::InlineOnly, false) => symbol.linkage = Linkage::External,
            (Linkage::External, true) => {
                if let Some((_, earlier)) = by_name.insert(symbol.name, (id, symbol.span)) {
                    let message = format!("`{name}` is defined twice");
                    return Err(Diagnostic::new(symbol.span, message).with_earlier_span(earlier));
                }
            }
            _ => {}
        }
    }

    let mut bound: PrimaryMap<SymbolId, SymbolId> = symbols.keys().collect();
    for id in symbols.keys() {
        if symbols[id].linkage != Linkage::External || !symbols[id].used {
            continue;
        }
        let (chosen, earlier) = *by_name
            .entry(symbols[id].name)
            .or_insert((id, symbols[id].span));
        let Ok([symbol, target]) = symbols.get_disjoint_mut([id, chosen]) else {
            continue;
        };
        if symbol.is_function != target.is_function {
            let message = format!(
                "`{}` is both a function and a variable",
                &names[symbol.name]
            );
            return Err(Diagnostic::new(symbol.span, message).with_earlier_span(earlier));
        }
        target.used |= std::mem::take(&mut symbol.used);
        target.address_taken |= symbol.address_taken;
        target.written |= symbol.written;
        bound[id] = chosen;
    }
    if bound.iter().any(|(id, &chosen)| id != chosen) {
        for_each_reference(module, |symbol| *symbol = bound[*symbol]);
    }
    Ok(())
}

fn for_each_reference(module: &mut Checked, visit: impl Fn(&mut SymbolId)) {
    for symbol in module.symbols.values_mut() {
        if let Definition::Data(data) = &mut symbol.definition {
            data.pointers
                .iter_mut()
                .for_each(|pointer| visit(&mut pointer.target));
        }
    }
    let visit_object = |object: &mut Object| {
        if let Object::Symbol(symbol) = object {
            visit(symbol);
        }
    };
    for body in module
        .functions
        .values_mut()
        .map(|function| &mut function.body)
    {
        for op in body.ops.values_mut() {
            match &mut op.action {
                Action::SymbolAddress(symbol) => visit(symbol),
                Action::Load(at) | Action::Store(at, _) => visit_object(&mut at.object),
                Action::Copy { to, from, .. } => {
                    visit_object(&mut to.object);
                    visit_object(&mut from.object);
                }
                _ => {}
            }
        }
        for node in body.nodes.values_mut() {
            if let End::Call(call) = &mut node.end
                && let Target::Direct(symbol) = &mut call.target
            {
                visit(symbol);
            }
        }
    }
}

pub fn describe_program(module: &Checked) -> SourceProgram {
    let functions = module
        .functions
        .values()
        .map(|function| describe_function(module, function));
    SourceProgram {
        files: module.files.listed.clone(),
        functions: functions.collect(),
    }
}

fn describe_function(module: &Checked, function: &Function) -> SourceFunction {
    let symbol = &module.symbols[function.symbol];
    SourceFunction {
        name: module.names[symbol.name].to_owned(),
        place: module.files.get_location(symbol.span.start),
        end_line: module.files.get_location(function.end).line,
        hash: function.hash,
        reach: match symbol.linkage {
            _ if symbol.address_taken => Reach::Anywhere,
            Linkage::External => Reach::Exported,
            Linkage::Internal | Linkage::InlineOnly => Reach::Local,
        },
        nodes: function
            .body
            .nodes
            .values()
            .map(|node| describe_node(module, node))
            .collect(),
        counts: None,
    }
}

fn describe_node(module: &Checked, node: &Node) -> SourceNode {
    let place = || module.files.get_location(node.position);
    let end = match &node.end {
        End::Jump => NodeEnd::Jump,
        End::Return(_) => NodeEnd::Return,
        End::Branch(_) => NodeEnd::Branch { place: place() },
        End::Switch(switch) => NodeEnd::Switch {
            place: place(),
            labels: format_labels(switch, node.successors.len()),
        },
        End::Call(call) => {
            let callee = match call.target {
                Target::Indirect(_) => Callee::Indirect,
                Target::Direct(symbol) => match module.symbols[symbol].function() {
                    Some(function) => Callee::Defined(function),
                    None => Callee::Imported(module.get_name(symbol).to_owned()),
                },
            };
            NodeEnd::Call {
                place: place(),
                callee,
            }
        }
    };
    let statements = node
        .statements
        .iter()
        .map(|&position| module.files.get_location(position))
        .collect();
    SourceNode {
        statements,
        end,
        successors: node.successors.clone(),
    }
}

fn format_labels(switch: &Switch, successors: usize) -> Vec<String> {
    let mut labels = vec![String::new(); successors];
    for &(value, index) in &switch.cases {
        let before = if labels[index].is_empty() {
            "case"
        } else {
            ","
        };
        let value = switch.scalar.get_exact_value(value);
        labels[index] += &match u8::try_from(value) {
            Ok(byte @ (b'\t' | b'\n' | b'\r' | b' '..=b'~')) if switch.has_characters => {
                format!("{before} {:?}", char::from(byte))
            }
            _ => format!("{before} {value}"),
        };
    }
    let default = &mut labels[switch.default];
    *default += if default.is_empty() {
        "default"
    } else {
        ", default"
    };
    labels
}
