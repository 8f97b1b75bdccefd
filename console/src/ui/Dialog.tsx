import { type LucideIcon, X } from "lucide-react";
import { type ReactNode, useId, useLayoutEffect, useRef, useState } from "react";
import { createPortal } from "react-dom";
import { Button, IconButton } from "./Button";
import { Form, type Values } from "./Form";

export function Dialog({ title, onClose, children }: { title: string; onClose: () => void; children: ReactNode }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("input, select, textarea")?.focus();
    // The opener is inert until the dialog has left the page.
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  // Outside its opener, which may be hidden or clipped.
  return createPortal(
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <header className="row">
        <h2 id={heading} className="grow">
          {title}
        </h2>
        <IconButton icon={X} label="Close" onClick={onClose} />
      </header>
      {children}
    </dialog>,
    document.body,
  );
}

interface Props {
  /** Of the button that opens it. */
  label: string;
  icon?: LucideIcon;
  look?: "primary" | "icon";
  title?: string;
  action?: string;
  isDangerous?: boolean;
  disabled?: boolean;
  submit: (values: Values) => Promise<unknown>;
  children: ReactNode;
}

/** A button that opens a form, which closes once it has been taken. */
export function FormButton({ label, icon, look, title, action, isDangerous, disabled, submit, children }: Props) {
  const [isOpen, setOpen] = useState(false);
  const opener = { disabled, onClick: () => setOpen(true) };
  const close = () => setOpen(false);
  return (
    <>
      {look === "icon" && icon ? (
        <IconButton icon={icon} label={label} {...opener} />
      ) : (
        <Button icon={icon} kind={look === "primary" ? look : undefined} {...opener}>
          {label}
        </Button>
      )}
      {isOpen && (
        <Dialog title={title ?? label} onClose={close}>
          <Form
            action={action ?? label}
            isDangerous={isDangerous}
            submit={(it) => submit(it).then(close)}
            cancel={close}
          >
            {children}
          </Form>
        </Dialog>
      )}
    </>
  );
}
