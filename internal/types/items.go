package types

import (
	"cmp"
	"iter"
	"slices"
	"unique"
)

// The value of a nested type is its items in a row: an array's elements, a map's
// entries or a struct's fields. Each is a byte that is 0 for NULL, and then its packed form.

// after returns the part that describes the item after one of the given part.
func (t Type) after(at unique.Handle[part]) unique.Handle[part] {
	if t.Kind == Struct {
		return at.Value().next
	}
	return at
}

// NewItems returns the nested value that has the given items.
func NewItems(t Type, items ...Value) Value {
	var buffer [128]byte
	packed, at := buffer[:0], t.parts
	for i := range items {
		if items[i].Valid {
			of := at.Value().Type
			packed = appendValue(append(packed, 1), &of, &items[i])
		} else {
			packed = append(packed, 0)
		}
		at = t.after(at)
	}
	return NewString(string(packed))
}

// All yields the type and value of each item. NULL has none.
func (v Value) All(t Type) iter.Seq2[Type, Value] {
	return func(yield func(Type, Value) bool) {
		for offset, at := 0, t.parts; offset < len(v.Str); at = t.after(at) {
			var item Value
			of := at.Value().Type
			if offset++; v.Str[offset-1] != 0 {
				offset = Packed(v.Str).value(offset, &of, &item)
			}
			if !yield(of, item) {
				return
			}
		}
	}
}

// Items lists the items of a nested value.
func (v Value) Items(t Type) []Value {
	// No item is shorter than a byte, and few are shorter than two.
	items := make([]Value, 0, min(len(v.Str)/2+1, 8))
	for _, item := range v.All(t) {
		items = append(items, item)
	}
	return items
}

// NewMap returns a map of keys and values in turn. A repeated key keeps its first
// place and its last value. It fails on a NULL key.
func NewMap(t Type, keysAndValues []Value) (Value, error) {
	keyType, _ := t.Entry()
	places := map[Value]int{}
	var entries []Value
	for pair := range slices.Chunk(keysAndValues, 2) {
		key := pair[0].Canonical(keyType)
		if !key.Valid {
			return Value{}, ErrInvalid
		}
		if _, seen := places[key]; !seen {
			places[key], entries = len(entries), append(entries, Value{})
		}
		entries[places[key]] = NewItems(t.Element(), pair...)
	}
	return NewItems(t, entries...), nil
}

// compareItems orders nested values as the executor does: item by item, with NULL last.
func compareItems(t Type, a, b Value) int {
	others, i := b.Items(t), 0
	for of, item := range a.All(t) {
		if i == len(others) {
			return 1
		}
		if order := Compare(of, item, others[i]); item.Valid != others[i].Valid {
			return -order
		} else if order != 0 {
			return order
		}
		i++
	}
	return cmp.Compare(i, len(others))
}

// Excess returns the size and type of a string in v that is longer than its type allows; 0 if there is none.
func (v Value) Excess(t Type) (int, Type) {
	if t.Length > 0 && len(v.Str) > int(t.Length) {
		return len(v.Str), t
	}
	if t.IsNested() {
		for of, item := range v.All(t) {
			if size, in := item.Excess(of); size > 0 {
				return size, in
			}
		}
	}
	return 0, t
}
