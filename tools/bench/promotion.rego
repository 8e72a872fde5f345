# The rule of oldest-first: for each target with nothing running, the earliest created, then the lowest name.
# One sort is the fastest form that we found. All times are in UTC, so they compare as text.
package promotion

promote := names if {
	busy := {m.target | m := input.migrations[_]; m.phase == "running"}
	queue := sort([[m.target, m.meta.created, m.meta.name] |
		m := input.migrations[_]
		m.phase == "pending"
		not busy[m.target]
	])
	before := array.concat([[""]], queue)
	names := sort([queue[i][2] | queue[i][0] != before[i][0]])
}
