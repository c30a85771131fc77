//! A `main` whose rotated loop calls an inlined `leaf` ten times. Other code calls `leaf` twice.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{InstBuilder, types};

use super::*;
use crate::source::{
    BlockOrigin, FileId, Instance, MeasuredCounts, NodeEnd, Place, Reach, SourceFunction,
    SourceNode,
};

/// A node's count, and its successors with the counts of those edges.
type Counted<'a> = (u64, &'a [(u32, u64)]);

fn create_source(nodes: &[Counted]) -> SourceFunction {
    let mut counts = MeasuredCounts::default();
    let node = |(index, &(count, edges)): (u32, &Counted)| {
        counts.nodes[NodeId::from_u32(index)] = count;
        counts.edges[NodeId::from_u32(index)] = edges.iter().map(|&(_, count)| count).collect();
        let successors = edges.iter().map(|&(to, _)| NodeId::from_u32(to)).collect();
        SourceNode {
            statements: Default::default(),
            end: NodeEnd::Jump,
            successors,
        }
    };
    SourceFunction {
        nodes: (0..).zip(nodes).map(node).collect(),
        counts: Some(counts),
        name: String::new(),
        place: Place {
            file: FileId::from_u32(0),
            line: 1,
            column: 1,
        },
        end_line: 1,
        hash: 0,
        reach: Reach::Exported,
    }
}

fn create_copy(instance: u32, node: u32) -> NodeCopy {
    NodeCopy {
        instance: InstanceId::from_u32(instance),
        node: NodeId::from_u32(node),
    }
}

/// From the node that each block begins, and the block's successors.
fn create_function(blocks: &[(NodeCopy, &[usize])], origins: &mut Origins) -> Function {
    let mut func = Function::new();
    let ids: Vec<_> = blocks.iter().map(|_| func.dfg.make_block()).collect();
    let mut cursor = FuncCursor::new(&mut func);
    for (&block, &(node, successors)) in ids.iter().zip(blocks) {
        origins.blocks[block] = Some(BlockOrigin::Begins(node));
        cursor.insert_block(block);
        let condition = cursor.ins().iconst(types::I8, 0);
        match *successors {
            [next] => cursor.ins().jump(ids[next], &[]),
            [yes, no] => cursor.ins().brif(condition, ids[yes], &[], ids[no], &[]),
            _ => cursor.ins().return_(&[]),
        };
    }
    func
}

#[test]
fn counts_are_dealt_out_to_rotated_and_inlined_copies() {
    let mut program = SourceProgram::default();
    let leaf = program.functions.push(create_source(&[
        (12, &[(1, 3), (2, 9)]),
        (3, &[]),
        (9, &[]),
    ]));
    let main = program.functions.push(create_source(&[
        (1, &[(1, 1)]),
        (11, &[(2, 10), (4, 1)]),
        (10, &[(3, 10)]),
        (10, &[(1, 10)]),
        (1, &[]),
    ]));
    let mut origins = Origins::default();
    origins.instances.push(Instance {
        function: main,
        inlined_at: None,
    });
    origins.instances.push(Instance {
        function: leaf,
        inlined_at: Some(create_copy(0, 2)),
    });
    let blocks: [(_, &[usize]); 9] = [
        (create_copy(0, 0), &[1]),
        (create_copy(0, 1), &[2, 8]),
        (create_copy(0, 2), &[3]),
        (create_copy(1, 0), &[4, 5]),
        (create_copy(1, 1), &[6]),
        (create_copy(1, 2), &[6]),
        (create_copy(0, 3), &[7]),
        (create_copy(0, 1), &[2, 8]),
        (create_copy(0, 4), &[]),
    ];
    let func = create_function(&blocks, &mut origins);
    let shares = Shares::solve(&program, [origins.clone()].into_iter());
    let all = |measured| {
        let weights = BlockWeights::analyse(&func, measured);
        func.layout
            .blocks()
            .map(|block| format!("{:.2}", weights.block(block).count))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let measured = Measured {
        program: &program,
        shares: &shares,
    };
    assert_eq!(
        all(Some((measured, &origins))),
        "1.00 1.00 10.00 10.00 2.50 7.50 10.00 10.00 1.00"
    );
    assert_eq!(
        all(None),
        "1.00 1.00 10.00 10.00 10.00 10.00 10.00 10.00 1.00"
    );
    assert_eq!((shares.fractions[leaf] * 12.0).round(), 2.0);
}
