package mount

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/fault"
)

// Condition fails unless a write may replace an object, which is nil if there is none.
type Condition func(current *blob.Object) error

// turns lets one write at a time change each name.
type turns struct {
	mutex sync.Mutex
	taken map[string]chan struct{}
}

// take waits until all of some names are free.
func (t *turns) take(ctx context.Context, names ...string) (release func(), err error) {
	t.mutex.Lock()
	for at := 0; at < len(names); at++ {
		if ended := t.taken[names[at]]; ended != nil {
			t.mutex.Unlock()
			select {
			case <-ended:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			t.mutex.Lock()
			at = -1
		}
	}
	defer t.mutex.Unlock()
	ended := make(chan struct{})
	for _, name := range names {
		t.taken[name] = ended
	}
	return func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		for _, name := range names {
			delete(t.taken, name)
		}
		close(ended)
	}, nil
}

// change runs a step on the store's forms of some keys, in their turn. What was known of them is forgotten even if it fails.
func (t Tree) change(ctx context.Context, keys []string, step func(keys []string) error) (err error) {
	keys, names := slices.Clone(keys), make([]string, len(keys))
	for i := range keys {
		if keys[i], err = t.inStore(keys[i]); err != nil {
			return err
		}
		names[i] = URLOf(t.prefix) + keys[i]
	}
	release, err := t.stores.turns.take(ctx, names...)
	if err != nil {
		return err
	}
	defer release()
	err = step(keys)
	for _, key := range keys {
		t.stores.memory.forget(t.prefix, key, false)
	}
	return err
}

func (t Tree) use(ctx context.Context, work func(blob.Store) error) error {
	return t.link.Use(ctx, func(store blob.Store, _ string) error { return work(store) })
}

// check asks the store itself, and returns the ETag that a draft is then to be Over.
func (t Tree) check(ctx context.Context, key string, condition Condition) (over *string, err error) {
	if condition == nil {
		return nil, nil
	}
	current, err := t.look(ctx, key)
	if fault.Is(err, fault.UnknownFile) || err == nil && current.Folder {
		return new(""), condition(nil)
	} else if err != nil {
		return nil, err
	}
	return new(current.ETag()), condition(&current)
}

// replace returns the object that a write has made, which no later one through this server can have replaced yet.
func (t Tree) replace(ctx context.Context, key string, condition Condition, write func(store blob.Store, key string, over *string) error) (made blob.Object, err error) {
	err = t.change(ctx, []string{key}, func(keys []string) error {
		over, err := t.check(ctx, keys[0], condition)
		if err == nil {
			err = t.use(ctx, func(store blob.Store) error { return write(store, keys[0], over) })
		}
		if err != nil {
			return err
		}
		t.stores.Cache.Remove(t.prefix + keys[0])
		made, err = t.look(ctx, keys[0])
		return err
	})
	return made, err
}

// Write returns once an object is in the store.
func (t Tree) Write(ctx context.Context, key string, content *Spool, attributes blob.Attributes, condition Condition) (blob.Object, error) {
	return t.replace(ctx, key, condition, func(store blob.Store, key string, over *string) error {
		return store.Write(ctx, key, content.draft(attributes, over))
	})
}

// Annotate puts some attributes over those of an object, or of a folder's marker.
func (t Tree) Annotate(ctx context.Context, key string, attributes blob.Attributes) error {
	return t.change(ctx, []string{key}, func(keys []string) error {
		current, err := t.look(ctx, keys[0])
		if current.Folder {
			return fault.New(fault.UnknownFile, "%s is a folder", key)
		} else if err != nil {
			return err
		}
		return t.use(ctx, func(store blob.Store) error { return store.Annotate(ctx, current, current.Attributes.With(attributes)) })
	})
}

// Delete removes an object, if it is there, and the folders that existed only for it.
func (t Tree) Delete(ctx context.Context, key string, condition Condition) error {
	err := t.remove(ctx, "", key, condition)
	if fault.Is(err, fault.UnknownFile) || fault.Is(err, fault.NotEmpty) {
		return nil
	}
	return err
}

// remove leaves one folder, and those above it, in any case.
func (t Tree) remove(ctx context.Context, kept, key string, condition Condition) error {
	return t.change(ctx, []string{key}, func(keys []string) error {
		if _, err := t.check(ctx, keys[0], condition); err != nil {
			return err
		}
		defer t.stores.Cache.Remove(t.prefix + keys[0])
		return t.use(ctx, func(store blob.Store) error {
			return store.Remove(ctx, strings.TrimSuffix(t.top()+kept, "/"), keys[0])
		})
	})
}
