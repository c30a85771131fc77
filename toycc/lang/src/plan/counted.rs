//! Recognises a loop that runs a fixed number of times: `for (i = A; i < B; i += C)` with constants.

use cranelift_entity::SecondaryMap;

use super::constants::Constants;
use super::copies::{Graph, RunId};
use super::loops::Loops;
use crate::flow::body::{Action, Body, End, LocalId, OpId};
use crate::scalar::{Arithmetic, Relation};

/// How often the header's test lets the loop go round. Another exit may end it sooner. `members`
/// are the loop's runs.
pub fn trip_count(
    graph: &Graph,
    loops: &Loops<RunId>,
    header: RunId,
    members: &[RunId],
) -> Option<u64> {
    let (body, instance) = (graph.get_body(header), graph.runs[header].instance);
    let [stay, leave] = graph.get_arms(header)?;
    let End::Branch(test) = graph.last_node(header).end else {
        return None;
    };
    let (counter, bound) = (read_of(body, test.left)?, get_constant(body, test.right)?);
    let scalar = body.locals[counter].scalar?;
    let (entry, latch) = (
        get_only_item(loops.iter_entries(header))?,
        get_only_item(loops.iter_latches(header))?,
    );
    if !loops.contains(header, stay)
        || loops.contains(header, leave)
        || loops.get_innermost_loop(latch) != Some(header)
    {
        return None;
    }

    let own_runs = members
        .iter()
        .copied()
        .filter(|&run| graph.runs[run].instance == instance);
    let ops = own_runs.flat_map(|run| {
        graph
            .iter_nodes(run)
            .flat_map(|(_, node)| node.ops())
            .map(move |op| (run, op))
    });
    let (writer, stepped) = get_only_item(ops.filter_map(|(run, op)| match body.ops[op].action {
        Action::Write(local, value) if local == counter => Some((run, value)),
        _ => None,
    }))?;
    let step = get_step(body, counter, stepped).filter(|_| writer == latch && latch != header)?;

    let mut constants = Constants::default();
    constants.follow_run(graph, entry);
    let start = scalar.get_exact_value(constants.get_local(instance, counter)?);
    let distance = test.scalar.get_exact_value(bound) - start;
    let trips = match (test.relation, step.signum()) {
        (Relation::Less, 1) | (Relation::Greater, -1) => (distance + step - step.signum()) / step,
        (Relation::LessOrEqual, 1) | (Relation::GreaterOrEqual, -1) => (distance + step) / step,
        (Relation::NotEqual, 1 | -1) if distance % step == 0 => distance / step,
        _ => return None,
    };
    // The arithmetic above holds only if neither the counter nor its conversion for the test wraps.
    let fits = |value: i128| {
        [scalar, test.scalar]
            .iter()
            .all(|it| it.get_exact_value(it.wrap_integer(value as i64)) == value)
    };
    u64::try_from(trips)
        .ok()
        .filter(|_| fits(start) && fits(start + trips * step))
}

/// The locals that are stepped by constants, and otherwise set only to constants.
pub fn find_counters(body: &Body) -> SecondaryMap<LocalId, bool> {
    let writes = body.ops.values().filter_map(|op| match op.action {
        Action::Write(local, value) if get_constant(body, value).is_none() => {
            Some((local, get_step(body, local, value).is_some()))
        }
        _ => None,
    });
    let mut counters = SecondaryMap::new();
    writes.clone().for_each(|(local, _)| counters[local] = true);
    writes.for_each(|(local, is_step)| counters[local] &= is_step);
    counters
}

/// The constant that a value is greater than the counter by.
fn get_step(body: &Body, counter: LocalId, value: OpId) -> Option<i128> {
    let Action::Arithmetic(operator, old, amount) = body.ops[value].action else {
        return None;
    };
    // Taken as signed, since the step of an unsigned `i--` is its type's largest value.
    let amount = i128::from(
        body.ops[value]
            .scalar
            .signed()
            .wrap_integer(get_constant(body, amount)?),
    );
    match operator {
        _ if read_of(body, old) != Some(counter) => None,
        Arithmetic::Add => Some(amount),
        Arithmetic::Subtract => Some(-amount),
        _ => None,
    }
}

fn get_only_item<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn get_constant(body: &Body, op: OpId) -> Option<i64> {
    match body.ops[op].action {
        Action::Integer(value) => Some(value),
        _ => None,
    }
}

/// The local that a value is read from, perhaps with a conversion that loses no bits.
fn read_of(body: &Body, op: OpId) -> Option<LocalId> {
    let op = match body.ops[op].action {
        Action::Convert(from, inner) if from.bytes() <= body.ops[op].scalar.bytes() => inner,
        _ => op,
    };
    match body.ops[op].action {
        Action::Read(local) => Some(local),
        _ => None,
    }
}
