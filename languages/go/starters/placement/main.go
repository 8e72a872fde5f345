// This plugin copies configuration to the standby, and stashes everything else until activation.
package main

import (
	"slices"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/placement"
)

// Settings is the policy's settings. The defaults are in init.
type Settings struct {
	Skip []string `json:"skip" description:"Kinds to leave out, as Kind.group."`
}

var passive = []string{"Secret", "PersistentVolumeClaim", "ConfigMap", "Service", "ServiceAccount"}

func decide(request placement.Request, settings Settings) (placement.Answer, error) {
	kind := request.Object.QualifiedKind()
	switch {
	case slices.Contains(settings.Skip, kind):
		return placement.Answer{Placement: placement.Skip, Why: sdk.Why("Listed", kind)}, nil
	case slices.Contains(passive, kind):
		return placement.Answer{Placement: placement.Copy, Why: sdk.Why("Passive", kind)}, nil
	case request.Object.Owner != nil:
		return placement.Answer{Placement: placement.Skip, Why: sdk.Why("MadeByItsOwner", kind)}, nil
	}
	return placement.Answer{Placement: placement.Stash, Why: sdk.Why("MayStartPods", kind)}, nil
}

var info = sdk.Info{Name: "{name}", Version: "0.1.0", Summary: "Copies configuration, stashes the rest"}

func init() { placement.Export(info, Settings{}, decide) }

// Go requires a main function, but the host never runs it.
func main() {}
