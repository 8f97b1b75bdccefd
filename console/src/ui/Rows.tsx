import { Plus, X } from "lucide-react";
import { type ReactNode, use, useRef } from "react";
import { flushSync } from "react-dom";
import type { Json } from "../api/types";
import { Button, IconButton } from "./Button";
import { Group, type Labelled } from "./Fields";
import { FormContext } from "./Form";

interface Props<Row> extends Labelled {
  name: string;
  /** What makes a new row, by the label of its button. */
  adds: Record<string, () => Row>;
  /** `at` gives the `name` for a field of the row, such as `resources[2].url`. */
  children: (at: (field: string) => string, row: Row, rows: Row[]) => ReactNode;
}

/** Its value is a list of objects, each with a row of fields. */
export function Rows<Row extends object>({ adds, children, ...group }: Props<Row>) {
  const form = use(FormContext);
  const list = useRef<HTMLDivElement>(null);
  if (!form) return null;
  const rows = form.values[group.name] as Row[];
  const change = (next: Row[], focus: string) => {
    flushSync(() => form.edit({ [group.name]: next }));
    list.current?.querySelector<HTMLElement>(focus)?.focus();
  };
  const draw = (row: Row, index: number) => {
    const at = (field: string) => `${group.name}[${index}].${field}`;
    const own = Object.fromEntries(Object.entries(row).map(([field, value]) => [at(field), value]));
    const edit = (fields: Json, isSecret?: boolean) => {
      const field = Object.keys(row).find((it) => at(it) in fields);
      form.edit(field ? { [group.name]: rows.with(index, { ...row, [field]: fields[at(field)] }) } : fields, isSecret);
    };
    const label = `${group.label}, row ${index + 1}`;
    return (
      <fieldset key={index} aria-label={label}>
        <div className="grow">
          <FormContext value={{ ...form, values: { ...form.values, ...own }, edit }}>
            {children(at, row, rows)}
          </FormContext>
        </div>
        <IconButton
          icon={X}
          label={`Remove ${label}`}
          onClick={() => change(rows.toSpliced(index, 1), ".row button")}
        />
      </fieldset>
    );
  };
  return (
    <Group {...group}>
      <div ref={list} className="rows stack tight">
        {rows.map(draw)}
        <div className="row wrap">
          {Object.entries(adds).map(([label, make]) => (
            <Button
              key={label}
              icon={Plus}
              onClick={() => change([...rows, make()], ":scope > fieldset:last-of-type :is(input, select)")}
            >
              {label}
            </Button>
          ))}
        </div>
      </div>
    </Group>
  );
}
