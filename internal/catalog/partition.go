package catalog

import (
	"bytes"
	"slices"
	"sort"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

// The kinds of partitioning that declare their partitions.
const (
	ByRange = "RANGE"
	ByList  = "LIST"
)

// MaxPartitions bounds the declared partitions of a table.
const MaxPartitions = 100_000

// Partitioning divides a table by the values of some expressions. A row's partition
// follows from the row, so nothing stored with rows names one.
type Partitioning struct {
	// Kind is empty where each distinct list of values is a partition, which exists while it has rows.
	Kind        string      `json:"kind,omitempty"`
	Expressions []string    `json:"expressions"`
	Partitions  []Partition `json:"partitions,omitempty"`
	// Spans are all the keys that have a partition, in order. Arrange derives them.
	Spans []Span `json:"spans,omitempty"`
}

// Partition is a declared partition: the range [Lower, Upper), or a list of Values.
type Partition struct {
	Name   string  `json:"name"`
	Lower  Tuple   `json:"lower,omitzero"`
	Upper  Tuple   `json:"upper,omitzero"`
	Values []Tuple `json:"values,omitempty"`
}

// Tuple is values for the first of a partitioning's expressions. The zero Tuple is below all others.
type Tuple struct {
	// Texts has nil for NULL in a list, and for MAXVALUE in a bound.
	Texts []*string `json:"texts,omitempty"`
	// Key orders tuples as their values are ordered.
	Key []byte `json:"key,omitempty"`
}

// Span is the keys in [First, End), which belong to the partition at a place in Partitions.
type Span struct {
	First     []byte `json:"first"`
	End       []byte `json:"end"`
	Partition int    `json:"partition"`
}

// Find returns the place of a partition, whose name may be in any case; -1 if there is none.
func (p *Partitioning) Find(name string) int {
	return slices.IndexFunc(p.Partitions, func(partition Partition) bool { return strings.EqualFold(partition.Name, name) })
}

// Locate returns the place of the partition that holds a key; -1 if none does.
func (p *Partitioning) Locate(key []byte) int { return p.Overlapping(key, append(key, 0)) }

// Overlapping returns the place of a partition that holds some key in [first, end); -1 if none does.
func (p *Partitioning) Overlapping(first, end []byte) int {
	at := sort.Search(len(p.Spans), func(i int) bool { return bytes.Compare(p.Spans[i].End, first) > 0 })
	if at == len(p.Spans) || bytes.Compare(p.Spans[at].First, end) >= 0 {
		return -1
	}
	return p.Spans[at].Partition
}

// Arrange orders the partitions and derives their spans. It fails if two share a name or a key.
func (p *Partitioning) Arrange() error {
	if len(p.Partitions) > MaxPartitions {
		return fault.New(fault.Limit, "a table may declare at most %d partitions", MaxPartitions)
	}
	slices.SortStableFunc(p.Partitions, func(a, b Partition) int { return bytes.Compare(a.Lower.Key, b.Lower.Key) })
	p.Spans = nil
	names := map[string]bool{}
	for i, partition := range p.Partitions {
		if names[strings.ToLower(partition.Name)] {
			return fault.New(fault.Invalid, "Duplicate partition name %s", partition.Name)
		}
		names[strings.ToLower(partition.Name)] = true
		for _, value := range partition.Values {
			p.Spans = append(p.Spans, Span{value.Key, append(slices.Clip(value.Key), 0), i})
		}
		if p.Kind == ByRange {
			if p.Spans = append(p.Spans, Span{partition.Lower.Key, partition.Upper.Key, i}); bytes.Compare(partition.Lower.Key, partition.Upper.Key) >= 0 {
				return fault.New(fault.Invalid, "the range of partition %s is empty", partition.Name)
			}
		}
	}
	slices.SortFunc(p.Spans, func(a, b Span) int { return bytes.Compare(a.First, b.First) })
	for i := 1; i < len(p.Spans); i++ {
		if before, span := p.Spans[i-1], p.Spans[i]; bytes.Compare(before.End, span.First) > 0 {
			return fault.New(fault.Invalid, "the partitions %s and %s overlap", p.Partitions[before.Partition].Name, p.Partitions[span.Partition].Name)
		}
	}
	return nil
}
