package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

// kafka produces 50,000 messages a second, and times some from before they are produced until a query finds their rows.
func (b *bench) kafka(p *pair) error {
	const rate, partitions, tick = 50_000, 4, 5 * time.Millisecond
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "events"))
	if err != nil {
		return err
	}
	defer broker.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic("events"))
	if err != nil {
		return err
	}
	defer producer.Close()
	err = rig.Exec(p.ours, createEvents,
		fmt.Sprintf(`CREATE ROUTINE LOAD job ON events COLUMNS TERMINATED BY ',' FROM KAFKA ("kafka_broker_list" = "%s", "kafka_topic" = "events")`, broker.ListenAddrs()[0]))
	if err != nil {
		return err
	}
	var times latencies
	var mutex sync.Mutex
	waiting, ctx := errgroup.WithContext(context.Background())
	await := func(id int64, since time.Time) error {
		for time.Since(since) < time.Minute {
			if rows, err := rig.Fetch(p.ours, fmt.Sprint("SELECT id FROM events WHERE id = ", id)); err != nil || len(rows) > 0 {
				mutex.Lock()
				defer mutex.Unlock()
				times = append(times, time.Since(since))
				return err
			}
			time.Sleep(tick)
		}
		return fmt.Errorf("the row %d never came", id)
	}
	id, start := int64(0), time.Now()
	for round := 0; time.Since(start) < 3*b.duration && ctx.Err() == nil; round++ {
		time.Sleep(tick)
		now := time.Now()
		for due := int64(now.Sub(start).Seconds() * rate); id < due; {
			id++
			producer.Produce(ctx, &kgo.Record{Key: strconv.AppendInt(nil, id, 10), Value: appendEvent(nil, id, id%1000)}, nil)
		}
		if last := id; round%4 == 0 {
			waiting.Go(func() error { return await(last, now) })
		}
	}
	took := time.Since(start)
	if err := cmp.Or(producer.Flush(ctx), waiting.Wait()); err != nil {
		return err
	}
	time.Sleep(settling)
	rows, err := rig.Fetch(p.ours, "SELECT count(*) FROM events")
	if err != nil || rows[0][0] != fmt.Sprint(id) {
		return fmt.Errorf("the table has %v of %d rows: %w", rows, id, err)
	}
	fmt.Printf("%.0f messages a second; from producing to a visible row, of %d: %v\n", float64(id)/took.Seconds(), len(times), times)
	return nil
}
