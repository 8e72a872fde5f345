package batch

import "errors"

// Plan returns the targets of the rollout's own plan, for a plugin that only chooses the gate.
//
// Each percentage rounds up on its own, sums are capped at Replicas, and the last batch takes the
// rest. A rollout with no plan has one batch. The only error is a NumBatches above 1000, which the
// API server does not admit.
func (r Request) Plan() ([]uint32, error) {
	sizes := r.Batches
	if len(sizes) == 0 && r.NumBatches != nil {
		if *r.NumBatches > 1000 {
			return nil, errors.New("numBatches is at most 1000")
		}
		sizes = splitEvenly(r.Replicas, *r.NumBatches)
	}
	var targets []uint32
	var sum uint64
	for i := range len(sizes) - 1 {
		sum = min(sum+sizes[i].Of(r.Replicas), uint64(r.Replicas))
		targets = append(targets, uint32(sum))
	}
	return append(targets, r.Replicas), nil
}

// Of returns how many pods a size stands for, before any cap. A percentage rounds up.
func (s Size) Of(replicas uint32) uint64 {
	switch s.Unit {
	case Percent:
		return (uint64(s.Value)*uint64(replicas) + 99) / 100
	case Rest:
		return uint64(replicas)
	}
	return uint64(s.Value)
}

// splitEvenly puts the remainder last, so that the early batches are the small ones.
func splitEvenly(replicas, count uint32) []Size {
	sizes := make([]Size, count)
	for i := range count {
		sizes[i] = Size{Pods, replicas / count}
		if i >= count-replicas%count {
			sizes[i].Value++
		}
	}
	return sizes
}
