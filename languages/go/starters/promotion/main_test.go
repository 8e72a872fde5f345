package main

import (
	"slices"
	"testing"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/promotion"
)

func TestAResourceNeverGetsASecondMigration(t *testing.T) {
	request := promotion.Request{Migrations: []promotion.Migration{
		{Meta: sdk.Meta{Name: "a"}, Target: "secrets", Phase: promotion.Running},
		{Meta: sdk.Meta{Name: "b"}, Target: "secrets", Phase: promotion.Pending},
		{Meta: sdk.Meta{Name: "c"}, Target: "configmaps", Phase: promotion.Pending},
	}}
	answer, err := decide(request, Settings{MaxRunning: 2})
	if err != nil || !slices.Equal(answer.Promote, []string{"c"}) {
		t.Errorf("got %+v, %v; want only c to be promoted", answer, err)
	}
}
