package main

import "trimtab.dev/sdk/placement"

func decide(request placement.Request, given settings[placement.Answer]) (placement.Answer, error) {
	err := given.echo(request, &given.Answer.Why)
	return given.Answer, err
}

func init() { placement.Export(info, settings[placement.Answer]{}, decide) }
