// Package promotion decides which storage migrations start now, and which running ones rest.
package promotion

import (
	"time"

	"trimtab.dev/sdk"
)

// Request describes the migrations of the whole cluster.
type Request struct {
	Context sdk.Context
	// Migrations holds every unfinished one, and the latest finished one of each target.
	Migrations []Migration
}

// InPhase returns a new slice of the migrations that are in a phase.
func (r Request) InPhase(phase Phase) []Migration {
	var found []Migration
	for _, migration := range r.Migrations {
		if migration.Phase == phase {
			found = append(found, migration)
		}
	}
	return found
}

// Migration rewrites the stored objects of one resource.
type Migration struct {
	Meta sdk.Meta
	// Target is plural.group, or plural alone for the core group.
	Target     string
	Phase      Phase
	Priority   int32
	StartedAt  *time.Time
	FinishedAt *time.Time
}

// Phase says how far a migration has come.
type Phase string

// A migration is pending until it is promoted, and then runs until it succeeds or fails.
const (
	Pending   Phase = "pending"
	Running   Phase = "running"
	Succeeded Phase = "succeeded"
	Failed    Phase = "failed"
)

// Answer is the decision.
type Answer struct {
	// Promote names pending migrations: at most one per target, and none whose target has one running.
	Promote []string
	// Pause names running migrations, which rewrite nothing until an answer leaves them out.
	Pause []string
	Why   sdk.Explanation
}
