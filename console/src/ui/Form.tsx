// The one way to write. A button calls `post` or `remove` inside `useAction`, and a form does so through this.

import { createContext, type ReactNode, useEffect, useRef } from "react";
import { changes } from "../api/changes";
import { get, post } from "../api/client";
import { cache, useAction } from "../api/queries";
import type { Json } from "../api/types";
import { outline } from "../format";
import { Diff } from "../text/Diff";
import { Button } from "./Button";
import { useEdits } from "./edits";
import { checkControls, controlNamed, Fault, faultOf, labelOf } from "./faults";
import { Problem } from "./States";

export interface FormProps<T> {
  action: string;
  /** The name of its draft. Without one, what is typed ends with the form. */
  draft?: string;
  /** What its fields hold until they are edited, by their `name`. */
  initial?: T;
  /** For a form that edits: what is saved now, read just before it is sent. */
  reread?: () => Promise<T>;
  /** `values` are `saved` with the edits laid over them. It may throw a `Fault`. */
  submit: (values: T, saved: T) => Promise<unknown>;
  /** Called on Cancel, and once it has been taken. */
  close?: () => void;
  isDangerous?: boolean;
  disabled?: boolean;
  children: ReactNode | ((values: T, edit: (fields: Partial<T>) => void) => ReactNode);
}

interface Bound {
  values: Json;
  edit: (fields: Json, isSecret?: boolean) => void;
  fault?: Fault;
}

/** What a field with a `name` reads and writes. */
export const FormContext = createContext<Bound | undefined>(undefined);

/** The props of a form that edits the object at `path`, and sends only what was edited. See `changes`. */
export function editing<Item, T>(
  path: string,
  item: Item,
  fieldsOf: (item: Item) => T,
  bodyOf: (fields: T) => Json,
  patches?: string[],
) {
  return {
    draft: path,
    initial: fieldsOf(item),
    reread: async () => fieldsOf(await get<Item>(path)),
    submit: (values: T, saved: T) => post(path, changes(bodyOf(saved), bodyOf(values), patches)),
  };
}

export function Form<T extends object>(props: FormProps<T>) {
  const { action, initial = {} as T, reread, submit, close, isDangerous, disabled, children } = props;
  const element = useRef<HTMLFormElement>(null);
  const draft = useEdits(props.draft, initial);
  const sending = useAction(async (form: HTMLFormElement) => {
    try {
      checkControls(form);
      const saved = (await reread?.()) ?? initial;
      if (reread && draft.conflicts(saved).length) throw new Fault("Nothing was saved. Choose whose change to keep.");
      await submit(draft.over(saved), saved);
    } catch (error) {
      throw faultOf(error as Error, form);
    }
    // An edit ends only once the page shows what replaces it, and what was typed meanwhile stays.
    if (reread) await cache.invalidateQueries();
    if (reread && !close) draft.settle(await reread().catch(() => draft.values), draft.values);
    else draft.discard();
    close?.();
  });
  const fault = (sending.error as Fault | null) ?? undefined;
  useEffect(() => {
    const control = controlNamed(element.current, fault?.field);
    control?.closest("details")?.setAttribute("open", "");
    control?.focus();
  }, [fault]);

  const revise = (change: () => void) => {
    change();
    if (!sending.isPending) sending.reset();
  };
  const isLocked = sending.isPending && (!reread || !!close);
  const edit = (fields: Partial<T>, isSecret?: boolean) => isLocked || revise(() => draft.edit(fields, isSecret));
  // The button that does this leaves the page, and hands on the focus.
  const resolve = (change: () => void) => {
    revise(change);
    element.current?.querySelector<HTMLElement>("[type=submit]")?.focus();
  };
  const cancel = () => {
    resolve(draft.discard);
    close?.();
  };
  const conflicts = reread && !sending.isPending ? draft.conflicts(initial) : [];
  const pick = (from: T) => Object.fromEntries(conflicts.map((name) => [name, (from as Json)[name]])) as Partial<T>;
  const shown = (from: T) =>
    conflicts.map((name) => `${labelOf(element.current, name)}:${outline((from as Json)[name], "  ")}`).join("\n");
  return (
    <form
      ref={element}
      className="stack"
      autoComplete="off"
      noValidate
      onKeyDown={(event) => event.key === "Enter" && event.repeat && isInput(event.target) && event.preventDefault()}
      onSubmit={(event) => {
        event.preventDefault();
        // A dialog's form may be drawn from within another form.
        event.stopPropagation();
        sending.mutate(event.currentTarget);
      }}
    >
      <FormContext value={{ values: draft.values as Json, edit: edit as Bound["edit"], fault }}>
        {typeof children === "function" ? children(draft.values, edit) : children}
      </FormContext>
      {conflicts.length > 0 && (
        <section className="pane" aria-label="Conflict">
          <header className="row wrap note warn">
            <span className="grow">Someone else has changed this too. Theirs is marked − and yours +.</span>
            <Button onClick={() => resolve(() => draft.edit(pick(initial)))}>Take theirs</Button>
            <Button onClick={() => resolve(() => draft.settle(initial))}>Keep mine</Button>
          </header>
          <Diff before={shown(initial)} after={shown(draft.values)} />
        </section>
      )}
      {!fault?.field && <Problem error={fault} />}
      <footer className="row wrap">
        {close && <Button onClick={cancel}>Cancel</Button>}
        <Button type="submit" kind={isDangerous ? "danger" : "primary"} disabled={disabled} isBusy={sending.isPending}>
          {action}
        </Button>
        {!close && props.draft && draft.isChanged && <Button onClick={cancel}>Discard changes</Button>}
        {!close && reread && <output className="muted">{sending.isSuccess && !draft.isChanged && "Saved."}</output>}
      </footer>
    </form>
  );
}

const isInput = (target: EventTarget) => target instanceof HTMLInputElement;
