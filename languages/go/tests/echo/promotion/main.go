package main

import "trimtab.dev/sdk/promotion"

func decide(request promotion.Request, given settings[promotion.Answer]) (promotion.Answer, error) {
	err := given.echo(request, &given.Answer.Why)
	return given.Answer, err
}

func init() { promotion.Export(info, settings[promotion.Answer]{}, decide) }
