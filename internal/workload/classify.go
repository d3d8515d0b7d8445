// Package workload decides when a statement may run, and remembers those that have.
package workload

import (
	"net/netip"
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
)

// Request is what a statement is classified by.
type Request struct {
	Rights *auth.Rights
	Host   string
	// Kind is SELECT or INSERT.
	Kind string
	// Uses reports whether the statement's session or one of its tables is in a database.
	Uses func(database string) bool
}

// Classify returns the group of the classifier that fits a request best.
func Classify(in *catalog.Catalog, request Request) *catalog.ResourceGroup {
	chosen, _ := in.Group(catalog.DefaultGroup)
	best := 0.0
	for _, group := range in.Groups {
		for i := range group.Classifiers {
			c := &group.Classifiers[i]
			if weight := Weight(c); (weight > best || weight == best && group.Name < chosen.Name) && request.meets(c) {
				chosen, best = group, weight
			}
		}
	}
	return chosen
}

func (r *Request) meets(c *catalog.Classifier) bool {
	if c.Source.IsValid() {
		if address, _ := netip.ParseAddr(r.Host); !c.Source.Contains(address.Unmap()) {
			return false
		}
	}
	return (c.User == "" || c.User == r.Rights.Name) && (c.Role == "" || r.Rights.HasRole(c.Role)) &&
		(c.Kinds == nil || slices.Contains(c.Kinds, r.Kind)) && (c.Databases == nil || slices.ContainsFunc(c.Databases, r.Uses))
}

// Weight is higher for a classifier that is more specific. A database outweighs all else.
func Weight(c *catalog.Classifier) (weight float64) {
	count := func(given bool, points float64) {
		if given {
			weight += points
		}
	}
	count(c.Databases != nil, 10)
	count(c.User != "", 1)
	count(c.Role != "", 1)
	count(c.Kinds != nil, 1+0.1/float64(len(c.Kinds)))
	count(c.Source.IsValid(), 1+float64(c.Source.Bits())/float64(2*c.Source.Addr().BitLen()))
	return weight
}
