use fastrand::Rng;
use reinsman_eval::{
    Ablation, Benefit, Finding, PartName, Trial, TrialResult, Verdict, leaner,
    stats::{self, Interval, Pairs},
};

use crate::trial;

const PARTS: [PartName; 4] = [PartName::Contract, PartName::Todos, PartName::Skills, PartName::Memory];

/// An ablation in which `run` gives the outcome and the tokens of a task with some parts off.
fn ablate(
    parts: &[PartName],
    tasks: usize,
    repeats: u32,
    mut run: impl FnMut(&[PartName], usize) -> (bool, f64),
) -> Vec<Finding> {
    let (ablation, mut trials) = (Ablation::new(parts.to_vec(), 0.1, 1), Vec::new());
    let mut add = |off: &[PartName], trials: &mut Vec<Trial>| {
        for (task, repeat) in (0..tasks).flat_map(|task| (1..=repeats).map(move |repeat| (task, repeat))) {
            let (passed, tokens) = run(off, task);
            trials.push(trial(off, task, repeat, passed, tokens));
        }
    };
    [&[][..]].into_iter().chain(parts.chunks(1)).for_each(|off| add(off, &mut trials));
    let findings = ablation.findings(&Vec::from_iter(&trials), tasks);
    let Some(together) = findings.get(parts.len()) else { return findings };
    add(&together.without, &mut trials);
    ablation.findings(&Vec::from_iter(&trials), tasks)
}

fn verdicts(findings: &[Finding]) -> Vec<Verdict> {
    findings.iter().map(|finding| finding.verdict).collect()
}

#[test]
fn on_noise_any_effect_is_claimed_at_most_one_time_in_twenty() {
    const ABLATIONS: u32 = 400;
    let mut dice = Rng::with_seed(1);
    for (tasks, repeats) in [(1, 12), (12, 1), (3, 4), (12, 10)] {
        let mut claims = 0;
        for _ in 0..ABLATIONS {
            let kinds = Vec::from_iter((0..tasks).map(|_| (dice.f64(), 1e3 + 1e4 * dice.f64())));
            // Token counts have a long tail.
            let findings = ablate(&PARTS, tasks, repeats, |_, task| {
                (dice.f64() < kinds[task].0, kinds[task].1 / (1.0 - dice.f64()).powf(0.4))
            });
            let claims_effect = |Finding { change, verdict, .. }: &Finding| {
                let mut intervals = [Some(change.pass_rate), change.tokens, change.cost, change.seconds]
                    .into_iter()
                    .flatten();
                matches!(verdict, Verdict::EarnsItsKeep { .. })
                    || intervals.any(|it| it.low > 0.0 || it.high < 0.0)
            };
            claims += u32::from(findings.iter().any(claims_effect));
        }
        println!("{tasks} tasks, {repeats} repeats: {claims} of {ABLATIONS}");
        assert!(claims <= ABLATIONS / 20);
    }
}

#[test]
fn a_part_worth_the_margin_is_seldom_called_dead_weight() {
    let mut dice = Rng::with_seed(2);
    for whole in [1.0, 0.6] {
        let mut is_dead = || {
            let run = |off: &[PartName], _| (dice.f64() < whole - 0.1 * off.len() as f64, 1.0);
            ablate(&PARTS[..1], 10, 20, run)[0].verdict == Verdict::DeadWeight
        };
        assert!((0..200).filter(|_| is_dead()).count() <= 10);
    }
}

#[test]
fn the_repeats_that_are_asked_for_suffice() {
    let run = |off: &[PartName], task| (off != [PartName::Skills] || task > 2, 1.0);
    let few = verdicts(&ablate(&[PartName::Todos, PartName::Skills], 12, 2, run));
    let [
        Verdict::TooFewRuns { repeats_needed: Some(dead) },
        Verdict::TooFewRuns { repeats_needed: Some(needed) },
    ] = few[..]
    else {
        panic!("{few:?}")
    };
    let verdict =
        |repeats, part: usize| ablate(&[PartName::Todos, PartName::Skills], 12, repeats, run)[part].verdict;
    assert_eq!(verdict(needed, 1), Verdict::EarnsItsKeep { by: Benefit::PassRate });
    assert_eq!(verdict(dead, 0), Verdict::DeadWeight);
    assert_ne!(verdict(dead - 1, 0), Verdict::DeadWeight);
}

#[test]
fn parts_that_stand_in_for_each_other_are_not_both_dropped() {
    let findings = ablate(&PARTS[..2], 10, 12, |off, _| {
        (off.len() < 2, if off == [PartName::Todos] { 5.0 } else { 9.0 })
    });
    let earns = Verdict::EarnsItsKeep { by: Benefit::PassRate };
    assert_eq!(verdicts(&findings), [Verdict::DeadWeight, Verdict::DeadWeight, earns]);
    assert_eq!(leaner(&findings), [PartName::Todos]);
    assert_eq!(leaner(&ablate(&PARTS, 10, 12, |_, _| (true, 1.0))), PARTS);
}

#[test]
fn a_part_that_saves_money_earns_its_keep() {
    let findings = ablate(&PARTS[..1], 10, 12, |off, task| (true, (task + 1 + off.len() * task) as f64));
    assert_eq!(verdicts(&findings), [Verdict::EarnsItsKeep { by: Benefit::Spending }]);
}

#[test]
fn a_model_that_fails_everything_shows_no_dead_weight() {
    assert_eq!(verdicts(&ablate(&PARTS[..1], 10, 50, |_, _| (false, 1.0))), [Verdict::SuiteTooHard]);
}

#[test]
fn a_run_that_could_not_be_judged_takes_its_partner_out() {
    let whole = [trial(&[], 0, 1, true, 1.0), trial(&[], 0, 2, true, 1.0)];
    let off = [
        trial(&PARTS[..1], 0, 1, true, 1.0),
        Trial { outcome: TrialResult::Error, ..trial(&PARTS[..1], 0, 2, false, 1.0) },
    ];
    let findings =
        Ablation::new(PARTS[..1].into(), 0.1, 1).findings(&Vec::from_iter(whole.iter().chain(&off)), 1);
    assert_eq!(findings[0].change.pairs, Pairs { pairs: 1, gained: 0, lost: 0 });
    assert_eq!(findings[0].score.pass_rate.unwrap().value, 1.0);
}

#[test]
fn repeats_that_agree_add_no_certainty() {
    let rate =
        |repeats| stats::pass_rate(&[1, 1, 1, 0, 1, 0].map(|passes| (passes * repeats, repeats))).unwrap();
    assert_eq!(rate(1), rate(100));
    assert!(stats::pass_rate(&[(50, 50); 10]).unwrap().low < 0.75);
    assert_eq!(stats::pass_rate(&[(0, 0)]), None);
}

#[test]
fn the_pass_rate_s_interval_covers_the_truth() {
    let mut dice = Rng::with_seed(3);
    // A task's own rate is a uniform number to this power, so the true rate is 1 / (1 + power).
    for (tasks, repeats, power) in [(12, 3, 1.0), (5, 20, 0.2), (30, 1, 4.0), (12, 10, 0.3), (12, 10, 8.0)] {
        let mut covers = || {
            let mut tally = || {
                let rate = dice.f64().powf(power);
                ((0..repeats).filter(|_| dice.f64() < rate).count() as u32, repeats)
            };
            let Interval { low, high, .. } =
                stats::pass_rate(&Vec::from_iter((0..tasks).map(|_| tally()))).unwrap();
            (low..=high).contains(&(1.0 / (1.0 + power)))
        };
        let covered = (0..1000).filter(|_| covers()).count();
        println!("{tasks} tasks, {repeats} repeats: {covered} of 1000");
        assert!(covered >= 930);
    }
}

#[test]
fn a_change_is_claimed_only_where_the_exact_test_would() {
    for (disagreeing, alpha) in (1..80).flat_map(|count| [(count, 0.05), (count, 0.001)]) {
        let (mut chance, mut tail) = (0.5f64.powi(disagreeing as i32), 0.0);
        for gained in 0..disagreeing / 2 {
            tail += chance;
            chance *= f64::from(disagreeing - gained) / f64::from(gained + 1);
            let change = Pairs { pairs: 100, gained, lost: disagreeing - gained }.change(alpha);
            assert!(change.high >= 0.0 || 2.0 * tail <= alpha, "{gained} of {disagreeing}");
            assert!(change.high < 0.0 || 2.0 * tail > alpha / 20.0, "{gained} of {disagreeing}");
        }
    }
}

#[test]
fn a_mean_s_interval_has_the_width_in_student_s_table() {
    for (count, alpha, quantile) in [(6, 0.05, 2.571), (12, 0.001, 4.437), (30, 0.01, 2.756)] {
        // Half are 1 and half are -1.
        let values = Vec::from_iter([1.0, -1.0].into_iter().cycle().take(count));
        let reach = stats::mean_difference(&values, alpha).unwrap().high;
        assert!((reach * (count as f64 - 1.0).sqrt() - quantile).abs() < 0.001, "{count} values");
    }
}
