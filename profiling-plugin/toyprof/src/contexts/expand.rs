//! Turns one of our profiles into LLVM's model: names and line offsets in place of nodes.
//!
//! Each node has a row for each line that it touches. The row without a discriminator is the line's
//! count as every report gives it; the line's other nodes follow, from left to right.

use rustc_hash::FxHashMap;

use super::samples::{Frame, Location, NameId, SampleProfile, Samples, add_context};
use super::{FOLDED_FRAME, Shape};
use crate::profile::{CallSite, Caller, Context, Function, NodeEnd, Profile};

impl SampleProfile {
    /// The contexts of `profile`, each brought into `shape`, or its functions if it has none.
    pub fn from_profile(profile: &Profile, shape: Shape) -> Self {
        let mut result = Self {
            has_contexts: !profile.contexts.is_empty(),
            ..Self::default()
        };
        let folded = Frame {
            name: result.intern_name(FOLDED_FRAME),
            location: Location::default(),
        };
        let names = result.unique_names(profile);
        let layouts: Vec<_> = profile
            .functions
            .iter()
            .map(|f| result.compute_layout(f))
            .collect();
        let flat: Vec<_>;
        let contexts = if result.has_contexts {
            &profile.contexts
        } else {
            flat = profile
                .functions
                .iter()
                .zip(0..)
                .map(without_caller)
                .collect();
            &flat
        };

        let mut called_through_pointer = FxHashMap::<u32, Vec<(Location, NameId, u64)>>::default();
        let frame_of = |site: CallSite| {
            let function = contexts[site.context as usize].function as usize;
            Frame {
                name: names[function],
                location: layouts[function].ends[site.node as usize],
            }
        };
        for callee in contexts.iter().filter(|callee| callee.calls() > 0) {
            if let Some(site) = callee.caller.site()
                && let caller =
                    &profile.functions[contexts[site.context as usize].function as usize]
                && let NodeEnd::Call { callee: None, .. } = caller.nodes[site.node as usize].end
            {
                let call = (
                    frame_of(site).location,
                    names[callee.function as usize],
                    callee.calls(),
                );
                called_through_pointer
                    .entry(site.context)
                    .or_default()
                    .push(call);
            }
        }

        let mut frames = Vec::new();
        for (context, index) in contexts.iter().zip(0..) {
            let mut samples = layouts[context.function as usize].collect_samples(context);
            if samples.total == 0 {
                continue;
            }
            for (location, name, calls) in called_through_pointer.remove(&index).unwrap_or_default()
            {
                samples.add_count(location, Some(name), calls);
            }
            frames.clear();
            let sites = kept_callers(contexts, context, shape);
            frames.extend(sites.into_iter().map(|site| site.map_or(folded, frame_of)));
            shape.apply_limits(&mut frames);
            frames.push(Frame {
                name: names[context.function as usize],
                location: Location::default(),
            });
            add_context(&mut result.contexts, &frames, samples).expect("there are no checksums");
        }
        result
    }

    /// Static functions that share a name get a suffix, as they do from LLVM, lest they be summed.
    fn unique_names(&mut self, profile: &Profile) -> Vec<NameId> {
        let plain: Vec<_> = profile
            .functions
            .iter()
            .map(|function| sanitize_name(&function.name))
            .collect();
        let mut uses = FxHashMap::<&str, u32>::default();
        let unique = plain
            .iter()
            .map(|name| match uses.entry(name).or_default() {
                earlier @ 0 => {
                    *earlier += 1;
                    self.intern_name(name)
                }
                earlier => {
                    *earlier += 1;
                    self.intern_name(&format!("{name}.__uniq.{earlier}"))
                }
            });
        unique.collect()
    }

    fn compute_layout(&mut self, function: &Function) -> Layout {
        let mut places = Vec::new();
        for (index, node) in function.nodes.iter().enumerate() {
            places.extend(node.statements.iter().map(|&place| (place, false, index)));
            if let Some(place) = node.end.place() {
                places.push((place, true, index));
            }
        }
        // The format's offsets have 16 bits, and wrap.
        let offset = |line: u32| line.wrapping_sub(function.place.line) as u16;
        places.sort_by_key(|&(place, is_end, _)| (offset(place.line), is_end, place.column));

        let mut layout = Layout {
            rows: Vec::new(),
            ends: vec![Location::default(); function.nodes.len()],
        };
        let mut discriminators = FxHashMap::default();
        for line in places.chunk_by(|a, b| offset(a.0.line) == offset(b.0.line)) {
            discriminators.clear();
            for &(place, is_end, node) in line {
                let next = discriminators.len() as u32;
                let discriminator = *discriminators.entry(node).or_insert(next);
                let location = Location {
                    offset: offset(place.line),
                    discriminator,
                };
                if discriminator == next {
                    layout.rows.push((location, None, node));
                }
                if is_end {
                    layout.ends[node] = location;
                    if let NodeEnd::Call {
                        callee: Some(callee),
                        ..
                    } = &function.nodes[node].end
                    {
                        layout.rows.push((
                            location,
                            Some(self.intern_name(&sanitize_name(callee))),
                            node,
                        ));
                    }
                }
            }
        }
        layout
    }
}

/// Where a function's nodes go in LLVM's text.
struct Layout {
    /// A location, the function called there if the row is a target, and the node that counts it.
    rows: Vec<(Location, Option<NameId>, usize)>,
    /// For each node, the location of the call or condition that ends it.
    ends: Vec<Location>,
}

impl Layout {
    fn collect_samples(&self, context: &Context) -> Samples {
        let mut samples = Samples {
            head: context.calls(),
            ..Samples::default()
        };
        for &(location, target, node) in &self.rows {
            let count = context.counts[node];
            if target.is_none() {
                samples.total = samples.total.saturating_add(count);
            }
            if target.is_none() || count > 0 {
                samples.add_count(location, target, count);
            }
        }
        samples
    }
}

fn without_caller((function, index): (&Function, u32)) -> Context {
    let counts = function.nodes.iter().map(|node| node.count).collect();
    Context {
        function: index,
        caller: Caller::Outside,
        counts,
    }
}

/// The calls that lead to a context, outermost first, after the limit on real calls has been
/// applied. None stands for folded callers.
fn kept_callers(contexts: &[Context], leaf: &Context, shape: Shape) -> Vec<Option<CallSite>> {
    let chain = std::iter::successors(Some(leaf.caller), |caller| {
        Some(contexts[caller.site()?.context as usize].caller)
    });
    let mut chain: Vec<_> = chain.filter(|&caller| caller != Caller::Outside).collect();
    chain.reverse();
    if shape.physical_depth.is_none() {
        return chain.into_iter().map(Caller::site).collect();
    }

    // A real call stands for the inlined calls before it too; those after the last are the leaf's.
    let is_real = |caller: &Caller| !matches!(caller, Caller::Inlined(_));
    let (outer, own) = chain.split_at(chain.iter().rposition(is_real).map_or(0, |last| last + 1));
    let mut calls: Vec<_> = outer
        .split_inclusive(is_real)
        .map(|callers| RealCall { contexts, callers })
        .collect();
    shape.physical().apply_limits(&mut calls);
    calls
        .iter()
        .flat_map(|call| call.callers)
        .chain(own)
        .map(|caller| caller.site())
        .collect()
}

/// A call instruction, which equals itself in any context.
#[derive(Clone, Copy)]
struct RealCall<'a> {
    contexts: &'a [Context],
    callers: &'a [Caller],
}

impl Eq for RealCall<'_> {}

impl PartialEq for RealCall<'_> {
    fn eq(&self, other: &Self) -> bool {
        let place = |caller: &Caller| {
            caller
                .site()
                .map(|site| (self.contexts[site.context as usize].function, site.node))
        };
        self.callers
            .iter()
            .map(place)
            .eq(other.callers.iter().map(place))
    }
}

/// A name with nothing in it that the format would take for its own punctuation.
fn sanitize_name(name: &str) -> String {
    let name = name.replace(
        |c: char| c == ':' || c.is_whitespace() || c.is_control(),
        "_",
    );
    match name.bytes().next() {
        None | Some(b'0'..=b'9' | b'[' | b'#') => format!("_{name}"),
        Some(_) => name,
    }
}
