package rowid

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func members(s Set) (ids []int64) {
	for first, end := range s.Ranges() {
		for id := first; id < end; id++ {
			ids = append(ids, id)
		}
	}
	return ids
}

// Each version is derived from a random earlier one, and all are checked at the end, so any write to shared memory shows.
func TestVersionsAgreeWithMaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	nearEdge := func() int64 {
		return random.Int64N(3)*branchIDs + random.Int64N(2)*(branchIDs-leafIDs) + random.Int64N(2)*4000 + random.Int64N(150)
	}
	sets, models := []Set{{}}, []map[int64]bool{{}}
	for range 400 {
		from, other := random.IntN(len(sets)), random.IntN(len(sets))
		builder, model := sets[from].Edit(), maps.Clone(models[from])
		first, length := nearEdge(), random.Int64N(200)
		builder.AddRange(first, first+length)
		for i := range length {
			model[first+i] = true
		}
		gone := first + random.Int64N(100)
		builder.Remove(gone)
		delete(model, gone)
		set := builder.Set()
		switch builder.Add(1); random.IntN(3) {
		case 0:
			set = set.Minus(sets[other])
			maps.DeleteFunc(model, func(id int64, _ bool) bool { return models[other][id] })
		case 1:
			builder = set.Edit()
			builder.AddSet(sets[other])
			set = builder.Set()
			maps.Copy(model, models[other])
		}
		sets, models = append(sets, set), append(models, model)
	}
	for i, set := range sets {
		want := slices.Sorted(maps.Keys(models[i]))
		var decoded Set
		text, _ := set.MarshalText()
		if err := decoded.UnmarshalText(text); err != nil || !slices.Equal(members(decoded), want) || set.Len() != int64(len(want)) {
			t.Fatalf("version %d has %d ids, want %d (%v)", i, set.Len(), len(want), err)
		}
		if first, end := set.Bounds(); len(want) > 0 && (first != want[0] || end != want[len(want)-1]+1) {
			t.Fatalf("version %d has the bounds %d, %d", i, first, end)
		}
		ids, found := []int64{-1, 1 << 40, nearEdge(), nearEdge(), nearEdge()}, make([]bool, 5)
		set.Probe(ids, found)
		for at, id := range ids {
			if found[at] != models[i][id] || set.Contains(id) != models[i][id] {
				t.Fatalf("version %d is wrong about %d", i, id)
			}
		}
	}
}
