import { KeyRound, Plus } from "lucide-react";
import { post } from "../api/client";
import { useList } from "../api/queries";
import type { WorkerKey } from "../api/types";
import { Ago } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { Input } from "../ui/Fields";
import { DeleteButton } from "../ui/Lifecycle";
import { Section } from "../ui/Page";
import { ShownOnce, showOnce } from "../ui/ShownOnce";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

export function WorkerKeys({ environment }: { environment: string }) {
  const path = `/environments/${environment}/keys`;
  const create = async ({ name }: { name: string }) =>
    showOnce(path, (await post<WorkerKey>(path, { name: name.trim() || null })).key);
  const columns: Column<WorkerKey>[] = [
    { name: "Key", cell: (it) => <Named name={it.name ?? "No name"} detail={<code>{it.id}</code>} /> },
    { name: "Created", isNumber: true, cell: (it) => <Ago at={it.created_at} /> },
    {
      name: "Actions",
      isNumber: true,
      cell: (it) => (
        <DeleteButton path={`${path}/${it.id}`} noun="key" name={it.name ?? it.id}>
          A worker that uses it is refused from now on.
        </DeleteButton>
      ),
    },
  ];
  const add = (
    <FormButton label="New key" action="Create key" icon={Plus} draft={path} initial={{ name: "" }} submit={create}>
      <Input label="Key's name" name="name" placeholder="Optional" />
    </FormButton>
  );
  const empty = <Empty icon={KeyRound} title="No keys yet" />;
  return (
    <div className="narrow">
      <Section title="Workers' keys" aside={add}>
        <ShownOnce path={path} noun="key" />
        <ListTable list={useList<WorkerKey>(path)} columns={columns} empty={empty} />
      </Section>
    </div>
  );
}
