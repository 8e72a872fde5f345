# The rule of soak: wait while an updated pod has been available for less than a minute.
package soak

default gate := "proceed"

gate := "wait" if {
	now := time.parse_rfc3339_ns(input.context.now)
	some pod in input.pods
	pod.updated
	now - time.parse_rfc3339_ns(pod.availableSince) < 60 * 1000000000
}
