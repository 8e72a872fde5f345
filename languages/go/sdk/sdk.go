// Package sdk holds the types that all of trimtab's decisions share.
//
// A plugin is a main package that calls Export, of one of the packages batch, conditions, driver,
// placement and promotion, from its init function.
//
// # Settings
//
// A plugin's settings are a struct, and the value that it gives to Export holds the defaults. Fields
// are named by their json tags, and a description tag goes into the settings' JSON Schema. An unknown
// field or a wrong type is refused before the policy takes effect. A list or a map in the policy
// replaces its default whole. Implement [Validator] for rules beyond types.
//
// # Logs and faults
//
// Standard output and standard error go to the decision's log. The host reports a returned error as
// the fault PluginError. A panic is a fault too, and its message shows the cause.
package sdk

import (
	"encoding/json"
	"time"
)

// Info says what a plugin is.
type Info struct {
	Name    string
	Version string
	Summary string
}

// Validator is implemented by settings that have rules beyond their types.
type Validator interface {
	// Validate refuses values that make no sense. Name the field in the error.
	Validate() error
}

// NoSettings is the settings of a plugin that takes none.
type NoSettings struct{}

// Meta identifies a Kubernetes object.
type Meta struct {
	Name string
	// Namespace is empty for a cluster-scoped object.
	Namespace   string
	Labels      map[string]string
	Annotations map[string]string
	Created     time.Time
}

// Context is everything that a plugin knows beyond its subject.
type Context struct {
	// Now is in UTC and in whole seconds, as is every time in a request.
	Now time.Time
	// Settings is the policy's settings, before they are read into the plugin's struct.
	Settings json.RawMessage
	// References holds what [Context.Reference] and [Context.Metric] read, by alias.
	References map[string]json.RawMessage
	// Extra holds additions to the contract. Ignore keys that you do not know.
	Extra map[string]string
}

// Explanation is shown in the subject's status, in its Events and in the journal.
type Explanation struct {
	// Reason is in CamelCase, as in a condition.
	Reason  string
	Message string
	// RecheckAt asks for another decision at that time, even if nothing has changed. It is rounded
	// down to a whole second, and must then be later than [Context.Now].
	RecheckAt *time.Time
	// Extra holds additions to the contract. The host ignores keys that it does not know.
	Extra map[string]string
}

// Why returns an explanation with a reason and a message.
func Why(reason, message string) Explanation {
	return Explanation{Reason: reason, Message: message}
}
