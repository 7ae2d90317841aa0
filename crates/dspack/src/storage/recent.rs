//! A set of numbers in a table of fixed size, which forgets some to make room for others.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::Words;

/// A word stands for a group of so many neighbours: a bit for each, and the group's number above.
const GROUP: u64 = 32;

pub(super) struct Recent(Words);

impl Recent {
    pub(super) fn new(words: usize) -> Self {
        Self(Words::new(words))
    }

    /// The word for a number, the group as that word would hold it, and the number's bit.
    fn place(&self, number: u64) -> Option<(&AtomicU64, u64, u64)> {
        let group = u32::try_from(number / GROUP).ok()?;
        let words = self.0.all();
        let word = words.get((group as usize).checked_rem(words.len())?)?;
        Some((word, u64::from(group) << GROUP, 1 << (number % GROUP)))
    }

    pub(super) fn contains(&self, number: u64) -> bool {
        self.place(number).is_some_and(|(word, group, bit)| {
            word.load(Relaxed) & (u64::MAX << GROUP | bit) == group | bit
        })
    }

    /// Of two threads that write one word at once, one's number is forgotten.
    pub(super) fn insert(&self, number: u64) {
        if let Some((word, group, bit)) = self.place(number) {
            let old = word.load(Relaxed);
            let kept = if old >> GROUP == group >> GROUP { old } else { group };
            word.store(kept | bit, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_holds_the_latest_numbers_and_none_that_it_was_not_given() {
        let recent = super::Recent::new(1);
        assert!(!recent.contains(0));
        for number in (0..100_000).step_by(3) {
            recent.insert(number);
            assert!(recent.contains(number));
        }
        let held: Vec<u64> = (0..200_000).filter(|&number| recent.contains(number)).collect();
        assert!(held.iter().all(|number| number % 3 == 0 && (90_000..100_000).contains(number)));
        assert!(held.len() > 600);
        recent.insert(u64::MAX);
        assert!(!recent.contains(u64::MAX));
    }
}
