// Package rowid holds immutable sets of row ids, cheap to copy with a change
// and to probe once for every row of a scan.
package rowid

import (
	"iter"
	"math/bits"
	"slices"
)

const (
	fanout    = 64
	leafIDs   = fanout * 64
	branchIDs = fanout * leafIDs
	trunkIDs  = fanout * branchIDs
)

// owner marks the nodes that one Builder made and may still change.
type owner struct{ _ byte }

// node has nil for each child that would be empty, so that the ids of rows that are gone take no memory.
type node[T any] struct {
	children [fanout]*T
	// owned marks the children that were made with the node, by the owner of its trunk.
	owned uint64
	owner *owner
}

type (
	leaf   [fanout]uint64
	branch = node[leaf]
	trunk  = node[branch]
)

var (
	emptyLeaf   leaf
	emptyBranch branch
	emptyTrunk  trunk
)

// Set is a bitmap in a tree of four levels. A changed copy shares all that did
// not change. The zero value is empty.
type Set struct {
	trunks []*trunk
	count  int64
}

// Len returns the number of ids.
func (s Set) Len() int64 { return s.count }

// Identity is the same for copies of one set, and differs between sets that differ.
type Identity struct{ root **trunk }

// Identity returns the set's identity.
func (s Set) Identity() Identity {
	if len(s.trunks) == 0 {
		return Identity{}
	}
	return Identity{&s.trunks[0]}
}

func (s Set) trunk(index int) *trunk {
	if index < len(s.trunks) && s.trunks[index] != nil {
		return s.trunks[index]
	}
	return &emptyTrunk
}

func (n *node[T]) child(index uint64, empty *T) *T {
	if found := n.children[index%fanout]; found != nil {
		return found
	}
	return empty
}

func (s Set) leaf(id uint64) *leaf {
	return s.trunk(int(id/trunkIDs)).child(id/branchIDs, &emptyBranch).child(id/leafIDs, &emptyLeaf)
}

// Contains reports whether id is in the set. No set holds a negative id.
func (s Set) Contains(id int64) bool {
	at := uint64(id)
	return s.leaf(at)[at/64%fanout]>>(at%64)&1 != 0
}

// Overlaps reports whether the set has an id in [first, end).
func (s Set) Overlaps(first, end int64) bool {
	for s.count > 0 && first < end {
		words, length := s.leaf(uint64(first)), min(64-first%64, end-first)
		if words == &emptyLeaf {
			length = leafIDs - first%leafIDs
		} else if words[first/64%fanout]&mask(int(first%64), int(length)) != 0 {
			return true
		}
		first += length
	}
	return false
}

// Probe sets found[i] to whether ids[i] is in the set. It is fastest on ids that are close together.
func (s Set) Probe(ids []int64, found []bool) {
	found = found[:len(ids)]
	current, words := uint64(0), s.leaf(0)
	for i, id := range ids {
		at := uint64(id)
		if at/leafIDs != current {
			current, words = at/leafIDs, s.leaf(at)
		}
		found[i] = words[at/64%fanout]>>(at%64)&1 != 0
	}
}

// wordsNotIn yields the index and bits of each 64-id word where s has ids that other lacks.
func (s Set) wordsNotIn(other Set) iter.Seq2[int64, uint64] {
	return func(yield func(int64, uint64) bool) {
		for t := range s.trunks {
			ourTrunk, theirTrunk := s.trunk(t), other.trunk(t)
			for b := uint64(t * fanout); b < uint64(t+1)*fanout && ourTrunk != theirTrunk; b++ {
				ours, theirs := ourTrunk.child(b, &emptyBranch), theirTrunk.child(b, &emptyBranch)
				for l := b * fanout; l < (b+1)*fanout && ours != theirs && ours != &emptyBranch; l++ {
					words, except := ours.child(l, &emptyLeaf), theirs.child(l, &emptyLeaf)
					for w := 0; w < fanout && words != except && words != &emptyLeaf; w++ {
						if word := words[w] &^ except[w]; word != 0 && !yield(int64(l)*fanout+int64(w), word) {
							return
						}
					}
				}
			}
		}
	}
}

// Minus returns the ids of s that are not in other. It skips what the two share,
// so comparing versions of one set costs as much as their difference.
func (s Set) Minus(other Set) Set {
	if other.count == 0 {
		return s
	}
	var result Builder
	for index, word := range s.wordsNotIn(other) {
		result.change(index, word, 0)
	}
	return result.Set()
}

// Union returns the ids that are in either set. Its cost follows the size of other.
func (s Set) Union(other Set) Set {
	result := s.Edit()
	result.AddSet(other)
	return result.Set()
}

// Intersect returns the ids that are in both sets. Its cost follows the size of s.
func (s Set) Intersect(other Set) Set { return s.Minus(s.Minus(other)) }

// Ranges yields the set as ascending, maximal ranges [first, end).
func (s Set) Ranges() iter.Seq2[int64, int64] {
	return func(yield func(first, end int64) bool) {
		var first, end int64
		for index, word := range s.wordsNotIn(Set{}) {
			for word != 0 {
				skip := bits.TrailingZeros64(word)
				length := bits.TrailingZeros64(^(word >> skip))
				word &^= mask(skip, length)
				if start := index*64 + int64(skip); start != end {
					if end > first && !yield(first, end) {
						return
					}
					first, end = start, start
				}
				end += int64(length)
			}
		}
		if end > first {
			yield(first, end)
		}
	}
}

// Bounds returns the smallest range [first, end) that holds every id.
func (s Set) Bounds() (first, end int64) {
	for index, word := range s.wordsNotIn(Set{}) {
		if end == 0 {
			first = index*64 + int64(bits.TrailingZeros64(word))
		}
		end = index*64 + int64(bits.Len64(word))
	}
	return first, end
}

func mask(skip, length int) uint64 { return (1<<length - 1) << skip }

// Builder makes a changed copy of a set. The zero value starts from the empty set.
type Builder struct {
	set   Set
	owner *owner
}

// Edit returns a builder that starts from s.
func (s Set) Edit() Builder { return Builder{set: s} }

// Set returns the ids so far. Later changes do not affect it.
func (b *Builder) Set() Set {
	b.owner = nil
	return b.set
}

// Contains reports whether id is among the ids so far.
func (b *Builder) Contains(id int64) bool { return b.set.Contains(id) }

// Add adds one id.
func (b *Builder) Add(id int64) { b.change(id/64, 1<<(id%64), 0) }

// Remove removes one id.
func (b *Builder) Remove(id int64) { b.change(id/64, 0, 1<<(id%64)) }

// AddRange adds the ids in [first, end).
func (b *Builder) AddRange(first, end int64) {
	for first < end {
		length := min(64-first%64, end-first)
		b.change(first/64, mask(int(first%64), int(length)), 0)
		first += length
	}
}

// AddSet adds every id of other.
func (b *Builder) AddSet(other Set) {
	for index, word := range other.wordsNotIn(Set{}) {
		b.change(index, word, 0)
	}
}

// RemoveSet removes every id of other.
func (b *Builder) RemoveSet(other Set) {
	for index, word := range other.wordsNotIn(Set{}) {
		b.change(index, 0, word)
	}
}

// own returns a child that the node's owner may change, and whether that is a new copy.
func (n *node[T]) own(index uint64, empty *T) (child *T, copied bool) {
	index %= fanout
	if copied = n.owned&(1<<index) == 0; copied {
		n.children[index], n.owned = new(*n.child(index, empty)), n.owned|1<<index
	}
	return n.children[index], copied
}

// drop removes a child, and reports whether it was the last.
func (n *node[T]) drop(index uint64) bool {
	n.children[index%fanout], n.owned = nil, n.owned&^(1<<(index%fanout))
	return n.children == [fanout]*T{}
}

func (b *Builder) change(index int64, add, remove uint64) {
	if b.owner == nil {
		b.owner, b.set.trunks = new(owner), slices.Clone(b.set.trunks)
	}
	id := uint64(index) * 64
	at := int(id / trunkIDs)
	for len(b.set.trunks) <= at {
		b.set.trunks = append(b.set.trunks, nil)
	}
	top := b.set.trunk(at)
	if top.owner != b.owner {
		top = &trunk{children: top.children, owner: b.owner}
		b.set.trunks[at] = top
	}
	middle, copied := top.own(id/branchIDs, &emptyBranch)
	if copied {
		middle.owned = 0
	}
	words, _ := middle.own(id/leafIDs, &emptyLeaf)
	word := &words[index%fanout]
	changed := *word&^remove | add
	b.set.count += int64(bits.OnesCount64(changed) - bits.OnesCount64(*word))
	if *word = changed; changed == 0 && *words == emptyLeaf && middle.drop(id/leafIDs) && top.drop(id/branchIDs) {
		b.set.trunks[at] = nil
	}
}
