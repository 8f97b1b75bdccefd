import { FlaskConical } from "lucide-react";
import type { ModelReport, Report } from "../api/quality";
import { LIVE, useList } from "../api/queries";
import { Range } from "../charts/Range";
import { dollars, lastName, percent } from "../format";
import { Ago, Badge, Status } from "../ui/Badge";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

export function PassRate({ of: { pass_rate } }: { of: ModelReport }) {
  return pass_rate ? <Range interval={pass_rate} scale={[0, 1]} show={percent} /> : <p>No run was judged</p>;
}

const COLUMNS: Column<Report>[] = [
  {
    name: "Suite",
    cell: ({ suite, models, ablation }) => (
      <Named
        name={lastName(suite)}
        detail={models.map((it) => it.model).join(", ")}
        badge={ablation && <Badge>Ablation</Badge>}
      />
    ),
  },
  { name: "Pass rate", cell: (it) => it.models.map((model) => <PassRate key={model.model} of={model} />) },
  { name: "Status", isMinor: true, cell: (it) => <Status of={it.status} /> },
  { name: "Spent", isNumber: true, isMinor: true, cell: (it) => dollars(it.spent) },
  { name: "Begun", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.created_at} /> },
];

export function Evals() {
  const empty = (
    <Empty icon={FlaskConical} title="No evals yet">
      <p>Run an eval or an ablation with this server's data directory, and it shows here.</p>
      <code>reinsman eval suites/starter</code>
    </Empty>
  );
  return (
    <Page title="Evals" about="How often an agent passes a suite, and which parts of the harness it needs.">
      <ListTable
        list={useList<Report>("/evals", {}, LIVE)}
        columns={COLUMNS}
        href={(it) => `/evals/${it.id}`}
        empty={empty}
      />
    </Page>
  );
}
