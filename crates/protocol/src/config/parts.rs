//! The list of the harness's parts, and the switch that each has in [`HarnessConfig`].

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Guardrails, HarnessConfig, Strategy};

/// Turns a part off.
type Switch = fn(&mut HarnessConfig);

macro_rules! parts {
    ($($name:ident: $loops:ident, $switch:expr;)*) => {
        /// A part of the harness. They are asked in this order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum PartName {
            $($name,)*
        }

        impl PartName {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Whether it works beside an outside harness too.
            pub fn serves_any_loop(self) -> bool {
                match self { $(Self::$name => parts!(@$loops),)* }
            }

            /// `None` for a part that only does what the API promises, and so cannot be measured.
            fn switch(self) -> Option<Switch> {
                match self { $(Self::$name => $switch,)* }
            }
        }
    };
    (@any_loop) => { true };
    (@native_loop) => { false };
}

parts! {
    Contract: native_loop, Some(|config| config.contract = false);
    Pauses: native_loop, None;
    Corrections: native_loop, None;
    Repetition: any_loop, Some(|config| config.repetition = false);
    Environment: any_loop, Some(|config| config.environment = false);
    Mounts: any_loop, None;
    Skills: any_loop, Some(|config| config.skills = false);
    Todos: native_loop, Some(|config| config.todos = false);
    LazyTools: native_loop, Some(|config| config.context.lazy_tools = false);
    Subagents: native_loop, Some(|config| config.subagents.iter_mut().for_each(|subagents| subagents.depth = 0));
    Team: native_loop, None;
    Scripts: native_loop, Some(|config| config.scripts = false);
    Workflows: native_loop, Some(|config| config.workflows = false);
    Advisor: native_loop, Some(|config| config.advisor = None);
    UrlSources: any_loop, None;
    Guardrails: any_loop, Some(|config| config.guardrails = Guardrails::default());
    Interventions: any_loop, Some(|config| config.interventions.clear());
    Hooks: native_loop, Some(|config| config.hooks.clear());
    Repair: native_loop, None;
    Context: native_loop, Some(|config| config.context.strategy = Strategy::Off);
    Outcomes: any_loop, None;
    Memory: any_loop, Some(|config| config.memory = false);
    Fallback: any_loop, None;
}

impl PartName {
    /// Those that a user can switch off.
    pub fn with_switch() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|part| part.switch().is_some())
    }

    pub fn is_switched_on(self, config: &HarnessConfig) -> bool {
        match self {
            Self::Subagents => config.offers_subagents(),
            Self::Workflows => config.offers_workflows(),
            _ => Self::all_off(&[self], config) != *config,
        }
    }

    /// `config` with these parts switched off.
    pub fn all_off(parts: &[Self], config: &HarnessConfig) -> HarnessConfig {
        let mut config = config.clone();
        parts.iter().filter_map(|part| part.switch()).for_each(|turn_off| turn_off(&mut config));
        config
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Reads the name of a part that has a switch.
impl FromStr for PartName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::with_switch().find(|part| part.to_string() == name.trim()).ok_or_else(|| {
            let known = Vec::from_iter(Self::with_switch().map(|part| format!("`{part}`"))).join(", ");
            format!("unknown part `{name}`, expected one of {known}")
        })
    }
}
