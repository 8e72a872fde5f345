package main

import "trimtab.dev/sdk/driver"

func decide(request driver.Request, given settings[driver.Answer]) (driver.Answer, error) {
	err := given.echo(request, &given.Answer.Why)
	return given.Answer, err
}

func init() { driver.Export(info, settings[driver.Answer]{}, decide) }
