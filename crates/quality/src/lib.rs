//! Sprints, outcomes and their history for reinsman.
