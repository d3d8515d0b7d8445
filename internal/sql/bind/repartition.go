package bind

import (
	"bytes"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

func (a *alteration) actOnPartitions(action syntax.Action) {
	s := schemeOf(a.at, a.table)
	switch action := action.(type) {
	case syntax.AddPartitions:
		a.addPartitions(s, action)
	case syntax.DropPartitions:
		a.dropPartitions(s, action)
	case syntax.RenamePartition:
		at := s.Find(action.Old.Parts[0])
		if checkName(action.New, action.New.Parts[0], maxName); at < 0 {
			fail(action.Old, fault.Invalid, "the table %s declares no partition %s", s.table.Name, action.Old.Parts[0])
		}
		s.Partitions[at].Name = action.New.Parts[0]
	case syntax.RecoverPartition:
		entry := a.binned(catalog.DroppedPartition, a.old, action.Name)
		a.bringIn(s, entry, entry.Partition.Name)
	case syntax.ReplacePartitions:
		a.replacePartitions(s, action)
	case syntax.Retain:
		a.retain(s)
	}
	check(a.at, s.Arrange())
}

func (a *alteration) addPartitions(s scheme, action syntax.AddPartitions) {
	switch {
	case s.Kind == "" && action.Temporary:
		fail(action, fault.Unsupported, "a temporary partition of an automatically partitioned table is not supported")
	case s.Kind == "":
		a.warnInert("ADD PARTITION, where partitions come with their rows,")
	case action.Temporary:
		a.addTemporary(s, action)
	case !action.IfNotExists || s.Find(action.Name) < 0:
		for _, partition := range a.declared(s, action.PartitionDefinition) {
			// A batch passes over the partitions that it finds.
			if at := s.Overlapping(partition.Lower.Key, partition.Upper.Key); action.Every == nil || at < 0 || !sameRange(s.Partitions[at], partition) {
				s.Partitions = append(s.Partitions, partition)
			}
		}
	}
}

func sameRange(a, b catalog.Partition) bool {
	return bytes.Equal(a.Lower.Key, b.Lower.Key) && bytes.Equal(a.Upper.Key, b.Upper.Key)
}

func (a *alteration) addTemporary(s scheme, action syntax.AddPartitions) {
	if action.Every != nil {
		fail(action, fault.Unsupported, "a batch of temporary partitions is not supported")
	}
	if a.findBinned(catalog.TemporaryPartition, a.old, action.Name) != nil {
		if !action.IfNotExists {
			fail(action, fault.Invalid, "Duplicate partition name %s", action.Name)
		}
		return
	}
	hidden := a.table.Clone()
	s.Partitioning = hidden.Partitioning
	s.Partitions, hidden.Properties = a.temporaryPartitions(a.old), nil
	s.Partitions = a.declared(s, action.PartitionDefinition)
	check(action, s.Arrange())
	entry := staged(a.Define, catalog.TemporaryPartition, hidden)
	entry.Expires, entry.Owner, entry.Partition = 0, a.old.ID, &s.Partitions[0]
}

func (b *binder) temporaryPartitions(table *catalog.Table) (partitions []catalog.Partition) {
	for _, entry := range b.Catalog.Bin {
		if entry.Purpose == catalog.TemporaryPartition && entry.Owner == table.ID {
			partitions = append(partitions, *entry.Partition)
		}
	}
	slices.SortFunc(partitions, func(a, b catalog.Partition) int { return bytes.Compare(a.Upper.Key, b.Upper.Key) })
	return partitions
}

func (a *alteration) dropPartitions(s scheme, action syntax.DropPartitions) {
	var names []syntax.Name
	for _, name := range action.Names {
		switch text := name.Parts[0]; {
		case action.Temporary && (!action.IfExists || a.findBinned(catalog.TemporaryPartition, a.old, text) != nil):
			a.Then(catalog.Change{Purge: a.binned(catalog.TemporaryPartition, a.old, name).ID})
		case action.Temporary, action.IfExists && s.Find(text) < 0 && (s.Kind != "" || s.parseName(text) == nil):
		default:
			names = append(names, name)
		}
	}
	for i := 0; i < len(names) && !action.Force; i++ {
		partition := catalog.Partition{Name: "p" + names[i].Parts[0][1:]}
		if at := s.Find(names[i].Parts[0]); at >= 0 {
			partition = s.Partitions[at]
		}
		// The rows wait in a table of their own, without the rules that they have met already.
		kept := &catalog.Table{Database: a.old.Database, Name: a.old.Name, Columns: a.old.Columns, Dropped: a.old.Dropped, Model: catalog.DuplicateKey}
		entry := staged(a.Define, catalog.DroppedPartition, kept)
		entry.Owner, entry.Partition = a.old.ID, &partition
		a.Writes = append(a.Writes, a.copying(a.at, "REPLACE", a.old, kept, a.choosing(a.at, a.old, syntax.Partitions{Names: names[i : i+1]})))
	}
	a.remove(s, names)
}

// remove deletes partitions with their rows.
func (a *alteration) remove(s scheme, names []syntax.Name) {
	if names == nil {
		return
	}
	a.Alone, a.Writes = a.old, append(a.Writes, deletion(a.old, a.choosing(a.at, a.old, syntax.Partitions{Names: names})))
	gone := map[string]bool{}
	for _, name := range names {
		gone[strings.ToLower(name.Parts[0])] = true
	}
	s.Partitions = slices.DeleteFunc(s.Partitions, func(partition catalog.Partition) bool { return gone[strings.ToLower(partition.Name)] })
	check(a.at, s.Arrange())
	a.table.Rules++
}

// bringIn makes rows in the bin a partition of the table.
func (a *alteration) bringIn(s scheme, entry *catalog.Binned, name string) {
	a.needOn(a.at, auth.Select, a.old.FullName()) // an error would quote a row
	// An automatic partition may have new rows by now.
	verb := rejecting
	if s.Kind != "" {
		partition := *entry.Partition
		partition.Name, verb = name, "REPLACE"
		s.Partitions = append(s.Partitions, partition)
		check(a.at, s.Arrange())
	}
	// The rows are stored as the table is now, and placed as it will be.
	into := a.old.Clone()
	into.Partitioning = new(*s.Partitioning)
	a.Alone, a.Writes = a.old, append(a.Writes, a.copying(a.at, verb, entry.Table, into, nil))
	a.Then(catalog.Change{Purge: entry.ID})
}

func (a *alteration) replacePartitions(s scheme, action syntax.ReplacePartitions) {
	options := map[string]bool{"strict_range": true, "use_temp_partition_name": false}
	for _, property := range action.Properties {
		if _, known := options[property.Key]; !known {
			fail(property, fault.Unsupported, "the property %q is not supported", property.Key)
		}
		options[property.Key] = strings.EqualFold(property.Value, "true")
	}
	before := coverage(s.Spans)
	a.remove(s, action.Old.Names)
	for i, name := range action.New.Names {
		entry := a.binned(catalog.TemporaryPartition, a.old, name)
		if len(action.Old.Names) == len(action.New.Names) && !options["use_temp_partition_name"] {
			name = action.Old.Names[i]
		}
		a.bringIn(s, entry, name.Parts[0])
	}
	if options["strict_range"] && !slices.Equal(before, coverage(s.Spans)) {
		fail(a.at, fault.Invalid, `the temporary partitions do not cover the same values; set "strict_range" = "false" to allow that`)
	}
}

// coverage returns where the keys that have a partition start and end.
func coverage(spans []catalog.Span) (edges []string) {
	for _, span := range spans {
		if len(edges) > 0 && edges[len(edges)-1] == string(span.First) {
			edges[len(edges)-1] = string(span.End)
		} else {
			edges = append(edges, string(span.First), string(span.End))
		}
	}
	return edges
}

func (a *alteration) retain(s scheme) {
	if s.Kind != "" {
		added, expired := a.addDynamic(s), a.expired(s)
		a.remove(s, expired)
		a.idle = !added && expired == nil
		return
	}
	if a.idle = true; a.expiredRows(s) != nil {
		a.Writes = []*plan.Write{deletion(a.old, func(fields []field) plan.Expr { return a.expiredRows(partitioned(a.at, a.old, fields)) })}
	}
}
