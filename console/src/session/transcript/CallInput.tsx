import { Circle, CircleCheck, CircleDot, type LucideIcon } from "lucide-react";
import type { ToolUse } from "../../api/entries";
import { json } from "../../format";
import { Code } from "../../text/Code";
import { Diff } from "../../text/Diff";
import type { Call } from "../log/calls";
import type { Feed } from "../log/feed";
import { Overwrite } from "./Overwrite";

const TODO_ICONS = new Map<string, LucideIcon>([
  ["completed", CircleCheck],
  ["in_progress", CircleDot],
]);

/** Its name, unless it is a custom or an MCP tool, which may mean anything by it. */
export const builtin = (use: ToolUse) => (use.type === "agent.tool_use" || use.type === "tool.called" ? use.name : "");

interface Props {
  feed: Feed;
  call: Call;
  lines: number;
  /** All of the input is shown, as someone who must approve it needs. */
  isWhole?: boolean;
}

export function CallInput({ feed, call, lines, isWhole }: Props) {
  const { use } = call;
  const { file_path, ...others } = use.input;
  const fields = isWhole ? use.input : others;
  const rest = (...shown: string[]) => {
    const left = Object.entries(fields).filter(([name]) => !shown.includes(name));
    const text = left.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join("\n");
    return text && <Code text={text} lines={lines} look="output" />;
  };
  const { command, content, old_string: before, new_string: after, todos } = use.input;
  const tool = builtin(use);
  if (tool === "bash" && typeof command === "string") {
    return (
      <>
        <Code text={command} lines={lines} />
        {rest("command")}
      </>
    );
  }
  if (tool === "write" && typeof content === "string") {
    return (
      <>
        {rest("content")}
        <Overwrite {...{ feed, call, content, lines }} />
      </>
    );
  }
  if (tool === "edit" && typeof before === "string" && typeof after === "string") {
    return (
      <>
        {rest("old_string", "new_string")}
        <Diff {...{ before, after, lines }} />
      </>
    );
  }
  if (tool === "todo_write" && Array.isArray(todos) && todos.every(isTodo)) return <Todos todos={todos} />;
  return <Code text={json(use.input)} lines={lines} />;
}

type Todo = { content: string; status: string };

const isTodo = (item?: Partial<Todo>) => typeof item?.content === "string" && typeof item.status === "string";

function Todos({ todos }: { todos: Todo[] }) {
  return (
    <ul className="checklist padded">
      {todos.map((todo, index) => {
        const Icon = TODO_ICONS.get(todo.status) ?? Circle;
        return (
          <li key={index} className={todo.status === "completed" ? "good" : ""}>
            <Icon aria-label={todo.status} /> {todo.content}
          </li>
        );
      })}
    </ul>
  );
}
