package rows

import (
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/store/commitlog"
)

func TestAProberAnswersAsItsViewDoes(t *testing.T) {
	store, err := Open(vfs.NewMem(), "rows", "staged", 1<<20, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	random := rand.New(rand.NewPCG(1, 1))
	key := func() string {
		return string([]byte{1, byte(random.IntN(2)), byte(random.IntN(256)), 0xff}[:3+random.IntN(8)/7])
	}
	var prober Prober
	for commit := range uint64(200) {
		view, batch := store.View(), store.Batch()
		batch.Put(&commitlog.Change{Key: key(), After: commitlog.Image{ID: int64(commit + 1), Row: "row"}})
		if err := batch.Apply(commit); err != nil {
			t.Fatal(err)
		}
		for range 200 {
			asked := key()
			want, _ := view.Get(asked)
			if got, err := prober.Get(view, asked); got != want || err != nil {
				t.Fatalf("%x: %v, %v; want %v", asked, got, err, want)
			}
		}
		view.Close()
	}
}
