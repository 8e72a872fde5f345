package main

import (
	"slices"
	"testing"

	"trimtab.dev/sdk/batch"
)

func TestCanariesGoFirst(t *testing.T) {
	answer, err := decide(batch.Request{Replicas: 10}, Settings{Canaries: 2})
	if err != nil || !slices.Equal(answer.Targets, []uint32{2, 10}) {
		t.Errorf("got %+v, %v; want the targets 2 and 10", answer, err)
	}
}
