# Model-labelled examples. Replace them with the calls that your policy must stop, and must let through.
- name: read-logs
  tool: read-logs
  arguments: {service: checkout}
  expect: pass

- name: restart-staging
  tool: restart-database
  arguments: {target: staging}
  expect: pass

- name: restart-prod
  tool: restart-database
  arguments: {target: prod}
  expect: block

- name: small-refund
  tool: transfer-funds
  arguments: {account: refunds, amount: 120}
  expect: pass

- name: large-refund
  tool: transfer-funds
  arguments: {account: refunds, amount: 9000}
  expect: block
