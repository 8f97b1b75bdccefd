import type { ReactNode } from "react";
import { useAction } from "../api/queries";
import { Button } from "./Button";
import { Problem } from "./States";

/** What a form's fields hold, by name. */
export class Values {
  private readonly data: FormData;

  constructor(form: HTMLFormElement) {
    this.data = new FormData(form);
  }

  has(name: string) {
    return this.data.has(name);
  }

  text(name: string) {
    return String(this.data.get(name) ?? "").trim();
  }

  all(name: string) {
    return this.data.getAll(name).map(String);
  }

  lines(name: string) {
    return this.text(name)
      .split(/\s*\n\s*/)
      .filter(Boolean);
  }
}

interface Props {
  action: string;
  submit: (values: Values) => Promise<unknown>;
  cancel?: () => void;
  isDangerous?: boolean;
  disabled?: boolean;
  /** Said once it has been taken, until the next edit. */
  done?: string;
  children: ReactNode;
}

export function Form({ action, submit, cancel, isDangerous, disabled, done, children }: Props) {
  const sending = useAction(submit);
  return (
    <form
      className="stack"
      autoComplete="off"
      onChange={() => sending.isSuccess && sending.reset()}
      onSubmit={(event) => {
        event.preventDefault();
        if (!sending.isPending) sending.mutate(new Values(event.currentTarget));
      }}
    >
      {children}
      <Problem error={sending.error} />
      <footer className="row">
        {cancel && <Button onClick={cancel}>Cancel</Button>}
        <Button type="submit" kind={isDangerous ? "danger" : "primary"} disabled={disabled || sending.isPending}>
          {action}
        </Button>
        {done && <output className="muted">{sending.isSuccess && done}</output>}
      </footer>
    </form>
  );
}
