import { type LucideIcon, X } from "lucide-react";
import { type ReactNode, useId, useLayoutEffect, useRef, useState } from "react";
import { createPortal } from "react-dom";
import { Button, IconButton } from "./Button";
import { Form, type FormProps } from "./Form";

export function Dialog({ title, onClose, children }: { title: string; onClose: () => void; children: ReactNode }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>(":is(input, select, textarea):enabled")?.focus();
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

interface Props<T> extends Omit<FormProps<T>, "action" | "close"> {
  /** Of the button that opens it. */
  label: string;
  icon?: LucideIcon;
  look?: "primary" | "icon";
  title?: string;
  action?: string;
}

/** A button that opens a form, which closes once it has been taken. Cancel ends its draft, and Escape keeps it. */
export function FormButton<T extends object>({ label, icon, look, title, action, disabled, ...form }: Props<T>) {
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
          <Form {...form} action={action ?? label} close={close} />
        </Dialog>
      )}
    </>
  );
}
