package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshetdb/freshet/internal/fault"
)

// discoveryInterval is how often the topic is asked for new partitions. That also shows whether the brokers are there.
const discoveryInterval = 2 * time.Second

// Message is one of a topic's.
type Message kgo.Record

func (m *Message) String() string {
	return fmt.Sprintf("partition %d, offset %d", m.Partition, m.Offset)
}

// Consumer reads the messages that were committed, each partition's in order.
type Consumer struct {
	// Next has the offset after the last that Poll gave, and Ends the end of each partition as far as that is known.
	Next, Ends map[int32]int64

	source     Source
	client     *kgo.Client
	discovered time.Time
}

// Consume starts at some offsets, and takes about batchBytes at a time. Unless the source lists its partitions, it reads new ones from their beginning.
func (s Source) Consume(offsets map[int32]int64, batchBytes int32) (*Consumer, error) {
	c := &Consumer{Next: maps.Clone(offsets), Ends: map[int32]int64{}, source: s}
	var err error
	c.client, err = s.client(kgo.ConsumePartitions(c.places(offsets)), kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxBytes(batchBytes), kgo.FetchMaxPartitionBytes(batchBytes), kgo.FetchMaxWait(time.Second/2))
	return c, err
}

func (c *Consumer) places(offsets map[int32]int64) map[string]map[int32]kgo.Offset {
	places := map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		places[partition] = kgo.NoResetOffset().At(offset)
	}
	return map[string]map[int32]kgo.Offset{c.source[Topic]: places}
}

func (c *Consumer) discover(ctx context.Context) error {
	c.discovered = time.Now()
	partitions, err := partitionsOf(ctx, c.client, c.source[Topic])
	added, ends := map[int32]int64{}, map[int32]int64{}
	for _, partition := range partitions {
		if _, known := c.Next[partition]; known {
			ends[partition] = end
		} else if c.source[Partitions] == "" {
			added[partition] = beginning
		}
	}
	if err = cmp.Or(err, resolve(ctx, c.client, c.source[Topic], added), resolve(ctx, c.client, c.source[Topic], ends)); err != nil {
		return err
	}
	if maps.Copy(c.Ends, ends); len(added) > 0 {
		maps.Copy(c.Next, added)
		c.client.AddConsumePartitions(c.places(added))
	}
	return nil
}

// Poll waits a while for messages. After an error the consumer is of no more use; one that is not Remote would come again.
func (c *Consumer) Poll(ctx context.Context) (messages []*Message, err error) {
	if time.Since(c.discovered) > discoveryInterval {
		if err := c.discover(ctx); err != nil {
			return nil, err
		}
	}
	waiting, cancel := context.WithTimeout(ctx, discoveryInterval)
	defer cancel()
	c.client.PollFetches(waiting).EachPartition(func(fetched kgo.FetchTopicPartition) {
		_, lost := errors.AsType[*kgo.ErrDataLoss](fetched.Err)
		switch partition := fetched.Partition; {
		case lost || errors.Is(fetched.Err, kerr.OffsetOutOfRange):
			err = fault.New(fault.Invalid, "Kafka no longer has, or never had, the offset %d of partition %d; ALTER the job's kafka_offsets", c.Next[partition], partition)
		case errors.Is(fetched.Err, context.DeadlineExceeded):
		case fetched.Err != nil:
			err = cmp.Or(err, failure(fetched.Err))
		default:
			for _, record := range fetched.Records {
				if c.Next[partition] = record.Offset + 1; !record.Attrs.IsControl() {
					messages = append(messages, (*Message)(record))
				}
			}
			c.Ends[partition] = fetched.LastStableOffset
		}
	})
	return messages, cmp.Or(ctx.Err(), err)
}

// Close ends the consumer.
func (c *Consumer) Close() { c.client.Close() }
