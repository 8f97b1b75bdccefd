use reinsman_eval::{Ablation, ModelReport, PartName, Report, Score, Status, Trial, configuration, show};
use reinsman_protocol::{Agent, HarnessConfig};

use crate::trial;

/// Ten tasks, run twice, of which the first `passing` pass.
fn report(passing: usize) -> Report {
    let trials =
        Vec::from_iter((0..20).map(|run| trial(&[], run / 2, run as u32 % 2 + 1, run / 2 < passing, 1.0)));
    let score = Score::of(&Vec::from_iter(&trials));
    Report {
        status: Status::Finished,
        tasks: trials.iter().map(|trial| (trial.task.clone(), "same".into())).collect(),
        models: vec![ModelReport { model: "model".into(), score, findings: Vec::new(), leaner: Vec::new() }],
        trials,
        ..Report::default()
    }
}

#[test]
fn only_a_loss_beyond_chance_fails_against_a_baseline() {
    let against = |passing, baseline: &Report| {
        let mut report = report(passing);
        report.compare_with(baseline);
        (report.shortfall(None).is_some(), report.baseline.unwrap().moved.len())
    };
    let mut baseline = report(8);
    assert_eq!([10, 7, 4].map(|passing| against(passing, &baseline)), [(false, 2), (false, 1), (true, 4)]);
    baseline.tasks.extend((4..8).map(|task| (format!("task-{task}"), "other".into())));
    assert_eq!(against(4, &baseline), (false, 0));
}

#[test]
fn without_a_baseline_the_pass_rate_must_reach_the_threshold() {
    assert_eq!(
        [None, Some(0.71), Some(0.7)].map(|least| report(7).shortfall(least).is_some()),
        [true, true, false]
    );
    assert_eq!(report(10).shortfall(None), None);
}

#[test]
fn a_task_that_the_leaner_harness_always_fails_is_named() {
    let mut report = report(9);
    let lean = (0..20)
        .map(|run| trial(&[PartName::Skills], run / 2, run as u32 % 2 + 1, (2..18).contains(&run), 1.0));
    report.trials.extend(lean);
    report.ablation = Some(Ablation::new(vec![PartName::Skills], 0.5, 1));
    report.models[0].leaner = vec![PartName::Skills];
    assert!(show::text(&report).contains("never passed: task-0 (2/2 before)."));
}

#[test]
fn text_stays_text_in_html_and_xml() {
    let (mut report, markup) = (report(1), "<x a=\"'\">]]>&\x1b\0".to_owned());
    (report.suite, report.id, report.models[0].model) = (markup.clone(), markup.clone(), markup.clone());
    let [model, task, reason] = [(); 3].map(|()| markup.clone());
    report.trials = vec![Trial { model, task, reason: Some(reason), ..trial(&[], 0, 1, false, 1.0) }];
    for page in [show::html(&report), show::junit(&report)] {
        assert!(page.contains("&#60;x a=&#34;&#39;&#34;&#62;]]&#62;&#38;"));
        assert!(!page.contains("<x") && !page.contains(['\x1b', '\0']));
    }
}

#[test]
fn a_configuration_has_only_what_differs_from_the_whole_harness() {
    let mut agent = Agent::new("agent", "some/model");
    agent.harness = HarnessConfig::whole();
    agent.harness.limits.cost = Some(0.5);
    let written = configuration(&agent, &[PartName::Todos, PartName::Context, PartName::Subagents]);
    let wanted = "model = 'some/model'
        harness = { todos = false, limits.cost = 0.5, context.strategy = 'off', subagents.depth = 0 }";
    assert_eq!(written.parse::<toml::Table>().unwrap(), wanted.parse().unwrap());
}
