//! The reports of `reinsman eval` and `reinsman ablate`, which can only be read.

use reinsman_eval::{Report, stored_report};

use crate::{
    App,
    documents::{self, Shown, ShownWhole, Stored},
    http::{Id, Result, Table},
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut evals = table.section("evals", "/v1/evals");
    evals.get("list", "", documents::list::<Report>).about("List the reports of `eval` and `ablate`");
    evals.get("retrieve", "/{eval_id}", retrieve).about("Show a report with its trials");
}

impl ShownWhole for Report {}

async fn retrieve(app: App, Id(id): Id) -> Result<Shown<Report>> {
    let Stored { record, .. } = Stored::<Report>::find(&app, &id).await?;
    let document = stored_report(app.store(), &record).await?;
    Ok(Stored { record, document }.shown())
}
