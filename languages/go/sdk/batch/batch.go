// Package batch decides how far each batch of a rollout reaches, and whether the next may start.
package batch

import (
	"time"

	"trimtab.dev/sdk"
)

// Request describes one rollout.
type Request struct {
	Context sdk.Context
	// Rollout is the BatchRollout, and Workload is its StatefulSet or DaemonSet.
	Rollout  sdk.Meta
	Workload sdk.Meta
	// Images maps container names to images in the template that is going out.
	Images map[string]string
	// PreviousImages does so for the template that it replaces.
	PreviousImages map[string]string
	StartedAt      time.Time
	Replicas       uint32
	// Batches holds the increments that the user wrote. It is empty if the plan gives a count, or nothing.
	Batches    []Size
	NumBatches *uint32
	// Released is how many pods may update so far. It never falls within one revision.
	Released   uint32
	ReleasedAt *time.Time
	Pods       []Pod
}

// Size is the size of one batch in a rollout's plan.
type Size struct {
	Unit Unit
	// Value is 0 if the unit is Rest.
	Value uint32
}

// Unit says what a [Size] counts.
type Unit string

const (
	// Pods counts pods.
	Pods Unit = "pods"
	// Percent counts hundredths of the replicas.
	Percent Unit = "percent"
	// Rest is whatever the earlier batches leave.
	Rest Unit = "rest"
)

// Pod is one pod of the workload.
type Pod struct {
	// Index is 0 for the lowest ordinal. Under a partition, Kubernetes updates from the highest down.
	Index   uint32
	Labels  map[string]string
	Node    string
	Zone    string
	Updated bool
	// AvailableSince is nil while the pod is unavailable.
	AvailableSince *time.Time
	Restarts       uint32
	// WaitingReason is a reason such as CrashLoopBackOff.
	WaitingReason *string
}

// Answer is the decision.
type Answer struct {
	// Targets is how many pods are updated once each batch is done. It never falls, and ends at Replicas.
	Targets []uint32
	Gate    Gate
	Why     sdk.Explanation
}

// Gate says whether the rollout goes on.
type Gate string

const (
	// Proceed releases the next batch, or finishes, once the host's own readiness check passes.
	Proceed Gate = "proceed"
	// Wait releases nothing more for now.
	Wait Gate = "wait"
	// Abort fails the rollout.
	Abort Gate = "abort"
)
