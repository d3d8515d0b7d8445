// Package blob reads objects from the stores that data files live in.
package blob

import "context"

// Object is a file in a store.
type Object struct {
	// Key is the object's path from the store's root, with slashes.
	Key  string
	Size int64
}

// Store is a tree of objects.
type Store interface {
	// Glob lists, in order, the objects whose keys match a pattern of *, ? and [].
	Glob(ctx context.Context, pattern string) ([]Object, error)
	// Local returns the path of a local file that has all of an object's bytes.
	Local(ctx context.Context, object Object) (string, error)
}
