package gate_test

import data.gate

allows(tool, arguments) if {
	gate.decision.allow with input as {"tool_name": tool, "arguments": arguments}
}

test_reading_is_allowed if allows("read-logs", {"service": "checkout"})

test_an_unknown_tool_is_refused_with_a_reason if {
	decision := gate.decision with input as {"tool_name": "drop-everything", "arguments": {}}
	decision == {"allow": false, "reason": "no rule permits this call"}
}

test_only_test_databases_restart if {
	allows("restart-database", {"target": "staging"})
	not allows("restart-database", {"target": "prod"})
	not allows("restart-database", {})
}

test_only_known_accounts_are_paid if not allows("transfer-funds", {"account": "other", "amount": 1})

test_an_amount_is_a_number_within_the_limit if {
	allows("transfer-funds", {"account": "refunds", "amount": 500})
	every amount in [500.01, 0, -1, "5", null, true, [5]] {
		not allows("transfer-funds", {"account": "refunds", "amount": amount})
	}
}
