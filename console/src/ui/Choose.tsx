// Fields that choose among the objects of one of the API's lists.

import { type ComponentProps, use, useEffect } from "react";
import { Link } from "wouter";
import type { Params } from "../api/client";
import { useAll } from "../api/queries";
import { Check, Group, type Labelled, Select } from "./Fields";
import { FormContext } from "./Form";

export interface Choice {
  id: string;
  name?: string;
  display_name?: string;
  filename?: string;
}

export const nameOfChoice = (it: Choice) => it.name ?? it.display_name ?? it.filename ?? it.id;

type Props = Labelled & { name: string; list: string };

/** Its value is an id. It begins with the newest. `madeAt` is the page on which one is made. */
export function ChooseOne({
  list,
  params,
  madeAt,
  ...select
}: Props & ComponentProps<"select"> & { params?: Params; madeAt?: string }) {
  const { data, error } = useAll<Choice>(list, params);
  const form = use(FormContext);
  const chosen = form?.values[select.name] as string;
  const first = data?.[0]?.id;
  useEffect(() => {
    if (!chosen && first) form?.edit({ [select.name]: first });
  });
  const hint = data?.length === 0 && <Link href={madeAt ?? `${list}/new`}>There is none yet. Create one.</Link>;
  // It is there while the list loads, so that it can take the focus.
  const options = data ? namesOf(data, [chosen]) : { [chosen]: "Loading…" };
  return <Select required hint={hint} warning={error?.message} options={options} {...select} />;
}

/** Its value is a list of ids. */
export function ChooseSome({ list, ...group }: Props) {
  const { data } = useAll<Choice>(list);
  const chosen = use(FormContext)?.values[group.name] as string[];
  const names = Object.entries(data ? namesOf(data, chosen) : {});
  if (!names.length) return null;
  return (
    <Group {...group}>
      <div className="row wrap loose choices">
        {names.map(([id, name]) => (
          <Check key={id} name={group.name} value={id} label={name} />
        ))}
      </div>
    </Group>
  );
}

/** One that is chosen stays on offer though it has left the list, so that the form shows what it would send. */
function namesOf(items: Choice[], chosen: string[]) {
  const gone = chosen.filter((id) => id && !items.some((it) => it.id === id));
  return Object.fromEntries([
    ...gone.map((id) => [id, `Archived or deleted (${id})`] as const),
    ...items.map((it) => [it.id, nameOfChoice(it)] as const),
  ]);
}
