//! The history of results. What needs a sandbox is tested through the `reinsman` crate.

#![allow(clippy::unwrap_used)]

use reinsman_protocol::Timestamp;
use reinsman_quality::history::{self, Group, Report, Run, Source};
use reinsman_store::SqliteStore;

fn run(task: &str, model: &str, score: f64, attempts: u32) -> Run {
    let (task, model) = (task.into(), model.into());
    Run {
        source: Source::Sprint,
        task,
        model,
        score,
        passed: score >= 9.5,
        attempts,
        cost: 0.25,
        first_tier: None,
    }
}

#[test]
fn runs_are_summed_up_by_task_and_model() {
    let runs = [run("a", "m", 2.0, 3), run("b", "m", 1.0, 1), run("a", "m", 10.0, 1), run("a", "n", 1.0, 1)];
    let groups = Report::of(&runs).groups;
    let expected = Group {
        task: "a".into(),
        model: "m".into(),
        source: Source::Sprint,
        runs: 2,
        pass_rate: 0.5,
        mean: 6.0,
        best: 10.0,
        worst: 2.0,
        trend: Some(8.0),
        mean_attempts: 2.0,
        cost: 0.5,
        scores: vec![2.0, 10.0],
    };
    assert_eq!(groups[0], expected);
    let others = Vec::from_iter(groups[1..].iter().map(|group| (&*group.task, &*group.model, group.trend)));
    assert_eq!(others, [("a", "n", None), ("b", "m", None)]);
}

#[test]
fn advice_needs_an_unbroken_streak_of_first_attempts_by_one_model() {
    let easy = |model, count| vec![run("a", model, 10.0, 1); count];
    let advice = |runs: &[Vec<Run>]| Report::of(&runs.concat()).advice;
    assert!(advice(&[easy("m", 4), easy("n", 4)]).is_empty());
    assert!(advice(&[easy("m", 9), vec![run("a", "m", 10.0, 2)], easy("m", 4)]).is_empty());
    let given = advice(&[vec![run("a", "m", 3.0, 5)], easy("m", 5), vec![run("a", "n", 3.0, 5)]]);
    assert!(matches!(&given[..], [only] if only.starts_with("m passed its last 5 sprints")), "{given:?}");
    let evals = vec![Run { source: Source::Eval, ..run("a", "m", 10.0, 1) }; 20];
    assert!(advice(&[evals[1..].to_vec()]).is_empty());
    assert!(advice(&[evals])[0].contains("reinsman ablate"));
}

#[test]
fn every_run_counts_once_and_reversing_time_reverses_the_trend() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..200 {
        let mut runs = Vec::from_iter((0..random.usize(..90)).map(|_| {
            run(["a", "b"][random.usize(..2)], ["m", "n"][random.usize(..2)], random.u8(..=10).into(), 1)
        }));
        let groups = Report::of(&runs).groups;
        assert_eq!(groups.iter().map(|group| group.runs).sum::<usize>(), runs.len());
        runs.reverse();
        for (group, reversed) in groups.iter().zip(Report::of(&runs).groups) {
            assert!((group.worst..=group.best).contains(&group.mean));
            assert_eq!(group.scores.len(), group.runs.min(20));
            assert_eq!(group.trend, reversed.trend.map(|trend| -trend));
        }
    }
}

#[tokio::test]
async fn a_run_that_is_recorded_again_replaces_itself() {
    let data = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(data.path()).unwrap();
    let (first, second, again) = (run("a", "m", 1.0, 1), run("b", "m", 2.0, 1), run("a", "m", 10.0, 2));
    for (run, id) in [(&first, 1), (&second, 2), (&again, 1)] {
        run.record(&store, id).await.unwrap();
    }
    assert_eq!(history::runs(&store, None).await.unwrap(), [again, second]);
    let tomorrow = Timestamp::from_micros(Timestamp::now().micros() + 86_400_000_000);
    assert_eq!(history::runs(&store, Some(tomorrow)).await.unwrap(), []);
}
