//! The vault and the egress proxy of reinsman.
