//! Wakes reinsman's sessions and performs their effects.
