package cluster

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshetdb/freshet/internal/scan"
)

// A node may have up to slack times the mean of the bytes.
const slack = 1.02

// claim is how strongly a key is drawn to a node. Both are given as hashes.
func claim(key, node uint64) uint64 {
	mixed := (key ^ node) * 0x9e3779b97f4a7c15
	return (mixed ^ mixed>>32) * 0xd6e8feb86659fd93
}

// Owner returns the place of the node with the best claim to a key; -1 if there are no nodes. One that comes or goes moves only its own keys.
func Owner(key string, nodes []Node) int {
	hash, owner, best := xxhash.Sum64String(key), -1, uint64(0)
	for i, node := range nodes {
		if next := claim(hash, xxhash.Sum64String(node.Name)); owner < 0 || next > best {
			owner, best = i, next
		}
	}
	return owner
}

// Divide returns, for each node, the places of its units in order. A unit goes to the one with the best claim that is not yet full.
func Divide(units []scan.Unit, nodes []Node) [][]int {
	names, loads, shares := make([]uint64, len(nodes)), make([]int64, len(nodes)), make([][]int, len(nodes))
	for i, node := range nodes {
		names[i] = xxhash.Sum64String(node.Name)
	}
	order, total := make([]int, len(units)), int64(0)
	for i, unit := range units {
		order[i], total = i, total+unit.Bytes
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(units[b].Bytes, units[a].Bytes) })
	most := int64(slack * float64(total) / float64(len(nodes)))
	for _, at := range order {
		hash, bytes := xxhash.Sum64String(units[at].Key), units[at].Bytes
		owner, best := -1, uint64(0)
		for i, name := range names {
			if next := claim(hash, name); (loads[i] == 0 || loads[i]+bytes <= most) && (owner < 0 || next > best) {
				owner, best = i, next
			}
		}
		if owner < 0 {
			owner = slices.Index(loads, slices.Min(loads))
		}
		shares[owner], loads[owner] = append(shares[owner], at), loads[owner]+bytes
	}
	for _, share := range shares {
		slices.Sort(share)
	}
	return shares
}
