//! One launch's data, and what every wave must answer.

use crate::suite::harness::mix;

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub seed: u32,
    pub rounds: u32,
    pub lanes: u32,
}

#[derive(Debug)]
pub struct Reference {
    /// What `work` reads, if it reads anything.
    pub input: Vec<u8>,
    /// The sum of the lanes' answers.
    pub answer: u32,
}

/// As `Chain` in `wave.hip`.
#[derive(Debug)]
pub struct Chain(pub u32);

impl Chain {
    pub fn next(&mut self) -> u32 {
        self.0 = mix(self.0);
        self.0
    }

    pub fn fold(&mut self, results: impl IntoIterator<Item = u32>) {
        for result in results {
            self.0 = mix(self.0 ^ result);
        }
    }
}

impl Trial {
    /// For work that is given a lane's chain and the wave's, and leaves its answer in the first.
    pub fn each_lane(self, work: impl Fn(&mut Chain, &mut Chain)) -> Reference {
        let answers = (0..self.lanes).map(|lane| {
            let mut chain = Chain(self.seed.wrapping_add(lane));
            work(&mut chain, &mut Chain(!self.seed));
            chain.0
        });
        Reference {
            input: Vec::new(),
            answer: answers.fold(0, u32::wrapping_add),
        }
    }

    /// For such work that does the same in each round.
    pub fn each_round(self, round: fn(&mut Chain, &mut Chain)) -> Reference {
        self.each_lane(|lane, wave| (0..self.rounds).for_each(|_| round(lane, wave)))
    }
}
