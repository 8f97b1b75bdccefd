import type { ReactNode } from "react";
import type { Block } from "../api/entries";

/** Not SVG, which is a document. */
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;

/** A message's or a result's content. A picture is shown only if the log itself holds it. */
export function Blocks({ content, text }: { content: Block[]; text: (text: string) => ReactNode }) {
  return content.map((block, index) => (
    <div key={index}>{block.text === undefined ? media(block) : text(block.text)}</div>
  ));
}

function media({ type, title, source }: Block) {
  const { media_type = "", data, url } = typeof source === "object" ? source : { url: source };
  if (type === "image" && data && PICTURE.test(media_type)) {
    return <img className="picture" src={`data:${media_type};base64,${data}`} alt="Attached" />;
  }
  return <p className="attachment">{[type.replace("_", " "), title, url ?? media_type].filter(Boolean).join(" · ")}</p>;
}
