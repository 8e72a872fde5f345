// Package placement decides how one object waits on a standby cluster.
package placement

import (
	"encoding/json"

	"trimtab.dev/sdk"
)

// Request describes one object of a standby.
type Request struct {
	Context sdk.Context
	Standby sdk.Meta
	Object  Object
}

// Object is the object to place.
type Object struct {
	// Group is empty for the core group.
	Group string
	Kind  string
	Meta  sdk.Meta
	// Owner is the Kind.group of its controller, if that is being copied too.
	Owner *string
	// Manifest lacks the status, and the values of a Secret or ConfigMap. It can be read into an [sdk.Object].
	Manifest json.RawMessage
}

// QualifiedKind returns Kind.group, or Kind alone for the core group.
func (o Object) QualifiedKind() string {
	if o.Group == "" {
		return o.Kind
	}
	return o.Kind + "." + o.Group
}

// Answer is the decision.
type Answer struct {
	Placement Placement
	// Overrides must be empty unless the placement is Suspend.
	Overrides []Override
	Why       sdk.Explanation
}

// Placement says how the object waits. The host refuses one that would start pods.
type Placement string

const (
	// Copy copies the object as it is. A custom resource must be of a kind that the Standby lists in copyKinds.
	Copy Placement = "copy"
	// Suspend copies it with the answer's overrides.
	Suspend Placement = "suspend"
	// Stash keeps it out of its operator's sight until activation.
	Stash Placement = "stash"
	// Skip leaves it out.
	Skip Placement = "skip"
)

// Override is a value that holds until activation.
type Override struct {
	// Path is a JSON pointer below /spec.
	Path  string
	Value json.RawMessage
}
