# yaml-language-server: $schema=wanaku.schema.json
opa_connections:
  # This address is on loopback, so the Rego under policy/ answers: the workbench starts an OPA of its
  # own for it, on a free port. Name another host to ask a server that somebody else runs.
  #
  # While the Rego is unchanged, the cases replay recordings/ and need no OPA. After an edit they ask it.
  # `workbench test --record` and `workbench drill --record` keep its new decisions.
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
