package system

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cluster"
)

const (
	nodeColumns = ` IP HeartbeatPort# BePort# HttpPort# BrpcPort# LastStartTime@ LastHeartbeat@ Alive SystemDecommissioned ClusterDecommissioned ErrMsg Version
		CpuCores# MemLimit NumRunningQueries# DataCacheMetrics StatusCode Fragments# RunningFragments# CachedBytes#`
	serverColumns  = "Id# Name IP HttpPort# QueryPort# RpcPort# Role Alive ReplayedJournalId# LastHeartbeat@ StartTime@ Version OldestSnapshot# Checkpoint#"
	taskColumns    = "TASK_NAME CREATE_TIME@ SCHEDULE CATALOG DATABASE DEFINITION WAREHOUSE CREATOR"
	taskRunColumns = "QUERY_ID TASK_NAME CREATE_TIME@ FINISH_TIME@ STATE CATALOG DATABASE DEFINITION ERROR_CODE# ERROR_MESSAGE PROGRESS WAREHOUSE"
)

func (s *Source) knowsOf(warehouse string) bool {
	return warehouse == catalog.DefaultWarehouse || s.managesNodes() || s.Access.Allows(auth.Any, auth.Object{Kind: auth.Warehouse, Name: warehouse})
}

func (s *Source) managesNodes() bool { return s.Access.Allows(auth.Operate|auth.Node, auth.TheSystem) }

func warehouses(s *Source, add emit) error {
	members := s.Members()
	for _, name := range s.Snapshot.Catalog.WarehouseNames() {
		found, _ := s.Snapshot.Catalog.Warehouse(name)
		count, queries := 0, 0
		for _, m := range members {
			if m.Warehouse == name && m.Alive() {
				count, queries = count+1, max(queries, m.Queries)
			}
		}
		if s.knowsOf(name) {
			add(name, map[bool]string{false: "AVAILABLE", true: "SUSPENDED"}[found.Suspended], count, queries, found.Comment)
		}
	}
	return nil
}

// nodes lists those of the warehouses, or those of the cache, to who manages them.
func nodes(ofCache bool) func(*Source, emit) error {
	return func(s *Source, add emit) error {
		if !s.managesNodes() {
			return auth.Denied(auth.Operate, auth.TheSystem)
		}
		for _, m := range s.Members() {
			if (m.Warehouse == "") != ofCache {
				continue
			}
			host, port := hostAndPort(m.Address)
			status, trouble := s.statusOf(&m)
			var last any = m.Warehouse
			if ofCache {
				last = m.S3Port
			}
			add(m.ID, host, port, port, m.HTTPPort, port, m.Started, m.Heard, m.Alive(), m.Draining, false, trouble, m.Protocol, m.Cores, humanize.IBytes(uint64(m.MemoryBytes)), m.Queries,
				fmt.Sprintf("DiskUsage: %s/%s", humanize.IBytes(uint64(m.CachedBytes)), humanize.IBytes(uint64(m.CacheBytes))), status, m.Fragments, m.Running, m.CachedBytes, last)
		}
		return nil
	}
}

func servers(s *Source, add emit) error {
	if !s.managesNodes() {
		return auth.Denied(auth.Operate, auth.TheSystem)
	}
	for _, server := range s.Servers() {
		// A server that is starting has no addresses yet.
		host, web := hostAndPort(server.URL[strings.LastIndex(server.URL, "/")+1:])
		_, rpc := hostAndPort(server.Address)
		add(int(server.Number), server.Name, host, web, server.SQLPort, rpc, map[bool]string{false: "FOLLOWER", true: "LEADER"}[server.Leads], server.Alive && web != 0, int64(server.Commit),
			cmp.Or(server.Heard, time.Now()), server.Started, server.Protocol, int64(server.Oldest), int64(server.Checkpointed))
	}
	return nil
}

// hostAndPort gives nothing of what is no address.
func hostAndPort(address string) (string, int) {
	host, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	return host, port
}

func (s *Source) statusOf(m *cluster.Member) (status, trouble string) {
	switch _, unknown := s.Snapshot.Catalog.Warehouse(m.Warehouse); {
	case !m.Alive():
		return "DISCONNECTED", "it has lost its lease"
	case m.Draining:
		return "SHUTDOWN", ""
	case m.Warehouse != "" && unknown != nil:
		return "OK", unknown.Error()
	}
	return "OK", ""
}

func eachTask(rows func(s *Source, task *catalog.Task, add emit)) func(*Source, emit) error {
	return func(s *Source, add emit) error {
		for _, task := range s.Snapshot.Catalog.TasksInOrder() {
			if s.Access.Rights.Oversees(task.Account) {
				rows(s, task, add)
			}
		}
		return nil
	}
}

func tasks(s *Source, t *catalog.Task, add emit) {
	schedule := "MANUAL"
	if t.Every > 0 {
		schedule = fmt.Sprintf("PERIODICAL START(%s) EVERY(%d SECONDS)", t.Start.In(s.Session.Zone()).Format(time.DateTime), t.Every/time.Second)
	}
	add(t.Name, t.Created, schedule, cmp.Or(t.External, catalog.BuiltIn), given(t.Database), t.Text, t.Variables["warehouse"], t.Definer)
}

func taskRuns(_ *Source, t *catalog.Task, add emit) {
	runs := t.Runs
	if t.IsDue(time.Now()) && t.Last().State != catalog.Running {
		runs = append(slices.Clip(runs), catalog.TaskRun{State: "PENDING", Started: time.Now()})
	}
	for _, run := range slices.Backward(runs) {
		add(given(run.QueryID), t.Name, run.Started, when(!run.Finished.IsZero(), run.Finished), run.State, cmp.Or(t.External, catalog.BuiltIn), given(t.Database), t.Text,
			int(run.Code), given(run.Error), map[bool]string{false: "0%", true: "100%"}[run.State == catalog.Succeeded], t.Variables["warehouse"])
	}
}
