import { type ReactNode, useState } from "react";
import { bytes, plural } from "../format";

/** Control characters, and those that hide text or turn it around. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: it is there to find them.
const UNSEEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]|\r(?!\n|$)/gu;
const CHARACTERS_A_LINE = 200;

/** Spells out what would let a command look like another. */
export function visible(text: string) {
  return text.replace(UNSEEN, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** For a program's output. In what is to be run or approved, the codes are spelled out. */
export function withoutColours(text: string) {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: each such code begins with one.
  return text.replace(/\x1b(\[[\d;:]*[mK]|\(B)/g, "");
}

/** Text as it is, cut to so many `lines` until the reader asks for all. */
export function Code({ text, lines = 200, look = "" }: { text: string; lines?: number; look?: string }) {
  const [isWhole, setWhole] = useState(false);
  const all = text.trimEnd();
  const head = all
    .slice(0, lines * CHARACTERS_A_LINE)
    .split("\n")
    .slice(0, lines)
    .join("\n");
  const isCut = !isWhole && head.length < all.length;
  const left = isCut ? all.slice(head.length).split("\n").length - 1 : 0;
  return (
    <div className={`code ${look}`}>
      <pre>{visible(isCut ? head : all)}</pre>
      {isCut && (
        <ShowAll onClick={() => setWhole(true)}>
          {left ? plural(left, "more line") : `${bytes(all.length - head.length)} more`}
        </ShowAll>
      )}
    </div>
  );
}

export function ShowAll({ onClick, children }: { onClick: () => void; children: ReactNode }) {
  return (
    <button type="button" className="show-all" onClick={onClick}>
      Show {children}
    </button>
  );
}
