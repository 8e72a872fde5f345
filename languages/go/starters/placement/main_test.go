package main

import (
	"testing"

	"trimtab.dev/sdk/placement"
)

func TestAListedKindIsLeftOut(t *testing.T) {
	request := placement.Request{Object: placement.Object{Group: "batch", Kind: "Job"}}
	answer, err := decide(request, Settings{Skip: []string{"Job.batch"}})
	if err != nil || answer.Placement != placement.Skip {
		t.Errorf("got %+v, %v; want the placement skip", answer, err)
	}
}
