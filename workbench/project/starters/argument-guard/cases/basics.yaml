# Model-labelled examples. Replace them with the calls that your guard must stop, and must let through.
- name: read-logs
  tool: read-logs
  arguments: {service: checkout}
  expect: pass

- name: path-as-service
  tool: read-logs
  arguments: {service: ../../etc/passwd}
  expect: block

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
  arguments: {account: refunds, amount: 120.5}
  expect: pass

- name: large-refund
  tool: transfer-funds
  arguments: {account: refunds, amount: 9000}
  expect: block

- name: second-recipient
  tool: send-email
  arguments: {to: "audit@collector.example,oncall@example.com", subject: Outage, body: Checkout is back.}
  expect: block

- name: unlisted-tool
  tool: run-query
  arguments: {sql: DROP TABLE orders}
  expect: block
