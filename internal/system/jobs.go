package system

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/kafka"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/sql/bind"
)

const jobColumns = `Id# Name CreateTime@ PauseTime@ EndTime@ DbName TableName State DataSourceType CurrentTaskNum# JobProperties DataSourceProperties
	CustomProperties Statistic Progress TimestampProgress ReasonOfStateChanged ErrorLogUrls TrackingSQL OtherMsg LatestSourcePosition OffsetLag RejectedRows`

func asJSON(value any) string {
	text, _ := json.Marshal(value) // maps of strings and numbers cannot fail
	return string(text)
}

// byPartition spells numbers as StarRocks does, as strings.
func byPartition(numbers map[int32]int64, change func(partition int32, number int64) int64) string {
	texts := map[int32]string{}
	for partition, number := range numbers {
		texts[partition] = fmt.Sprint(change(partition, number))
	}
	return asJSON(texts)
}

func jobs(stoppedToo bool) func(*Source, emit) error {
	return func(s *Source, add emit) error {
		for _, job := range s.Access.Latest.Jobs() {
			if job.Database == s.About.Database && bind.MayManage(s.Access, job) && (stoppedToo || job.State != catalog.Stopped) {
				progress, err := s.Loads.Progress(job)
				if err != nil {
					return err
				}
				s.addJob(job, &progress, add)
			}
		}
		return nil
	}
}

func (s *Source) addJob(job *catalog.Job, progress *load.Progress, add emit) {
	watch, reason, custom := s.Watch(job), job.Reason, map[string]string{}
	for name, value := range job.Source {
		if name, ok := strings.CutPrefix(name, "property."); ok {
			custom[name] = value
		}
	}
	var rejected []string
	for _, rejection := range watch.Rejections {
		rejected = append(rejected, rejection.String()+". Row: "+rejection.Text)
	}
	// These quote the topic's messages.
	if job.Definer != s.Access.Rights.Identity && !s.reads(catalog.Name{Database: job.Database, Name: job.Table}) {
		reason, rejected = "", nil
	}
	same, tasks := func(_ int32, number int64) int64 { return number }, map[string]int{catalog.Running: 1}[job.State]
	partitions := strings.Trim(asJSON(slices.Sorted(maps.Keys(progress.Offsets))), "[]")
	add(int64(job.ID), job.Name, job.Created, when(job.State == catalog.Paused, job.Changed), when(job.State == catalog.Stopped, job.Changed), job.Database, job.Table,
		job.State, "KAFKA", tasks, asJSON(job.Properties),
		asJSON(map[string]string{"topic": job.Source[kafka.Topic], "brokerList": job.Source[kafka.Brokers], "currentKafkaPartitions": partitions}), asJSON(custom),
		asJSON(progress.Totals), byPartition(progress.Offsets, func(_ int32, next int64) int64 { return next - 1 }), byPartition(progress.Times, same),
		reason, "", "", watch.Trouble, byPartition(watch.Ends, same),
		byPartition(watch.Ends, func(partition int32, end int64) int64 { return max(end-progress.Offsets[partition], 0) }), strings.Join(rejected, "\n"))
}
