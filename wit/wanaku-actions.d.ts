// The world of evaluator.wit, as a JavaScript or TypeScript action built by `workbench build` sees it.
// To use it, name this file in a tsconfig.json, or start the action with: /// <reference path="..." />

declare module "wanaku:evaluator/types" {
  export interface EvaluationContext {
    /** The MCP method, such as "tools/call". */
    method: string;
    namespace: string;
    /** The tool or prompt name, or the resource URI. */
    toolName?: string;
    /** Strings arrive as they are; any other value arrives as compact JSON. */
    arguments: [string, string][];
    /** What the engine produced, whichever engine it is. */
    llmResult: string;
    conversationId?: string;
  }

  export interface ToolEntry {
    name: string;
    description: string;
    uri: string;
    toolType: string;
    namespace?: string;
  }

  export interface Message {
    role: string;
    content: string;
  }
}

declare module "wanaku:evaluator/registry" {
  import type { ToolEntry } from "wanaku:evaluator/types";

  /** Every tool, in every namespace. */
  export function listTools(): ToolEntry[];
  export function listToolsInNamespace(namespace: string): ToolEntry[];
  /** Looks in "default" first, then in the other namespaces by name. */
  export function getTool(name: string): ToolEntry | undefined;
  /** False if there is no such tool, or another server owns that name in the target. */
  export function copyToolToNamespace(toolName: string, targetNamespace: string): boolean;
}

declare module "wanaku:evaluator/conversation" {
  import type { Message } from "wanaku:evaluator/types";

  /** Oldest first; empty for an unknown or absent id. */
  export function getHistory(conversationId: string | undefined): Message[];
}

/** The action's decision. None of these calls stops the action, and making none means pass. */
declare module "wanaku:evaluator/response" {
  export function pass(): void;
  /** Refuse the request: JSON-RPC error -32001. */
  export function block(reason: string): void;
  /** Refuse because the input cannot be judged: JSON-RPC error -32002. */
  export function rejectMalformed(reason: string): void;
  /** Let the request through and record a warning. */
  export function warn(message: string): void;
  /** Answer tools/list with these tools only. */
  export function filterTools(toolNames: string[]): void;
  export function setMetadata(key: string, value: string): void;
}

declare module "wanaku:evaluator/validation" {
  /**
   * Checks text against the evaluator's result_schema. Without a schema, it always succeeds.
   *
   * Use the result in one of two ways; the build sees which, and refuses a mixture.
   * Read `tag` and `val`, and it never throws: `val` is the text, or what is wrong with it.
   * Use it as a string, and invalid text throws an Error whose `payload` says what is wrong.
   */
  export function verifyLlmResult(raw: string): string & { tag: "ok" | "err"; val: string };
}

declare module "wanaku:evaluator/log" {
  export function info(message: string): void;
  export function warn(message: string): void;
  export function error(message: string): void;
}
