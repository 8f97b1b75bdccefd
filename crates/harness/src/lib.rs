//! The pure core of reinsman: fold the log, decide the next step.
