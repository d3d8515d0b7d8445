package rows

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Prober looks up keys one after the other. New keys often come in runs, so when two neighbours
// are absent it finds how far the gap goes, and answers for the rest of that without a look.
type Prober struct {
	view View
	// stem is the last absent key, less its last byte. No key is in [from, to).
	stem, from, to string
	measured       bool
}

// Get is View.Get.
func (p *Prober) Get(view View, key string) (commitlog.Image, error) {
	if p.view != view {
		*p = Prober{view: view}
	}
	if p.from <= key && key < p.to {
		return commitlog.Image{}, nil
	}
	image, err := view.Get(key)
	if image.ID != 0 || err != nil {
		return image, err
	}
	if stem := key[:len(key)-1]; stem != p.stem {
		p.stem, p.measured = stem, false
	} else if end := stem + "\xff"; !p.measured && key < end {
		err = p.measure(key, end)
	}
	return image, err
}

// measure finds the gap that starts at a key. It looks no further than end, which bounds the deleted keys to pass over.
func (p *Prober) measure(key, end string) error {
	it, err := p.view.snapshot.NewIter(&pebble.IterOptions{LowerBound: []byte(key), UpperBound: []byte(end)})
	if err != nil {
		return err
	}
	if it.First() {
		end = string(it.Key())
	}
	if err = errors.Join(it.Error(), it.Close()); err == nil {
		p.from, p.to, p.measured = key, end, true
	}
	return readFailure(err)
}
