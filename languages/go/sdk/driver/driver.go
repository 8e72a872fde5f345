// Package driver decides whether a storage driver should run on this cluster.
package driver

import "trimtab.dev/sdk"

// Request describes one driver and the cluster.
type Request struct {
	Context      sdk.Context
	Driver       Driver
	Cluster      Cluster
	Registration Registration
	// Installed is whether trimtab has installed the driver.
	Installed bool
	// InUse is whether any volume uses the driver.
	InUse bool
}

// Driver is a storage driver that could run.
type Driver struct {
	// Meta has the CSI driver's name.
	Meta sdk.Meta
	// Platforms is empty for a driver that suits every platform.
	Platforms    []string
	RequiredGate *string
	// SkipWhen holds facts. No install should begin while any of them holds.
	SkipWhen map[string]string
}

// Cluster is what the host knows of the cluster.
type Cluster struct {
	// Platform is nil if it cannot be told, or if the nodes disagree.
	Platform          *string
	KubernetesVersion string
	// Facts has keys such as azureCloudName and controlPlaneTopology.
	Facts map[string]string
	// Gates says of every known feature gate whether it is enabled.
	Gates map[string]bool
	Nodes []NodeGroup
}

// NodeGroup counts nodes whose labels are equal, the hostname aside.
type NodeGroup struct {
	Labels map[string]string
	Count  uint32
}

// Registration says who owns the CSIDriver object of the driver's name.
type Registration string

const (
	// Absent means that there is no such object.
	Absent Registration = "absent"
	// Ours means that trimtab owns it.
	Ours Registration = "ours"
	// Foreign means that another installer owns it.
	Foreign Registration = "foreign"
)

// Answer is the decision.
type Answer struct {
	Verdict Verdict
	Why     sdk.Explanation
}

// Verdict says whether the driver runs.
type Verdict string

const (
	// Run runs the driver. The host refuses it while the registration is foreign.
	Run Verdict = "run"
	// Skip means that the driver should not run.
	Skip Verdict = "skip"
	// Hold leaves things as they are.
	Hold Verdict = "hold"
	// Conflict means that it should run, but something that only a person can resolve is in the way.
	Conflict Verdict = "conflict"
)
