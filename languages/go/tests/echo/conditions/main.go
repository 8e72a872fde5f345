package main

import "trimtab.dev/sdk/conditions"

func decide(request conditions.Request, given settings[conditions.Answer]) (conditions.Answer, error) {
	err := given.echo(request, &given.Answer.Why)
	return given.Answer, err
}

func init() { conditions.Export(info, settings[conditions.Answer]{}, decide) }
