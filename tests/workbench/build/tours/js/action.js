// Calls every host function. The tours in the other languages do exactly the same.
import { getHistory } from "wanaku:evaluator/conversation";
import * as log from "wanaku:evaluator/log";
import * as registry from "wanaku:evaluator/registry";
import { block, filterTools, pass, rejectMalformed, setMetadata, warn } from "wanaku:evaluator/response";
import { verifyLlmResult } from "wanaku:evaluator/validation";
import { crash, show } from "./parts.js";

const WEB = { URL, URLSearchParams, TextDecoder, TextEncoder, structuredClone };

export function evaluate(ctx) {
  const text = ctx.llmResult;
  switch (ctx.toolName) {
    case undefined:
      return filterTools(registry.listToolsInNamespace(ctx.namespace).map((tool) => tool.name));
    case "context":
      for (const [key, value] of ctx.arguments) setMetadata(key, value);
      return warn(
        `${ctx.method} ${ctx.namespace} ${ctx.conversationId === undefined ? "-" : ctx.conversationId}`,
      );
    case "tools":
      return block(registry.listTools().map(show).join(","));
    case "tool": {
      const tool = registry.getTool(text);
      return block(tool === undefined ? "-" : show(tool));
    }
    case "copy":
      return registry.copyToolToNamespace(text, ctx.namespace) ? pass() : block("not copied");
    case "history":
      return block(
        getHistory(ctx.conversationId)
          .map(({ role, content }) => `${role}: ${content}`)
          .join(","),
      );
    case "verify": {
      const result = verifyLlmResult(text);
      return result.tag === "err" ? rejectMalformed(result.val) : warn(result.val);
    }
    case "log":
      log.info(text);
      log.warn(text);
      return log.error(text);
    case "crash":
      return crash(text);
    // The rest is for comparing the JavaScript engines.
    case "catch":
      try {
        return warn(verifyLlmResult(text));
      } catch (error) {
        return rejectMalformed(`${error.message}/${error.payload}`);
      }
    case "unread":
      return warn(verifyLlmResult(text).val);
    case "eval":
      return new Function("block", "WEB", text)(block, WEB);
  }
}
