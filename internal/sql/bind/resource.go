package bind

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// groupHints are StarRocks' ways to divide processors, which one executor cannot do.
var groupHints = strings.Fields("cpu_weight cpu_core_limit exclusive_cpu_cores max_cpu_cores spill_mem_limit_threshold type")

func (b *binder) resourceGroup(s *syntax.ResourceGroup) *plan.Define {
	checkName(s, s.Name, maxDatabaseName)
	object := auth.Object{Kind: auth.Group, Name: s.Name}
	old, unknown := b.Catalog.Group(s.Name)
	if s.Verb == "CREATE" || s.Verb == "REPLACE" {
		b.need(s, auth.CreateGroup, auth.TheSystem)
	}
	if s.Verb == "DROP" {
		b.need(s, auth.Drop, object)
	} else if s.Verb == "ALTER" || s.Verb == "REPLACE" && old != nil {
		b.need(s, auth.Alter, object)
	}
	group := catalog.ResourceGroup{Name: s.Name}
	switch define := (&plan.Define{}); {
	case s.Verb == "CREATE" && old != nil:
		b.excused(s, fault.New(fault.Invalid, "the resource group '%s' already exists", s.Name), s.Lenient, fault.Invalid)
		return define
	case (s.Verb == "ALTER" || s.Verb == "DROP") && b.excused(s, unknown, s.Lenient, fault.Invalid):
		return define
	case s.Name == catalog.DefaultGroup && (s.Verb == "DROP" || s.Classifiers != nil):
		fail(s, fault.Invalid, "%s cannot be dropped or have classifiers", s.Name)
	case s.Verb == "DROP":
		return define.Then(catalog.Change{DropGroup: s.Name})
	case s.Verb == "ALTER":
		group = *old
	case old != nil:
		group.Version = old.Version
	}
	group.Version, group.Classifiers = group.Version+1, b.classifiers(s, &group)
	properties := map[string]string{}
	maps.Copy(properties, group.Properties)
	for _, property := range s.Properties {
		key := strings.ToLower(property.Key)
		if properties[key] = property.Value; slices.Contains(groupHints, key) {
			b.warnInert("the property " + key)
		}
	}
	group.Properties, group.Limits = properties, limitsOf(s, properties)
	return (&plan.Define{}).Then(catalog.Change{PutGroup: &group})
}

func (b *binder) classifiers(s *syntax.ResourceGroup, group *catalog.ResourceGroup) (list []catalog.Classifier) {
	if !s.DropAll {
		list = slices.Clone(group.Classifiers)
	}
	for _, id := range s.Dropped {
		at := slices.IndexFunc(list, func(c catalog.Classifier) bool { return c.ID == b.count(id) })
		if at < 0 {
			fail(id, fault.Invalid, "the resource group '%s' has no classifier %d", s.Name, b.count(id))
		}
		list = slices.Delete(list, at, at+1)
	}
	for _, conditions := range s.Classifiers {
		group.LastID++
		list = append(list, classifierOf(group.LastID, conditions))
	}
	return list
}

func classifierOf(id int64, conditions []syntax.Property) catalog.Classifier {
	c := catalog.Classifier{ID: id}
	for _, condition := range conditions {
		values := strings.FieldsFunc(condition.Value, func(r rune) bool { return r == ',' || r == ' ' })
		good := len(values) > 0
		switch condition.Key {
		case "user":
			c.User = condition.Value
		case "role":
			c.Role = condition.Value
		case "db":
			c.Databases = values
		case "query_type":
			for _, kind := range values {
				kind = strings.ToUpper(kind)
				c.Kinds, good = append(c.Kinds, kind), good && (kind == "SELECT" || kind == "INSERT")
			}
		case "source_ip":
			if address, err := netip.ParseAddr(condition.Value); err == nil {
				c.Source = netip.PrefixFrom(address, address.BitLen())
			} else {
				c.Source, _ = netip.ParsePrefix(condition.Value)
			}
			good = c.Source.IsValid()
		default:
			fail(condition, fault.Unsupported, "a classifier on %.40q is not supported; use user, role, db, query_type or source_ip", condition.Key)
		}
		if !good {
			fail(condition, fault.Invalid, "%.40q is not a valid %s", condition.Value, condition.Key)
		}
	}
	return c
}

func limitsOf(at syntax.Node, properties map[string]string) catalog.Limits {
	const aYear = 365 * 24 * 60 * 60
	limits := catalog.QueueLimits
	for key, value := range properties {
		whole := func(most int64) int64 {
			n, err := strconv.ParseInt(value, 10, 64)
			if err != nil || n < 0 || n > most {
				fail(at, fault.Invalid, "the property %s must be a whole number from 0 to %d", key, most)
			}
			return n
		}
		switch key {
		case "concurrency_limit":
			limits.Concurrency = whole(math.MaxInt32)
		case "queue_limit":
			limits.Queue = whole(math.MaxInt32)
		case "queue_timeout":
			limits.QueueTime = time.Duration(whole(aYear)) * time.Second
		case "query_timeout", "big_query_cpu_second_limit":
			if limit := time.Duration(whole(aYear)) * time.Second; limits.Time == 0 || limit > 0 && limit < limits.Time {
				limits.Time = limit
			}
		case "big_query_mem_limit":
			limits.MemoryBytes = whole(math.MaxInt64)
		case "big_query_scan_rows_limit":
			limits.ScanRows = whole(math.MaxInt64)
		case "mem_limit":
			number, percent := strings.CutSuffix(value, "%")
			if limits.MemoryShare, _ = strconv.ParseFloat(number, 64); percent {
				limits.MemoryShare /= 100
			}
			if !(limits.MemoryShare > 0 && limits.MemoryShare <= 1) {
				fail(at, fault.Invalid, "mem_limit must be above 0%% and at most 100%%")
			}
		default:
			if !slices.Contains(groupHints, key) {
				fail(at, fault.Unsupported, "the property %.40q of a resource group is not supported", key)
			}
		}
	}
	return limits
}
