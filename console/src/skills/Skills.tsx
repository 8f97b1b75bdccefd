import { BookOpen, Plus } from "lucide-react";
import { useList } from "../api/queries";
import type { Skill } from "../api/types";
import { Ago } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { Input } from "../ui/Fields";
import { useCreate } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { BLANK, bodyOf, SkillFiles } from "./SkillFiles";

const COLUMNS: Column<Skill>[] = [
  { name: "Skill", cell: (it) => <Named name={it.display_name} detail={<code>{it.id}</code>} /> },
  { name: "Updated", isNumber: true, cell: (it) => <Ago at={it.updated_at} /> },
];

export function Skills() {
  const creating = useCreate("/skills", BLANK, bodyOf);
  const actions = (
    <FormButton label="New skill" action="Create skill" icon={Plus} look="primary" {...creating}>
      {({ from }) => (
        <>
          <SkillFiles from={from} />
          <Input label="Name" name="display_name" placeholder="The one in SKILL.md" />
        </>
      )}
    </FormButton>
  );
  const empty = (
    <Empty icon={BookOpen} title="No skills yet">
      <p>Upload one, and then choose it in an agent's form.</p>
    </Empty>
  );
  return (
    <Page title="Skills" about="Instructions and scripts that an agent opens when it needs them." actions={actions}>
      <ListTable list={useList<Skill>("/skills")} columns={COLUMNS} href={(it) => `/skills/${it.id}`} empty={empty} />
    </Page>
  );
}
