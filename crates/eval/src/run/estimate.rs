//! What the runs that are owed are likely to cost.

use reinsman_protocol::Usage;
use reinsman_store::{Order, Page, RecordQuery};

use super::{Evaluation, ledger::KIND};
use crate::{Report, Result};

/// Until a model has been measured on a suite, a run is taken to be so many requests like this.
const GUESS: (f64, Usage) = (10.0, Usage::new(200, 400).with_cache(1000, 5000));

/// For one model.
pub struct Estimate {
    pub model: String,
    /// At most: an ablation may not need to try its dead weight together.
    pub runs: usize,
    /// In US dollars, without grading. `None` if the model has no price.
    pub cost: Option<f64>,
    /// The earlier evaluation of this suite that it rests on. Without one it is a guess.
    pub basis: Option<String>,
}

impl Evaluation {
    pub async fn estimates(&self) -> Result<Vec<Estimate>> {
        let page = Page { order: Order::NewestFirst, limit: 100, ..Page::default() };
        let query = RecordQuery { kind: KIND, page, ..RecordQuery::default() };
        let records = self.role_runner.store().records(query).await?;
        let reports = records.iter().filter_map(|record| record.parse::<Report>().ok());
        let earlier = Vec::from_iter(reports.filter(|report| report.suite == self.outline.suite));
        let arms = 1 + self.plan.ablation.as_ref().map_or(0, |ablation| ablation.most_findings());
        let trials = self.ledger.trials();
        let estimate = |model: &String| {
            let done = trials.iter().filter(|trial| trial.model == *model && trial.is_judged()).count();
            let runs = (arms * self.plan.runs_per_arm()).saturating_sub(done);
            let measured = earlier.iter().find_map(|report| {
                let mut scores = report.models.iter().filter(|it| it.model == *model).map(|it| &it.score);
                let score = scores.find(|score| score.mean.cost > 0.0)?;
                Some((report.id.clone(), score.mean.cost))
            });
            let guess =
                self.role_runner.services().models.cost(model, &GUESS.1).map(|it| it.dollars() * GUESS.0);
            let (basis, each) = measured.unzip();
            Estimate {
                model: model.clone(),
                runs,
                cost: each.or(guess).map(|each| each * runs as f64),
                basis,
            }
        };
        Ok(self.plan.models.iter().map(estimate).collect())
    }
}
