//! A front end's own tables: wrong or missing ones are an error at compile time.

use cranelift_codegen::Context;
use cranelift_codegen::ir::Block;
use cranelift_entity::PrimaryMap;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};
use toycc_hooks::source::{
    BlockOrigin, Callee, FileId, Instance, InstanceId, Location, NodeCopy, NodeEnd, NodeId,
    Origins, Place, Reach, SourceFile, SourceFunction, SourceFunctionId, SourceNode, SourceProgram,
};
use toycc_hooks::{HookedModule, ModuleDescription};
use toycc_profiling::Instrumenter;

const DIAMOND: &str = "
function %diamond(i32) -> i32 system_v {
block0(v0: i32):
    brif v0, block1, block2
block1:
    v1 = iadd v0, v0
    jump block3(v1)
block2:
    jump block3(v0)
block3(v2: i32):
    return v2
}";

struct Tables {
    program: SourceProgram,
    origins: Option<Origins>,
    is_listed: bool,
}

impl Tables {
    fn get_node(&mut self, index: u32) -> &mut SourceNode {
        &mut self.program.functions[SourceFunctionId::from_u32(0)].nodes[NodeId::from_u32(index)]
    }

    fn get_origins(&mut self) -> &mut Origins {
        self.origins.as_mut().unwrap()
    }

    fn set_origin(&mut self, block: u32, origin: Option<BlockOrigin>) {
        self.get_origins().blocks[Block::from_u32(block)] = origin;
    }
}

fn create_place(file: u32) -> Place {
    Place {
        file: FileId::from_u32(file),
        line: 1,
        column: 1,
    }
}

fn create_copy(instance: u32, node: u32) -> NodeCopy {
    NodeCopy {
        instance: InstanceId::from_u32(instance),
        node: NodeId::from_u32(node),
    }
}

fn create_valid_tables() -> Tables {
    let place = create_place(0);
    let create_node = |end, successors: &[u32]| SourceNode {
        statements: [place].into_iter().collect(),
        end,
        successors: successors.iter().copied().map(NodeId::from_u32).collect(),
    };
    let mut program = SourceProgram::default();
    program.files.push(SourceFile {
        path: "diamond.lang".into(),
        content_hash: 0,
    });
    let function = program.functions.push(SourceFunction {
        name: "diamond".to_owned(),
        place,
        end_line: 1,
        hash: 0,
        reach: Reach::Anywhere,
        nodes: PrimaryMap::from_iter([
            create_node(NodeEnd::Branch { place }, &[1, 2]),
            create_node(NodeEnd::Jump, &[3]),
            create_node(NodeEnd::Jump, &[3]),
            create_node(NodeEnd::Return, &[]),
        ]),
        counts: None,
    });
    let mut origins = Origins::default();
    origins.instances.push(Instance {
        function,
        inlined_at: None,
    });
    for index in 0..4 {
        origins.blocks[Block::from_u32(index)] = Some(BlockOrigin::Begins(create_copy(0, index)));
    }
    Tables {
        program,
        origins: Some(origins),
        is_listed: true,
    }
}

/// Compiles `DIAMOND` with `tables`, calls it with 0, 1 and 2, and returns the counts of its nodes.
fn count_nodes(mut tables: Tables) -> anyhow::Result<Vec<u64>> {
    let hooks = toycc_profiling::hooks().with_flags(["-fprofile", "-Rpass-analysis=none"])?;
    let counts = hooks.plugin::<Instrumenter>().unwrap().live_counts();
    let mut jit = JITModule::new(JITBuilder::new(default_libcall_names())?);
    let mut context = Context::for_function(cranelift_reader::parse_functions(DIAMOND)?.remove(0));
    let id = jit.declare_function("diamond", Linkage::Export, &context.func.signature)?;
    let mut description = ModuleDescription {
        program: Some(&tables.program),
        ..ModuleDescription::default()
    };
    description.functions[SourceFunctionId::from_u32(0)] = tables.is_listed.then_some(id);
    let mut module = HookedModule::described(jit, hooks, &description)?;
    match &mut tables.origins {
        Some(origins) => module.define_function_with_origins(id, &mut context, origins)?,
        None => module.define_function(id, &mut context)?,
    }
    module.finalize_definitions()?;
    // SAFETY: the function has this signature.
    let diamond: extern "C" fn(i32) -> i32 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    assert_eq!([0, 1, 2].map(|argument| diamond(argument)), [0, 2, 4]);
    let profile = counts
        .profile()
        .expect("tables that pass validation can be solved");
    Ok(profile.functions[0]
        .nodes
        .iter()
        .map(|node| node.count)
        .collect())
}

#[test]
fn each_broken_rule_is_named_with_its_function() {
    assert_eq!(count_nodes(create_valid_tables()).unwrap(), [3, 2, 1, 3]);
    type Corruption = fn(&mut Tables);
    let cases: [(&str, Corruption); 14] = [
        ("needs its `Origins`", |tables| tables.origins = None),
        ("does not list it", |tables| tables.is_listed = false),
        ("file7 is not in the program", |tables| {
            tables.get_node(1).statements.push(create_place(7))
        }),
        ("its end needs 2", |tables| {
            _ = tables.get_node(0).successors.pop()
        }),
        ("node9, which does not exist", |tables| {
            tables.get_node(1).successors[0] = NodeId::from_u32(9)
        }),
        ("an edge to the entry", |tables| {
            tables.get_node(1).successors[0] = NodeId::ENTRY
        }),
        ("node1 twice", |tables| {
            tables.get_node(0).successors[1] = NodeId::from_u32(1)
        }),
        ("has another predecessor", |tables| {
            tables.get_node(1).end = NodeEnd::Call {
                place: create_place(0),
                callee: Callee::Indirect,
            };
        }),
        ("no root instance", |tables| {
            tables.get_origins().instances.clear()
        }),
        ("a location is in instance3", |tables| {
            tables.get_origins().locations.push(Location {
                place: create_place(0),
                instance: InstanceId::from_u32(3),
            });
        }),
        ("block2 has no origin", |tables| tables.set_origin(2, None)),
        ("node8 of instance0 does not exist", |tables| {
            tables.set_origin(2, Some(BlockOrigin::Begins(create_copy(0, 8))))
        }),
        ("does not begin the entry", |tables| {
            tables.set_origin(0, Some(BlockOrigin::Begins(create_copy(0, 1))))
        }),
        ("from block0 to block2 is not one of the source", |tables| {
            tables.set_origin(2, Some(BlockOrigin::Begins(create_copy(0, 3))))
        }),
    ];
    for (rule, break_tables) in cases {
        let mut tables = create_valid_tables();
        break_tables(&mut tables);
        let message = format!("{:#}", count_nodes(tables).expect_err(rule));
        assert!(
            message.contains("`diamond`") && message.contains(rule),
            "{message}"
        );
    }
}

#[test]
fn randomly_changed_tables_are_rejected_or_solved() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut rejected_count = 0;
    for _ in 0..300 {
        let mut tables = create_valid_tables();
        for _ in 0..random.u32(1..3) {
            let copy = create_copy(random.u32(..9) / 8, random.u32(..5));
            let index = random.u32(..4);
            match random.u32(..5) {
                0 => tables.set_origin(index, Some(BlockOrigin::Begins(copy))),
                1 => tables.set_origin(index, Some(BlockOrigin::Continues(copy))),
                2 => tables.get_node(index).successors.push(copy.node),
                3 => tables.get_node(index).successors.fill(copy.node),
                _ => {
                    tables.get_origins().calls[cranelift_codegen::ir::Inst::from_u32(index)] =
                        Some(copy)
                }
            }
        }
        match count_nodes(tables) {
            Ok(counts) => assert_eq!(counts[0], 3),
            Err(error) => {
                assert!(
                    format!("{error:#}").contains("tables of `diamond` are invalid"),
                    "{error:#}"
                );
                rejected_count += 1;
            }
        }
    }
    assert!((100..300).contains(&rejected_count));
}
