//! What the launches of one case have shown of each SIMD.

use std::collections::BTreeSet;

use super::place::{Layout, PLACES};

const NAMED: usize = 3;

/// How many waves ran in one place, and the sum of their answers.
pub type Tally = [u64; 2];

#[derive(Debug)]
pub struct Findings {
    layout: Layout,
    /// Only where a wave stayed from its start to its end.
    reached: BTreeSet<usize>,
    wrong: BTreeSet<usize>,
    /// How many waves of a launch answered, and how many should have, if ever these differed.
    miscount: Option<(u64, u32)>,
}

impl Findings {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            reached: BTreeSet::new(),
            wrong: BTreeSet::new(),
            miscount: None,
        }
    }

    /// Takes a launch of `waves` waves, each of which should have given `answer`.
    pub fn add(&mut self, tallies: &[Tally], waves: u32, answer: u32) {
        let mut answered = 0_u64;
        for (place, &[count, sum]) in tallies.iter().enumerate() {
            if count.checked_mul(answer.into()) != Some(sum) {
                self.wrong.insert(place);
            }
            if count > 0 && place != PLACES {
                self.reached.insert(place);
            }
            answered = answered.wrapping_add(count);
        }
        if answered != u64::from(waves) {
            self.miscount = Some((answered, waves));
        }
    }

    pub fn reached(&self) -> u32 {
        self.reached.len() as u32
    }

    pub fn complaint(&self) -> Option<String> {
        if self.wrong.is_empty() {
            return self
                .miscount
                .map(|(answered, waves)| format!("{answered} of {waves} waves answered"));
        }
        let name = |&place: &usize| match place {
            PLACES => "a wave that was moved as it ran".into(),
            place => self.layout.name(place),
        };
        let mut names: Vec<String> = self.wrong.iter().take(NAMED).map(name).collect();
        if self.wrong.len() > NAMED {
            names.push(format!(
                "{} more {}",
                self.wrong.len() - NAMED,
                self.layout.plural()
            ));
        }
        Some(format!("wrong answers from {}", names.join(" and ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After a launch of four waves that should each answer 10.
    fn after(entries: &[(usize, Tally)]) -> (u32, String) {
        let (mut findings, mut tallies) = (Findings::new(Layout::Cuda), vec![[0; 2]; PLACES + 1]);
        for &(place, tally) in entries {
            tallies[place] = tally;
        }
        findings.add(&tallies, 4, 10);
        (findings.reached(), findings.complaint().unwrap_or_default())
    }

    #[test]
    fn a_wave_that_was_moved_proves_no_place_and_must_still_be_right() {
        assert_eq!(
            after(&[(5, [3, 30]), (PLACES, [1, 10])]),
            (1, String::new())
        );
        assert!(
            after(&[(5, [3, 30]), (PLACES, [1, 11])])
                .1
                .contains("was moved")
        );
    }

    #[test]
    fn one_wrong_wave_among_right_ones_is_named_and_a_lost_one_is_missed() {
        assert_eq!(
            after(&[(5, [3, 31]), (6, [1, 10])]).1,
            "wrong answers from SM 5"
        );
        assert_eq!(after(&[(5, [3, 30])]).1, "3 of 4 waves answered");
        assert_eq!(after(&[]).1, "0 of 4 waves answered");
    }
}
