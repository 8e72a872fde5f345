// This plugin proves the SDK's ABI. It gives the answer that its settings spell out, and adds each
// field of the request to why.extra as JSON. It also tries what is the same for every decision.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"time"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/batch"
)

type settings struct {
	Answer batch.Answer
	Error  string
	Try    string
}

func decide(request batch.Request, settings settings) (batch.Answer, error) {
	answer := settings.Answer
	if settings.Error != "" {
		return answer, errors.New(settings.Error)
	}
	switch settings.Try {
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
	text, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return answer, err
	}
	answer.Why.Extra = map[string]string{}
	for name, value := range fields {
		answer.Why.Extra[name] = string(value)
	}
	return answer, nil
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

func init() {
	batch.Export(sdk.Info{Name: "echo", Version: "1.2.3", Summary: "Echoes"}, settings{}, decide)
}

func main() {}
