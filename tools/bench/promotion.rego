# The rule of oldest-first: for each target with nothing running, the earliest created, then the lowest name.
package promotion

busy contains migration.target if {
	some migration in input.migrations
	migration.phase == "running"
}

# Grouped in one pass. All times are in UTC, so they compare as text.
waiting[migration.target] contains [migration.meta.created, migration.meta.name] if {
	some migration in input.migrations
	migration.phase == "pending"
}

promote := sort([min(queue)[1] |
	some target, queue in waiting
	not busy[target]
])
