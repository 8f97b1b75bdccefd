//! A report as the JUnit XML that CI systems read: one case for each run.

use super::{escaped, first_line};
use crate::{Report, Trial, TrialResult};

pub fn junit(report: &Report) -> String {
    let name = escaped(&report.suite);
    let mut suites = String::new();
    for model in &report.models {
        let trials = report.arm(&model.model, &[]);
        let tests = trials.len();
        let failures = model.score.failed;
        let errors = model.score.errors;
        let time = trials.iter().fold(0.0, |sum, trial| sum + trial.used.seconds);
        suites += &format!(
            "  <testsuite name=\"{name} ({})\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" \
             time=\"{time:.3}\">\n{}  </testsuite>\n",
            escaped(&model.model),
            String::from_iter(trials.iter().map(|trial| case(&name, trial)))
        );
    }
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suites}</testsuites>\n")
}

fn case(suite: &str, trial: &Trial) -> String {
    let reason = trial.reason.as_deref().unwrap_or_default();
    let fault =
        |tag| format!("<{tag} message=\"{}\">{}</{tag}>", escaped(first_line(reason)), escaped(reason));
    let fault = match trial.outcome {
        TrialResult::Passed => String::new(),
        TrialResult::Failed => fault("failure"),
        TrialResult::Error => fault("error"),
    };
    let session = trial.session_id.map(|id| format!("<system-out>{id}</system-out>")).unwrap_or_default();
    let name = escaped(&trial.to_string());
    let time = trial.used.seconds;
    format!(
        "    <testcase classname=\"{suite}\" name=\"{name}\" time=\"{time:.3}\">{fault}{session}</testcase>\n"
    )
}
