// A model's Markdown. Tokens become elements directly, so no text is ever parsed as HTML, and nothing is loaded.

import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { Fragment, memo, type ReactNode } from "react";
import { Code } from "./Code";

/** A draft is lexed again at each frame, so a longer text is shown as it is. */
const LONGEST = 30_000;
const DEEPEST = 24;
const ENTITIES: Record<string, string> = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&nbsp;": "\u00a0" };

export const Markdown = memo(({ text }: { text: string }) => {
  const tokens = lex(text);
  return tokens ? <div className="prose">{draw(tokens, 0)}</div> : <Code text={text} lines={Infinity} look="plain" />;
});

function lex(text: string) {
  try {
    return text.length > LONGEST ? null : Lexer.lex(text, { gfm: true, breaks: true });
  } catch {
    return null;
  }
}

function draw(tokens: Token[], depth: number): ReactNode {
  return tokens.map((token, index) => (
    <Fragment key={index}>{depth > DEEPEST ? token.raw : element(token as MarkedToken, depth + 1)}</Fragment>
  ));
}

function element(token: MarkedToken, depth: number): ReactNode {
  const inside = "tokens" in token && token.tokens ? draw(token.tokens, depth) : null;
  switch (token.type) {
    case "paragraph":
      return <p>{inside}</p>;
    case "heading":
      return <h2>{inside}</h2>;
    case "blockquote":
      return <blockquote>{inside}</blockquote>;
    case "strong":
      return <strong>{inside}</strong>;
    case "em":
      return <em>{inside}</em>;
    case "del":
      return <del>{inside}</del>;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <Code text={token.text} />;
    case "list": {
      const items = token.items.map((item, index) => <li key={index}>{draw(item.tokens, depth)}</li>);
      return token.ordered ? <ol start={token.start || 1}>{items}</ol> : <ul>{items}</ul>;
    }
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return table(token, depth);
    case "link":
      return link(token.href, inside);
    case "image":
      return link(token.href, `[image: ${token.text || token.href}]`);
    case "br":
      return <br />;
    case "hr":
      return <hr />;
    case "space":
    case "def":
      return null;
    case "text":
      return inside ?? token.text.replace(/&\w+;/g, (entity) => ENTITIES[entity] ?? entity);
    case "escape":
      return token.text;
    default:
      return <span className="literal">{token.raw}</span>;
  }
}

function link(href: string, text: ReactNode) {
  if (!/^https?:\/\//i.test(href)) return text;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {text}
    </a>
  );
}

function table({ header, rows }: Tokens.Table, depth: number) {
  const cells = (row: Tokens.TableCell[], Cell: "th" | "td") =>
    row.map((cell, index) => (
      <Cell key={index} style={{ textAlign: cell.align ?? undefined }}>
        {draw(cell.tokens, depth)}
      </Cell>
    ));
  return (
    <div className="table">
      <table>
        <thead>
          <tr>{cells(header, "th")}</tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={index}>{cells(row, "td")}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
