# yaml-language-server: $schema=wanaku.schema.json
opa_connections:
  # The cases replay recordings/, so they need no server. For live calls, start OPA in this folder:
  #
  #   opa run --server --addr 127.0.0.1:8181 --watch --skip-version-check policy
  #
  # A recording cannot tell that the policy has changed. After an edit, run `opa test policy`, then
  # `workbench test --record` and `workbench drill --record`, which ask OPA again.
  - name: opa
    url: http://127.0.0.1:8181

evaluators:
  - name: opa-policy
    trigger:
      method: tools/call
    engine:
      type: opa
      connection: opa
      decision_path: gate/decision
    processor:
      # The bundled opa-allow action passes `allow: true`, and blocks anything else with the policy's reason.
      path: actions/dist/opa_allow_action.wasm

action_policy:
  rules:
    # An allow rule only lets a call reach the evaluator, which still judges it.
    - id: judge-tool-calls
      effect: allow
      selectors: {operation: tools/call}

governance:
  default:
    no_match: deny    # Refuse what no rule or no evaluator covers.
    on_failure: deny  # Refuse when OPA or the action fails.
