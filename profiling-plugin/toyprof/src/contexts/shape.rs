//! Shortens a chain of callers as llvm-profgen does: recursion is compressed, then depth trimmed.

/// How contexts are shortened. The default compresses all recursion and keeps every depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The longest run of frames whose repeats are dropped; 0 keeps all. `--compress-recursion`.
    pub max_cycle_length: Option<usize>,
    /// The most callers to keep, inlined ones included. `--csprof-max-context-depth`.
    pub depth: Option<usize>,
    /// The most real calls to keep, whatever was inlined around them.
    /// `--csprof-max-unsymbolized-context-depth`. Text does not tell these, so it is not affected.
    pub physical_depth: Option<usize>,
}

impl Shape {
    /// Shortens the expanded callers, which run from the outermost and do not include the leaf.
    pub(crate) fn apply_limits<T: Copy + Eq>(self, callers: &mut Vec<T>) {
        compress_recursion(callers, self.max_cycle_length.unwrap_or(usize::MAX));
        callers.drain(
            ..callers
                .len()
                .saturating_sub(self.depth.unwrap_or(usize::MAX)),
        );
    }

    /// The shape of a chain of real calls.
    pub(super) fn physical(self) -> Self {
        Self {
            depth: self.depth.into_iter().chain(self.physical_depth).min(),
            ..self
        }
    }
}

/// One pass for each period, shortest first, never going back.
fn compress_recursion<T: Copy + Eq>(frames: &mut Vec<T>, max_cycle_length: usize) {
    let mut period = 1;
    while period <= max_cycle_length && 2 * period <= frames.len() {
        if has_repeat(frames, period) {
            drop_repeats(frames, period);
        }
        period += 1;
    }
}

/// A repeat is `period` frames in a row that each equal the one `period` later. One of them stands
/// at a multiple of `period`, so all the periods of a stack cost about n log n steps, not n squared.
fn has_repeat<T: Eq>(frames: &[T], period: usize) -> bool {
    let end = frames.len() - period;
    let recurs = |&index: &usize| frames[index] == frames[index + period];
    (0..end).step_by(period).filter(recurs).any(|index| {
        let before = (0..index).rev().take(period).take_while(recurs).count();
        before + (index..end).take(period).take_while(recurs).count() >= period
    })
}

fn drop_repeats<T: Copy + Eq>(frames: &mut Vec<T>, period: usize) {
    let mut kept = 0;
    for index in 0..frames.len() {
        frames[kept] = frames[index];
        kept += 1;
        if kept >= 2 * period
            && frames[kept - period..kept] == frames[kept - 2 * period..kept - period]
        {
            kept -= period;
        }
    }
    frames.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shorten_stack(stack: &str, max_cycle_length: Option<usize>, depth: Option<usize>) -> String {
        let mut frames: Vec<char> = stack.chars().collect();
        Shape {
            max_cycle_length,
            depth,
            physical_depth: None,
        }
        .apply_limits(&mut frames);
        frames.into_iter().collect()
    }

    #[test]
    fn short_cycles_go_first_and_no_pass_is_repeated() {
        assert_eq!(shorten_stack("maaabcbcbcd", None, None), "mabcd");
        assert_eq!(shorten_stack("maaabcbcbcd", Some(1), None), "mabcbcbcd");
        assert_eq!(shorten_stack("maaabcbcbcd", Some(0), None), "maaabcbcbcd");
        assert_eq!(shorten_stack("abcbabcbc", None, None), "abcbabc");
    }

    #[test]
    fn trimming_follows_compression() {
        assert_eq!(shorten_stack("mraaaa", None, Some(2)), "ra");
        assert_eq!(shorten_stack("mraaaa", Some(0), Some(2)), "aa");
        assert_eq!(shorten_stack("mra", None, Some(0)), "");
    }

    #[test]
    fn the_quick_search_finds_every_repeat() {
        for code in 0..3_u32.pow(9) {
            let frames: Vec<u32> = (0..9).map(|place| code / 3_u32.pow(place) % 3).collect();
            for period in 1..=4 {
                let plain = frames
                    .windows(2 * period)
                    .any(|run| run[..period] == run[period..]);
                assert_eq!(
                    has_repeat(&frames, period),
                    plain,
                    "{frames:?}, period {period}"
                );
            }
        }
    }
}
