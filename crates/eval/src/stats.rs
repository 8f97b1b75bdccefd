//! Estimates with their intervals. `alpha` is the chance that an interval may miss the truth.

use distrs::{Normal, StudentsT};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `alpha` of a whole report.
pub(crate) const ALPHA: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// The mean of the tasks' pass rates, from each one's passes and runs, with the range for tasks like these.
///
/// Repeats of a task tend to agree, so they count for less than as many tasks: Wilson's interval is given
/// the number of independent runs that would have had the same variance.
pub fn pass_rate(tasks: &[(u32, u32)]) -> Option<Interval> {
    let tried = Vec::from_iter(tasks.iter().filter(|(_, runs)| *runs > 0));
    let rates = Vec::from_iter(tried.iter().map(|(passes, runs)| f64::from(*passes) / f64::from(*runs)));
    let value = mean(&rates)?;
    if rates.len() < 2 {
        return Some(Interval { value, low: 0.0, high: 1.0 });
    }
    let fewest = rates.len() as f64;
    let most = tried.iter().map(|(_, runs)| f64::from(*runs)).sum();
    // This is 1 if a task's repeats always agree. If all runs do it is not a number, which `max` passes over.
    let agreement = fewest * variance_of_mean(&rates, value) / (value * (1.0 - value));
    // A few tasks often lack the odd one out, so two are imagined whose repeats all agree.
    let agreement = ((fewest - 1.0) * agreement + 2.0) / (fewest + 1.0);
    let runs = (fewest / agreement).max(fewest).min(most);
    let spread = t_quantile(ALPHA, rates.len()).powi(2) / runs;
    let reach = (spread * value * (1.0 - value) + spread * spread / 4.0).sqrt();
    let bound = |reach: f64| (value + spread / 2.0 + reach) / (1.0 + spread);
    Some(Interval { value, low: bound(-reach).clamp(0.0, value), high: bound(reach).clamp(value, 1.0) })
}

/// Pairs of runs of the same task under two conditions, and those of them that disagree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pairs {
    pub pairs: u32,
    /// Passed only under the second.
    pub gained: u32,
    /// Passed only under the first.
    pub lost: u32,
}

impl Pairs {
    /// The change in pass rate: Tango's score interval, corrected for continuity. It leaves out zero just
    /// when McNemar's test rejects, and has a width even if no pair disagrees.
    pub fn change(self, alpha: f64) -> Interval {
        self.scaled(1.0, z_quantile(alpha))
    }

    /// What `change` would be with `scale` times the pairs, disagreeing as often, even with some bad luck.
    pub(crate) fn forecast(self, scale: f64, alpha: f64) -> Interval {
        const POWER: f64 = 0.8;
        let luck = if self.gained + self.lost == 0 { 0.0 } else { Normal::ppf(POWER, 0.0, 1.0) };
        self.scaled(scale, z_quantile(alpha) + luck)
    }

    fn scaled(self, scale: f64, z: f64) -> Interval {
        if self.pairs == 0 {
            return Interval { value: 0.0, low: -1.0, high: 1.0 };
        }
        let [pairs, gained, lost] =
            [self.pairs, self.gained, self.lost].map(|count| f64::from(count) * scale);
        let is_plausible = |change: f64| {
            let linear = (2.0 * pairs - gained + lost) * change - gained - lost;
            let root = (linear * linear + 8.0 * pairs * lost * change * (1.0 - change)).max(0.0).sqrt();
            let likeliest_loss = (root - linear) / (4.0 * pairs);
            let variance = pairs * (2.0 * likeliest_loss + change * (1.0 - change));
            (gained - lost - pairs * change).abs() - 1.0 <= z * variance.max(0.0).sqrt()
        };
        let value = (gained - lost) / pairs;
        let edge = |mut outside: f64| {
            let mut inside = value;
            for _ in 0..40 {
                let middle = inside.midpoint(outside);
                *(if is_plausible(middle) { &mut inside } else { &mut outside }) = middle;
            }
            outside
        };
        Interval { value, low: edge(-1.0), high: edge(1.0) }
    }
}

/// The mean of paired differences, by Student's t. `None` for so few that they could all have one sign by chance.
pub fn mean_difference(differences: &[f64], alpha: f64) -> Option<Interval> {
    let value = mean(differences).filter(|_| differences.len() as f64 >= (2.0 / alpha).log2())?;
    let reach = t_quantile(alpha, differences.len()) * variance_of_mean(differences, value).sqrt();
    Some(Interval { value, low: value - reach, high: value + reach })
}

pub(crate) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn variance_of_mean(values: &[f64], mean: f64) -> f64 {
    let count = values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count
}

fn z_quantile(alpha: f64) -> f64 {
    Normal::ppf(1.0 - alpha / 2.0, 0.0, 1.0)
}

fn t_quantile(alpha: f64, count: usize) -> f64 {
    StudentsT::ppf(1.0 - alpha / 2.0, count as f64 - 1.0)
}
