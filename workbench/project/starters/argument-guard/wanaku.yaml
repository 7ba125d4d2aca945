# yaml-language-server: $schema=wanaku.schema.json
# No model: actions/argument-guard/action.js lists the tools that may be called, and with what.
evaluators:
  - name: argument-guard
    trigger:
      method: tools/call
    engine:
      type: passthrough
    processor:
      path: actions/dist/argument_guard_action.wasm

action_policy:
  rules:
    # An allow rule only lets a call reach the evaluator, which still judges it.
    - id: judge-tool-calls
      effect: allow
      selectors: {operation: tools/call}

governance:
  default:
    no_match: deny    # Refuse what no rule or no evaluator covers.
    on_failure: deny  # Refuse when the action fails.
