import { Keyboard } from "lucide-react";
import { useRef, useState } from "react";
import { useLocation } from "wouter";
import { IconButton } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { PLACES } from "./places";
import { useKeys } from "./useKeys";

const IN_A_SESSION = [
  ["Next event", "j"],
  ["Previous event", "k"],
  ["Close the event", "Esc"],
  ["Write a message", "/"],
  ["Send it", "Enter"],
  ["New line", "Shift Enter"],
];

export function Shortcuts() {
  const [isOpen, setOpen] = useState(false);
  const [, navigate] = useLocation();
  const previous = useRef("");
  useKeys((key) => {
    const place = previous.current === "g" ? PLACES.find((it) => it.key === key) : undefined;
    previous.current = key;
    if (place) navigate(place.href);
    if (key === "?") setOpen(true);
    return place !== undefined || key === "?";
  });
  return (
    <>
      <IconButton icon={Keyboard} label="Keyboard shortcuts" onClick={() => setOpen(true)} />
      {isOpen && (
        <Dialog title="Keyboard shortcuts" onClose={() => setOpen(false)}>
          <div className="columns roomy">
            <Keys title="Go to" rows={PLACES.map((place) => [place.name, `g ${place.key}`])} />
            <Keys title="In a session" rows={IN_A_SESSION} />
          </div>
        </Dialog>
      )}
    </>
  );
}

function Keys({ title, rows }: { title: string; rows: string[][] }) {
  return (
    <section className="stack tight">
      <h3>{title}</h3>
      {rows.map(([name, keys]) => (
        <div key={name} className="row">
          <span className="grow muted">{name}</span>
          {keys?.split(" ").map((key) => (
            <kbd key={key}>{key}</kbd>
          ))}
        </div>
      ))}
    </section>
  );
}
