// This plugin runs a few migrations at a time, the oldest first.
package main

import (
	"cmp"
	"fmt"
	"slices"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/promotion"
)

// Settings is the policy's settings. The defaults are in init.
type Settings struct {
	MaxRunning uint `json:"maxRunning" description:"Migrations that may run at once."`
}

func decide(request promotion.Request, settings Settings) (promotion.Answer, error) {
	var busy, promote []string
	for _, migration := range request.InPhase(promotion.Running) {
		busy = append(busy, migration.Target)
	}
	pending := request.InPhase(promotion.Pending)
	slices.SortFunc(pending, func(a, b promotion.Migration) int {
		return cmp.Or(a.Meta.Created.Compare(b.Meta.Created), cmp.Compare(a.Meta.Name, b.Meta.Name))
	})
	for _, migration := range pending {
		if uint(len(busy)) < settings.MaxRunning && !slices.Contains(busy, migration.Target) {
			busy = append(busy, migration.Target)
			promote = append(promote, migration.Meta.Name)
		}
	}
	why := sdk.Why("FewAtATime", fmt.Sprintf("at most %d at once", settings.MaxRunning))
	return promotion.Answer{Promote: promote, Why: why}, nil
}

var info = sdk.Info{Name: "{name}", Version: "0.1.0", Summary: "Runs a few migrations at a time"}

func init() { promotion.Export(info, Settings{MaxRunning: 1}, decide) }

// Go requires a main function, but the host never runs it.
func main() {}
