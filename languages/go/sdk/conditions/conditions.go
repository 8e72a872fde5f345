// Package conditions decides how the conditions of many sources merge into one status.
package conditions

import (
	"cmp"
	"slices"
	"time"

	"trimtab.dev/sdk"
)

// Request describes one rollup.
type Request struct {
	Context sdk.Context
	Rollup  sdk.Meta
	Sources []Source
	// Previous is what the rollup reports now.
	Previous []Condition
}

// Source is one source in the rollup's spec.
type Source struct {
	Name string
	// Level is the position in the rollup's spec. Lower is more important.
	Level    uint32
	Critical bool
	// Objects holds the objects that the source matched.
	Objects    []sdk.Meta
	Conditions []Condition
	// Changes holds the latest ten times that any of its conditions changed status, oldest first.
	Changes []time.Time
}

// Condition is a Kubernetes condition.
type Condition struct {
	Type    string
	Status  Status
	Reason  string
	Message string
	Since   time.Time
}

// Status is the status of a condition.
type Status string

// These are the statuses that Kubernetes allows.
const (
	True    Status = "True"
	False   Status = "False"
	Unknown Status = "Unknown"
)

// StatusOf returns True or False.
func StatusOf(holds bool) Status {
	if holds {
		return True
	}
	return False
}

// Answer is the decision.
type Answer struct {
	// Conditions holds one of each type, each valid as a Kubernetes condition.
	Conditions []Merged
	Why        sdk.Explanation
}

// Merged is a condition for the rollup to report. It has no time, because the host keeps that.
type Merged struct {
	Type    string
	Status  Status
	Reason  string
	Message string
}

// Report is a condition with the source that has it.
type Report struct {
	Source    Source
	Condition Condition
}

// Reports returns each source's condition of a type, with the most important source first.
func (r Request) Reports(conditionType string) []Report {
	var reports []Report
	for _, source := range r.Sources {
		for _, condition := range source.Conditions {
			if condition.Type == conditionType {
				reports = append(reports, Report{source, condition})
			}
		}
	}
	slices.SortStableFunc(reports, func(a, b Report) int {
		byLevel := cmp.Compare(a.Source.Level, b.Source.Level)
		return cmp.Or(byLevel, cmp.Compare(a.Source.Name, b.Source.Name))
	})
	return reports
}
