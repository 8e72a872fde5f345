package main

import (
	"fmt"
	"runtime"
	"time"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/batch"
)

func decide(request batch.Request, given settings[batch.Answer]) (batch.Answer, error) {
	answer := given.Answer
	switch given.Try {
	case "panic":
		panic("on purpose")
	case "invalid text":
		answer.Why = sdk.Explanation{Message: "a\xffb", Extra: map[string]string{"c\xff": "d\xff"}}
		return answer, nil
	case "sleep":
		answer.Why.Message = fmt.Sprint("slept for ", sleepInGoroutines().Round(time.Minute))
	case "collect":
		collect()
	}
	err := given.echo(request, &answer.Why)
	return answer, err
}

func sleepInGoroutines() time.Duration {
	start := time.Now()
	done := make(chan bool)
	for _, length := range []time.Duration{time.Minute, time.Hour} {
		go func() {
			time.Sleep(length)
			done <- true
		}()
	}
	<-done
	<-done
	return time.Since(start)
}

// collect overwrites whatever the collector frees, which must not include the request.
func collect() {
	for size := 8; size <= 1<<20; size *= 2 {
		runtime.GC()
		runtime.KeepAlive(make([]byte, size))
	}
}

func init() { batch.Export(info, settings[batch.Answer]{}, decide) }
