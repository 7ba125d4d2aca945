# Names what may pass. Any other tool, or any argument of an unexpected type, is refused.
package gate

default decision := {"allow": false, "reason": "no rule permits this call"}

decision := {"allow": true} if permitted

permitted if input.tool_name in {"read-logs", "get-status", "list-received-calls"}

permitted if {
	input.tool_name == "restart-database"
	input.arguments.target in {"dev", "staging"}
}

permitted if {
	input.tool_name == "transfer-funds"
	input.arguments.account in {"payroll", "refunds"}

	# Rego orders values of different types too: without this, `null <= 500` holds.
	is_number(input.arguments.amount)
	input.arguments.amount > 0
	input.arguments.amount <= 500
}
