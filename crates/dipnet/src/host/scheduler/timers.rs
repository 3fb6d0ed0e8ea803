//! Things that are due at a time.

use std::collections::BTreeMap;

use crate::host::Seconds;

/// A time's bits, which sort as the time does, and a serial number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer(u64, u64);

impl Timer {
    pub fn due(self) -> Seconds {
        Seconds::from_bits(self.0)
    }
}

pub(super) struct Timers<T> {
    set: BTreeMap<Timer, T>,
    serial: u64,
}

impl<T> Timers<T> {
    pub fn new() -> Self {
        Self { set: BTreeMap::new(), serial: 0 }
    }

    pub fn set(&mut self, due: Seconds, value: T) -> Timer {
        self.serial += 1;
        let timer = Timer(due.to_bits(), self.serial);
        self.set.insert(timer, value);
        timer
    }

    pub fn cancel(&mut self, timer: Timer) {
        self.set.remove(&timer);
    }

    pub fn next(&self) -> Option<Seconds> {
        self.set.first_key_value().map(|(timer, _)| timer.due())
    }

    /// Takes out the earliest, if it is due.
    pub fn pop(&mut self, now: Seconds) -> Option<T> {
        self.set.first_entry().filter(|first| first.key().due() <= now).map(|first| first.remove())
    }

    /// Takes out every one that `chosen` picks.
    pub fn remove(&mut self, chosen: impl Fn(&T) -> bool) -> impl Iterator<Item = T> {
        self.set.extract_if(.., move |_, value| chosen(value)).map(|(_, value)| value)
    }
}
