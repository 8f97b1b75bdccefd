import { Download, Upload } from "lucide-react";
import { download, post } from "../api/client";
import { LIVE, useAction, useGet, useList } from "../api/queries";
import type { Agent, Skill, SkillVersion } from "../api/types";
import { Ago, Badge } from "../ui/Badge";
import { IconButton } from "../ui/Button";
import { Dependents } from "../ui/Dependents";
import { FormButton } from "../ui/Dialog";
import { DeleteButton } from "../ui/Lifecycle";
import { Id, Page } from "../ui/Page";
import { Loaded, Problem } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { BLANK, bodyOf, SkillFiles } from "./SkillFiles";

export function SkillPage({ id }: { id: string }) {
  return <Loaded query={useGet<Skill>(`/skills/${id}`, {}, LIVE)}>{(skill) => <View skill={skill} />}</Loaded>;
}

function View({ skill: { id, display_name, latest_version_id } }: { skill: Skill }) {
  const path = `/skills/${id}`;
  const versions = useList<SkillVersion>(`${path}/versions`, {}, LIVE);
  const saving = useAction((it: SkillVersion) => download(`${path}/versions/${it.id}/content`, {}, `${it.name}.zip`));
  const columns: Column<SkillVersion>[] = [
    {
      name: "Version",
      cell: (it) => (
        <Named
          name={it.name}
          detail={<code>{it.id}</code>}
          badge={it.id === latest_version_id && <Badge>Latest</Badge>}
        />
      ),
    },
    { name: "Description", isMinor: true, cell: (it) => it.description },
    { name: "Added", isNumber: true, cell: (it) => <Ago at={it.created_at} /> },
    {
      name: "Actions",
      isNumber: true,
      cell: (it) => (
        <>
          <IconButton icon={Download} label="Download" onClick={() => saving.mutate(it)} />
          {versions.data?.length !== 1 && (
            <DeleteButton
              path={`${path}/versions/${it.id}`}
              noun="version"
              name={it.id}
              warning={<Users skill={id} version={it.id} />}
            >
              The version is erased.
            </DeleteButton>
          )}
        </>
      ),
    },
  ];
  const actions = (
    <>
      <DeleteButton path={path} noun="skill" name={display_name} goTo="/skills" warning={<Users skill={id} />}>
        The skill and all its versions are erased.
      </DeleteButton>
      <FormButton
        label="New version"
        action="Upload"
        icon={Upload}
        look="primary"
        initial={BLANK}
        submit={(values) => post(`${path}/versions`, bodyOf(values))}
      >
        {({ from }) => <SkillFiles from={from} />}
      </FormButton>
    </>
  );
  return (
    <Page title={display_name} about={<Id id={id} />} actions={actions}>
      <Problem error={saving.error} />
      <ListTable list={versions} columns={columns} empty={null} />
    </Page>
  );
}

function Users({ skill, version }: { skill: string; version?: string }) {
  const uses = (agent: Agent) =>
    agent.skills.some((it) => it.skill_id === skill && (!version || it.version === version));
  return (
    <Dependents path="/agents" depends={uses}>
      These agents use it, and can start no session until you change them:
    </Dependents>
  );
}
