//! Lets each induction variable replace the most expensive counter that it can.
//!
//! A variable's delta is a linear combination of the chords' counts. One such equation determines one
//! chord from the others, and Gaussian elimination keeps several equations independent:
//!
//! ```text
//! delta(i) =  2 * count(0) + 2 * count(1)     determines chord 0 = delta(i) / 2 - count(1)
//! delta(j) = -3 * count(0)                    determines chord 1 = delta(i) / 2 + delta(j) / 3
//! ```

use smallvec::SmallVec;
use toyprof_format::{Formula, Term};

/// An equation with more terms or larger factors is not worth storing in the plan.
pub const MAX_TERMS: usize = 48;
const MAX_FACTOR: i64 = 1 << 24;

/// An unknown that belongs to the chord with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Unknown {
    Count(usize),
    /// The delta of the variable that replaces its counter.
    InductionDelta(usize),
}

/// Terms that sum to zero, in the order of their unknowns.
type Row = SmallVec<[(Unknown, i64); 4]>;

/// The equations of one function. Chords are numbered from the most expensive.
pub struct Equations {
    /// Each with the chord that it gives, and without the counts that earlier ones give.
    rows: Vec<(usize, Row)>,
    row_of: Vec<Option<usize>>,
}

impl Equations {
    pub fn new(chords: usize) -> Self {
        Self {
            rows: Vec::new(),
            row_of: vec![None; chords],
        }
    }

    /// Takes a variable that grows by so much on each of some chords, if the most expensive chord that it
    /// can give `is_worth` it. Returns that chord.
    pub fn add(
        &mut self,
        delta: &[(usize, i64)],
        is_worth: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        const NEW_DELTA: Unknown = Unknown::InductionDelta(usize::MAX);
        let terms = delta
            .iter()
            .map(|&(chord, step)| (Unknown::Count(chord), step));
        let mut row = normalize_row(terms.chain([(NEW_DELTA, -1)]).collect())?;
        while let Some(earlier) = iter_chords(&row)
            .filter_map(|chord| self.row_of[chord])
            .min()
        {
            let (chord, earlier) = &self.rows[earlier];
            let (keep, take) = (get_factor(earlier, *chord), -get_factor(&row, *chord));
            row = normalize_row(
                scale_row(&row, keep)
                    .chain(scale_row(earlier, take))
                    .collect(),
            )?;
        }
        let chord = iter_chords(&row).next().filter(|&chord| is_worth(chord))?;
        row.last_mut()?.0 = Unknown::InductionDelta(chord);
        log::trace!("chord {chord} is solved from the equation {row:?}");
        debug_assert!(
            self.row_of[chord].is_none(),
            "elimination left a solved chord"
        );
        self.row_of[chord] = Some(self.rows.len());
        self.rows.push((chord, row));
        Some(chord)
    }

    pub fn determines_chord(&self, chord: usize) -> bool {
        self.row_of[chord].is_some()
    }

    /// The chords that the equations give, in an order in which they can be solved.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().rev().map(|row| row.0)
    }

    /// How to compute the count of a chord that is given, if each has the counter that `counters` says.
    pub fn build_formula(&self, chord: usize, counters: &[u32]) -> Option<Formula> {
        let row = &self.rows[self.row_of[chord]?].1;
        let mut formula = Formula {
            counters: Vec::new(),
            counts: Vec::new(),
            divisor: get_factor(row, chord) as i32,
        };
        for &(unknown, factor) in row {
            let (terms, other) = match unknown {
                Unknown::Count(other) if other == chord => continue,
                Unknown::Count(other) => (&mut formula.counts, other),
                Unknown::InductionDelta(other) => (&mut formula.counters, other),
            };
            terms.push(Term {
                counter: counters[other],
                factor: -factor as i32,
            });
        }
        Some(formula)
    }
}

fn iter_chords(row: &Row) -> impl Iterator<Item = usize> {
    row.iter().filter_map(|term| match term.0 {
        Unknown::Count(chord) => Some(chord),
        Unknown::InductionDelta(_) => None,
    })
}

fn get_factor(row: &Row, chord: usize) -> i64 {
    let term = row.iter().find(|term| term.0 == Unknown::Count(chord));
    term.map_or(0, |term| term.1)
}

fn scale_row(row: &Row, by: i64) -> impl Iterator<Item = (Unknown, i64)> {
    row.iter()
        .map(move |&(unknown, factor)| (unknown, factor * by))
}

/// Adds like terms up. None if the result is too large.
fn normalize_row(mut row: Row) -> Option<Row> {
    row.sort_unstable();
    row.dedup_by(|next, kept| {
        let is_like = next.0 == kept.0;
        kept.1 += if is_like { next.1 } else { 0 };
        is_like
    });
    row.retain(|term| term.1 != 0);
    let fits = row.iter().all(|term| term.1.abs() <= MAX_FACTOR);
    (fits && row.len() <= MAX_TERMS).then_some(row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_variables_give_both_arms_of_a_branch_and_a_third_adds_nothing() {
        // One grows by 2 on either arm, and the other falls by 3 on the first.
        let mut equations = Equations::new(2);
        assert_eq!(equations.add(&[(0, 2), (1, 2)], |_| true), Some(0));
        assert_eq!(equations.add(&[(0, -3)], |_| true), Some(1));
        assert_eq!(equations.add(&[(1, 1)], |_| true), None);

        let (delta, mut counts) = ([2 * (7 + 5), -3 * 7], [0; 2]);
        for chord in equations.order() {
            let formula = equations.build_formula(chord, &[0, 1]).unwrap();
            let sum = |terms: &[Term], of: [i32; 2]| -> i32 {
                terms
                    .iter()
                    .map(|it| it.factor * of[it.counter as usize])
                    .sum()
            };
            counts[chord] =
                (sum(&formula.counters, delta) + sum(&formula.counts, counts)) / formula.divisor;
        }
        assert_eq!(counts, [7, 5]);
    }
}
