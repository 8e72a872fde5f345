package sdk

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Mode says what a plugin's answer is used for.
type Mode string

const (
	// Decide means that the answer is the decision.
	Decide Mode = "Decide"
	// Guard means that the answer can only hold back what another policy has decided.
	Guard Mode = "Guard"
)

// Sample is the result of one of a policy's metric queries.
type Sample struct {
	// Time is when the query was run.
	Time time.Time `json:"time"`
	// Series is sorted by labels. A scalar is one series with no labels.
	Series []Series `json:"series"`
}

// Series is one series of a [Sample].
type Series struct {
	Labels map[string]string `json:"labels"`
	// Value is nil for NaN and the infinities.
	Value *float64 `json:"value"`
}

// Value returns the value of the only series, or nil if there is no series or no number.
// Several series are an error, since reading only one of them could hide a bad value.
func (s Sample) Value() (*float64, error) {
	switch len(s.Series) {
	case 0:
		return nil, nil
	case 1:
		return s.Series[0].Value, nil
	}
	return nil, fmt.Errorf("the query returned %d series, not one", len(s.Series))
}

// Mode returns whether the plugin is asked as the deciding policy or as a guard.
func (c Context) Mode() Mode {
	if Mode(c.Extra["mode"]) == Guard {
		return Guard
	}
	return Decide
}

// Aliases returns the aliases of all the references and metrics that the policy declares.
// The second result is false if the request does not say, as in a case file.
func (c Context) Aliases() ([]string, bool) {
	return c.extraList("aliases")
}

// MetricAliases returns those of [Context.Aliases] that are metrics.
func (c Context) MetricAliases() ([]string, bool) {
	return c.extraList("metrics")
}

// ReferenceAliases returns those of [Context.Aliases] that are not metrics.
func (c Context) ReferenceAliases() ([]string, bool) {
	all, known := c.Aliases()
	metrics, _ := c.MetricAliases()
	isMetric := func(alias string) bool { return slices.Contains(metrics, alias) }
	return slices.DeleteFunc(all, isMetric), known
}

// Reference reads a reference as [json.Unmarshal] does, and returns whether the object exists.
// Pass a pointer to an [Object] or to a struct of your own, or to a slice of them for a selector.
//
// An alias that the policy does not declare is an error, so that a typo cannot lift a freeze.
func (c Context) Reference(alias string, into any) (bool, error) {
	if text, found := c.References[alias]; found {
		if err := json.Unmarshal(text, into); err != nil {
			return false, fmt.Errorf("%q: %w", alias, err)
		}
		return true, nil
	}
	if declared, known := c.Aliases(); known && !slices.Contains(declared, alias) {
		return false, fmt.Errorf("the policy declares no reference or metric %q", alias)
	}
	return false, nil
}

// ReferenceExists returns whether a reference's object exists, or its selector matches any object.
// An alias that the policy does not declare as a reference is an error.
func (c Context) ReferenceExists(alias string) (bool, error) {
	if declared, known := c.ReferenceAliases(); known && !slices.Contains(declared, alias) {
		return false, fmt.Errorf("the policy declares no reference %q; it has %q", alias, declared)
	}
	text, found := c.References[alias]
	var matches []json.RawMessage
	if json.Unmarshal(text, &matches) == nil {
		return len(matches) > 0, nil
	}
	return found, nil
}

// Metric reads the sample of a metric. The host asks nothing without a fresh one.
func (c Context) Metric(alias string) (Sample, error) {
	if declared, known := c.MetricAliases(); known && !slices.Contains(declared, alias) {
		return Sample{}, fmt.Errorf("the policy declares no metric %q", alias)
	}
	var sample Sample
	found, err := c.Reference(alias, &sample)
	if err == nil && !found {
		err = fmt.Errorf("there is no sample of the metric %q", alias)
	}
	return sample, err
}

func (c Context) extraList(key string) ([]string, bool) {
	var list []string
	if json.Unmarshal([]byte(c.Extra[key]), &list) != nil {
		return nil, false
	}
	return list, true
}
