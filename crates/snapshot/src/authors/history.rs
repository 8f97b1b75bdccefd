//! The versions of a path or a file that a worker saw.

use reinsman_hand::touches::State;

#[derive(Default)]
pub(super) struct History {
    has_begun: bool,
    /// How it first found it.
    first: Option<State>,
    /// How it left it, and then found it again.
    pauses: Vec<[State; 2]>,
    /// How it left it in the end, unless it is still at it.
    pub last: Option<State>,
    pub is_shared: bool,
    pub sets_mode: bool,
}

impl History {
    /// The worker may be writing from now on.
    pub(super) fn begin(&mut self, found: Option<State>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.first = found;
        }
        let pause = self.last.take().zip(found).filter(|(left, found)| left != found);
        self.pauses.extend(pause.map(<[State; 2]>::from));
    }

    pub(super) fn end(&mut self, left: State) {
        self.last = self.has_begun.then_some(left);
    }

    /// Someone else's changes, from a span's start to its end. Each is a state, and the one that followed it.
    pub(super) fn by_others(&self, [old, new]: [Option<State>; 2]) -> impl Iterator<Item = [State; 2]> {
        let ends = [old.zip(self.first), self.last.zip(new)].into_iter().flatten().map(<[State; 2]>::from);
        ends.chain(self.pauses.iter().copied()).filter(|pause| self.was_changed(*pause))
    }

    /// Whether someone else changed it between two moments, in which the worker did not write to it.
    fn was_changed(&self, [then, now]: [State; 2]) -> bool {
        let differs = (now.inode, now.size) != (then.inode, then.size)
            || now.modified > then.modified.max(then.changed)
            || (now.mode != then.mode && !self.sets_mode);
        // A snapshot takes a while, and may hold a later state than the list begins with.
        differs && (now.changed >= then.changed || !now.is_there())
    }
}
