/**
 * An AI agent with a sandbox, and a session that survives a crash.
 *
 *     const answer = await new Agent().run("Why does the test fail?");
 *
 * This package starts the `reinsman` binary and passes messages to it. It decides nothing about what an agent does.
 */

export { Agent, type AgentOptions, type Image, type TurnOptions, type UndoOptions } from "./agent.js";
export type { Schema } from "./schema.js";
export { type Tool, type ToolOptions, tool } from "./tool.js";
export * from "./values.js";
