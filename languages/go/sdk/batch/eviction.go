package batch

import "encoding/json"

// Eviction says how far a rollout by eviction has come. The indexes hold for one request only.
type Eviction struct {
	// Replaced is how many pods count towards the targets already.
	Replaced uint32 `json:"replaced"`
	// Outdated holds the indexes of the pods that have yet to be evicted.
	Outdated []uint32 `json:"outdated"`
	// Down holds those of them that are not ready, and so go first.
	Down []uint32 `json:"down"`
	// Escaped holds the indexes of the updated pods that have been in no batch.
	Escaped []uint32 `json:"escaped"`
}

// Eviction returns how far the evictions have come, or nil if the rollout goes by partition.
func (r Request) Eviction() *Eviction {
	var eviction Eviction
	if json.Unmarshal([]byte(r.Context.Extra["eviction"]), &eviction) != nil {
		return nil
	}
	return &eviction
}

// NodeLabels returns, for each key and value, the indexes of the pods whose nodes have that label.
// Only a rollout by eviction has any. Each call parses them anew, so keep the result.
func (r Request) NodeLabels() map[string]map[string][]uint32 {
	var labels map[string]map[string][]uint32
	if json.Unmarshal([]byte(r.Context.Extra["nodeLabels"]), &labels) != nil {
		return nil
	}
	return labels
}

// SetOrder asks for the pods with these indexes to be evicted first, and in this order.
func (a *Answer) SetOrder(indexes []uint32) {
	// A nil slice would be written as null, which the host refuses.
	text, _ := json.Marshal(append([]uint32{}, indexes...))
	if a.Why.Extra == nil {
		a.Why.Extra = map[string]string{}
	}
	a.Why.Extra["order"] = string(text)
}
